"""VIME, a squared-error bonus and Gaussian action noise alone, on MountainCar with a sparse reward."""

import math

import numpy as np
from numpy.random import Generator

from repro.classic.deep import builders
from repro.classic.deep.gaussian import GaussianActor
from repro.classic.deep.networks import ActorCritic, Mlp
from repro.classic.deep.tasks import MountainCar
from repro.classic.deep.vime import SquaredErrorBonus, VimeBonus
from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates
from repro.envs.spaces import Spaces
from repro.learners.on_policy import OnPolicyLearner

BONUSES: dict[str, type[VimeBonus] | None] = {
    "vime": VimeBonus,
    "squared_error": SquaredErrorBonus,
    "gaussian_noise": None,
}
CAR, NUM_ENVS, HIDDEN_SIZE, ETA = MountainCar(), 10, 32, 1e-3
STEPS_PER_ROLLOUT = NUM_ENVS * CAR.horizon
REWARD_SCALE = 100
"""Scales the returns to a magnitude that the critic can fit."""


def measure_success_rates(bonus_class: type[VimeBonus] | None, rollout_count: int, rng: Generator) -> list[float]:
    """Train PPO with `bonus_class`, and return the fraction of episodes that reach the goal in each rollout."""
    settings = builders.make_ppo_settings(
        rollout_steps=CAR.horizon, minibatches=2, optimizer=builders.make_adam_settings(1e-2)
    )
    stream, shape = builders.make_stream(0.99, REWARD_SCALE, REWARD_SCALE * ETA), (1, 1, CAR.observation_size)
    with builders.seed_torch(rng):
        bonus = (
            bonus_class(Spaces(shape, shape, CAR.num_actions, "mountain_car"), builders.CPU, CAR.FORCES)
            if bonus_class
            else None
        )
        policy = ActorCritic(
            GaussianActor([CAR.observation_size, HIDDEN_SIZE], CAR.FORCES), Mlp([CAR.observation_size, HIDDEN_SIZE, 1])
        )
        trainer = builders.build_trainer(OnPolicyLearner, settings, stream, policy, CAR, NUM_ENVS, bonus)
    return [
        float(steps.game_over.sum() / steps.ended.sum()) for steps in builders.iterate_rollouts(trainer, rollout_count)
    ]


def run_experiment(rng: Generator, runs: int, steps: int) -> StudyResult:
    """Train with each of `BONUSES` `runs` times for `steps` steps."""
    rollout_count = math.ceil(steps / STEPS_PER_ROLLOUT)
    require_memory(20 * runs * rollout_count, runs=runs, steps=steps)
    success_rates = {
        name: np.array([measure_success_rates(bonus_class, rollout_count, rng) for _ in track_progress(range(runs))])
        for name, bonus_class in BONUSES.items()
    }
    success_counts = {name: int(rates.any(1).sum()) for name, rates in success_rates.items()}
    final_rates = {name: Estimate.from_samples(rates[:, -1]) for name, rates in success_rates.items()}
    rows = [
        {"method": name, "runs that reach the goal": success_counts[name], "final success": final_rates[name]}
        for name in success_rates
    ]
    curves = {name: rates.mean(0) for name, rates in success_rates.items()}
    return StudyResult(
        {f"Sparse MountainCar, after {rollout_count * STEPS_PER_ROLLOUT:,} steps": rows},
        f"Final success is the fraction of the last rollout's episodes that reach the goal, ± one standard error over "
        f"{runs:,} runs. All three use PPO and a Gaussian policy. In Houthooft et al. 2016, with TRPO, VIME mostly "
        "reaches the goal, a squared-error bonus does poorly, and Gaussian noise almost never reaches it.",
        [Panel("Sparse MountainCar", f"rollouts of {STEPS_PER_ROLLOUT:,} steps", "success rate", curves)],
        {"runs_reaching_goal": success_counts, **summarize_estimates("final_success", final_rates)},
    )
