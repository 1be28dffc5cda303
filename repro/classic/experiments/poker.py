"""POKER in its intended regime: many Gaussian arms, with means and standard deviations from U[0, 1]."""

from functools import partial

from numpy.random import Generator

from repro.classic.bandits import heuristics, poker, ucb
from repro.classic.bandits.testbed import BanditAlgorithm, run_bandits
from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates

HORIZONS = (100, 1000, 10_000)


def run_experiment(rng: Generator, runs: int, steps: int | None, arms: int) -> StudyResult:
    """Measure the reward per pull over `runs` runs with `arms` arms. If `steps` is None, sweep `HORIZONS`."""
    horizons = [steps] if steps else HORIZONS
    require_memory(16 * runs * (arms + 1) + 4 * horizons[-1], runs=runs, arms=arms, steps=steps)
    means, standard_deviations = rng.random((2, runs, arms))
    rewards = {}
    for horizon in track_progress(horizons):
        algorithms: dict[str, BanditAlgorithm] = {
            "poker": partial(poker.run_poker, horizon=horizon),
            "epsilon_greedy": partial(heuristics.run_epsilon_greedy, epsilon=0.05),
            "ucb1_tuned": partial(ucb.run_ucb, compute_bonus=ucb.compute_tuned_bonus),
        }
        rewards[horizon] = {
            name: Estimate.from_samples(
                means.max(1) - run_bandits(algorithm, means, standard_deviations, horizon, rng).regret / horizon
            )
            for name, algorithm in algorithms.items()
        }
    title = f"Reward per pull, with {arms:,} arms"
    curves = {name: [row[name].mean for row in rewards.values()] for name in algorithms}
    return StudyResult(
        {title: [{"pulls": horizon, **row} for horizon, row in rewards.items()]},
        f"The pulled arms' true means, ± one standard error over {runs:,} runs. epsilon is 0.05. Both baselines "
        "initialize an untried arm's mean to 1, so at short horizons they mostly pull untried arms.",
        [Panel(title, "horizon (pulls)", "reward", curves, x=horizons, x_scale="log")],
        {"horizons": [{"steps": horizon, **summarize_estimates("reward", row)} for horizon, row in rewards.items()]},
    )
