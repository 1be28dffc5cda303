"""Undirected exploration, exploration bonuses and optimistic planning on RiverSwim and SixArms."""

from functools import partial

from numpy.random import Generator

from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates
from repro.classic.tabular import intervals, known_pairs, q_learning, recency, tasks
from repro.classic.tabular.mdp import Agent, run_agents

TASKS = {"river_swim": tasks.make_river_swim(), "six_arms": tasks.make_six_arms()}
PUBLISHED = {
    "river_swim": {"r_max": 3.01, "e3": 2.45, "mbie": 3.17, "mbie_eb": 3.08},
    "six_arms": {"r_max": 2.5, "e3": 2.1, "mbie": 6.2, "mbie_eb": 8.3},
}
PUBLISHED_STEPS = 5000


def build_agents(task: str) -> dict[str, Agent]:
    """Return the agents by name, with their parameters for `task`."""

    def select_by_task(river_swim: float, six_arms: float) -> float:
        return river_swim if task == "river_swim" else six_arms

    max_reward = TASKS[task].rewards.max()
    return {
        "epsilon_greedy": partial(q_learning.run_epsilon_greedy, epsilon=0.03),
        "boltzmann": partial(q_learning.run_boltzmann, temperature=select_by_task(100, 1000)),
        "recency": partial(recency.run_recency_bonus, weight=select_by_task(100, 100)),
        "frequency": partial(q_learning.run_frequency_bonus, weight=10_000),
        "r_max": partial(known_pairs.run_r_max, m=int(select_by_task(16, 6)), max_reward=max_reward),
        "e3": partial(known_pairs.run_e3, m=int(select_by_task(16, 4)), threshold=select_by_task(0.01, 0.09)),
        "mbie": partial(intervals.run_mbie, a=0.3, b=select_by_task(0, 0.08), max_reward=max_reward),
        "mbie_eb": partial(intervals.run_mbie_eb, c=select_by_task(0.4, 0.8), max_reward=max_reward),
    }


def run_experiment(rng: Generator, runs: int, steps: int) -> StudyResult:
    """Measure each agent's total reward in `steps` steps over `runs` runs, on each of `TASKS`."""
    require_memory(runs * (4 * steps + 3000), runs=runs, steps=steps)
    tables, panels, summary = {}, [], {}
    for task, mdp in TASKS.items():
        totals, curves = {}, {}
        for name, agent in track_progress(build_agents(task).items()):
            rewards_in_millions = run_agents(agent, mdp, runs, steps, rng).rewards / 1e6
            totals[name] = Estimate.from_samples(rewards_in_millions.sum(0))
            curves[name] = rewards_in_millions.mean(1).cumsum()
        optimum = mdp.compute_optimal_return(steps) / 1e6
        published = PUBLISHED[task] if steps == PUBLISHED_STEPS else {}
        tables[f"Total reward (millions) in {steps:,} steps of {task}, where the optimum is {optimum:.3g}"] = [
            {"method": name, "reward": total, "published": published.get(name)} for name, total in totals.items()
        ]
        panels.append(Panel(task, "steps", "cumulative reward (millions)", curves))
        summary[task] = {**summarize_estimates("millions", totals), "optimum": optimum, "published": published}
    return StudyResult(
        tables,
        f"Means ± one standard error over {runs:,} runs. Published: means of 10 runs in a University of Neuchatel "
        "seminar's reproduction of Strehl and Littman 2008, not that paper's own results. The last four methods take "
        "their parameters from it. The other parameters are ours.",
        panels,
        summary,
    )
