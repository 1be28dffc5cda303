"""Soft Q-learning and discrete SAC on a small grid, against the exact soft values."""

import math

import numpy as np
from numpy.random import Generator

from repro.classic.deep import builders, soft
from repro.classic.deep.networks import Mlp, QNetwork, predict_outputs
from repro.classic.deep.task_emulator import make_observations
from repro.classic.deep.tasks import Grid
from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates
from repro.errors import SettingError
from repro.nn.categorical import compute_entropy

GRID = Grid(["....", ".#..", ".#G.", "...."])
LAYER_SIZES = (GRID.observation_size, 64, 64, GRID.num_actions)
METHODS = {
    **{f"soft_q_alpha_{alpha}": (soft.SoftQLearner, alpha) for alpha in (0.5, 0.25, 0.1)},
    **{f"sac_entropy_{fraction}": (soft.SacLearner, fraction) for fraction in (0.98, 0.89)},
}
DISCOUNT, NUM_ENVS, ROLLOUT_STEPS = 0.9, 16, 8
INITIAL_ALPHA = 0.4
"""Above 1 / ln 5, the entropy bonus exceeds the step cost, and the optimal policy avoids the goal."""


def train_agent(
    learner_class: type[soft.StochasticPolicyLearner], entropy_parameter: float, steps: int, rng: Generator
) -> tuple[dict[str, float], list[float]]:
    """Train for `steps` steps. Return the final metrics and the mean state value after each rollout.

    `entropy_parameter` is alpha for soft Q-learning, and the target fraction of the maximum entropy for SAC.
    """
    settings = builders.make_dqn_settings(
        rollout_steps=ROLLOUT_STEPS,
        batch_size=128,
        steps_per_update=16,
        steps_per_target_copy=512,
        replay_steps=50_000,
        monte_carlo_weight=0,
        optimizer=builders.make_adam_settings(3e-3),
    )
    with builders.seed_torch(rng):
        network = (
            soft.SacNetwork(LAYER_SIZES, entropy_parameter, INITIAL_ALPHA)
            if learner_class is soft.SacLearner
            else QNetwork(Mlp(LAYER_SIZES), entropy_parameter)
        )
        trainer = builders.build_trainer(
            learner_class, settings, builders.make_stream(DISCOUNT), network, GRID, NUM_ENVS
        )
    cells, curve = make_observations(GRID, GRID.states[GRID.initial_states]), []
    for _ in builders.iterate_rollouts(trainer, math.ceil(steps / (NUM_ENVS * ROLLOUT_STEPS))):
        (log_probs, q), alpha = predict_outputs(network, cells), network.temperature
        values = soft.compute_policy_value(log_probs, q, alpha)
        curve.append(float(values.mean()))
    exact = soft.compute_soft_value(soft.compute_exact_q(GRID, alpha, DISCOUNT), alpha)[GRID.initial_states]
    assert isinstance(trainer.learner, learner_class)
    replay_observations = trainer.learner.replay.sample(4096, trainer.generator).observations
    entropy = float(compute_entropy(predict_outputs(network, replay_observations)[0]).mean())
    metrics = {
        "alpha": alpha,
        "entropy_share": entropy / math.log(GRID.num_actions),
        "value": curve[-1],
        "exact_value": float(exact.mean()),
        "largest_error": float((values - exact).abs().max()),
    }
    return metrics, curve


def run_experiment(rng: Generator, runs: int, steps: int) -> StudyResult:
    """Train each of `METHODS` `runs` times for `steps` steps."""
    if steps < (min_steps := NUM_ENVS * (GRID.horizon + ROLLOUT_STEPS)):
        raise SettingError(f"steps={steps} may end before the first episode does. Use at least {min_steps}.")
    require_memory(runs * (steps // 16 + 100), runs=runs, steps=steps)
    rows, curves, summary = [], {}, {}
    for name, (learner_class, entropy_parameter) in track_progress(METHODS.items()):
        final_metrics, value_curves = zip(
            *(train_agent(learner_class, entropy_parameter, steps, rng) for _ in range(runs)), strict=True
        )
        estimates = {
            metric: Estimate.from_samples([final[metric] for final in final_metrics]) for metric in final_metrics[0]
        }
        rows.append({"method": name} | estimates)
        curves[name], summary[name] = np.mean(value_curves, 0), summarize_estimates("figures", estimates)
    hard_value = float(soft.compute_exact_q(GRID, 1e-6, DISCOUNT).amax(1)[GRID.initial_states].mean())
    return StudyResult(
        {f"Soft values after {steps:,} steps": rows},
        f"Means ± one standard error over {runs:,} runs. Values are means over the cells, and the error is the "
        f"maximum. The exact value is the soft optimum at that alpha, and tends to {hard_value:.3g} as alpha "
        f"decreases. Entropy is a fraction of ln {GRID.num_actions}, over replayed states.",
        [Panel("The grid", f"rollouts of {NUM_ENVS * ROLLOUT_STEPS} steps", "learned value", curves)],
        {"methods": summary, "hard_value": hard_value},
    )
