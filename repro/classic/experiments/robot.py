"""Q-learning in the robot MDP, where a greedy agent stays in the fallen state after one negative reward."""

from functools import partial

from numpy.random import Generator

from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates
from repro.classic.tabular import q_learning, tasks
from repro.classic.tabular.mdp import Agent, run_agents

AGENTS: dict[str, Agent] = {
    "greedy": partial(q_learning.run_epsilon_greedy, epsilon=0),
    "epsilon_greedy": partial(q_learning.run_epsilon_greedy, epsilon=0.1),
    "boltzmann": partial(q_learning.run_boltzmann, temperature=0.5),
}
FINAL_WINDOW_STEPS = 100


def run_experiment(rng: Generator, runs: int, steps: int) -> StudyResult:
    """Run each of `AGENTS` `runs` times for `steps` steps, and evaluate the final `FINAL_WINDOW_STEPS`."""
    require_memory(runs * (5 * steps + 200), runs=runs, steps=steps)
    robot, reward, fallen_fraction, curves = tasks.make_robot(), {}, {}, {}
    for name, agent in track_progress(AGENTS.items()):
        result = run_agents(agent, robot, runs, steps, rng)
        fallen = result.states == tasks.FALLEN
        reward[name], curves[name] = Estimate.from_samples(result.rewards[-FINAL_WINDOW_STEPS:].mean(0)), fallen.mean(1)
        fallen_fraction[name] = float(fallen[-FINAL_WINDOW_STEPS:].all(0).mean())
    rows = [
        {"method": name, "reward per step": reward[name], "stays down": f"{fallen_fraction[name]:.1%}"}
        for name in AGENTS
    ]
    return StudyResult(
        {f"The robot's last {min(FINAL_WINDOW_STEPS, steps)} steps of {steps:,}": rows},
        f"Means ± one standard error over {runs:,} runs. The reward per step is 1 for walking slowly and 0 when down.",
        [Panel("The robot", "steps", "fraction of runs in the fallen state", curves)],
        {**summarize_estimates("reward", reward), "stays_down": fallen_fraction},
    )
