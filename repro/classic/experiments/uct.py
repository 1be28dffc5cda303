"""UCT against a uniformly random policy, over the first steps of an episode."""

import math

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array
from repro.classic import uct
from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates
from repro.emulators.backends import make_emulator
from repro.emulators.base import VectorEmulator

_VALUES_PER_ENV, _VALUES_PER_NODE = 500_000, 2000
"""Upper bounds on memory use, in 8-byte values, that also cover the reference ALE."""


def run_random_policy(emulator: VectorEmulator, steps: int, rng: Generator) -> Float64Array:
    """Return the rewards [steps] of a uniformly random policy from reset, zero after the episode terminates."""
    emulator.reset_all()
    rewards = np.zeros(steps)
    for step in range(steps):
        rewards[step] = uct.repeat_actions(emulator, rng.integers(emulator.num_actions, size=1))[0]
        if emulator.buffers.game_over[0]:
            break
    return rewards


def run_experiment(
    rng: Generator, env: str, runs: int, steps: int, simulations: int, depth_frames: int, batch: int
) -> StudyResult:
    """Run both policies on `env` for `runs` episodes of at most `steps` decisions."""
    batch, depth = min(batch, simulations), math.ceil(depth_frames / uct.FRAMES_PER_ACTION)
    value_count = batch * (_VALUES_PER_ENV + 3 * depth) + simulations * _VALUES_PER_NODE + 40 * runs * steps
    require_memory(value_count, runs=runs, steps=steps, simulations=simulations, depth_frames=depth_frames, batch=batch)
    rewards, frames = {"uct": np.zeros((runs, steps)), "random": np.zeros((runs, steps))}, 0
    with make_emulator(env, batch, None) as emulator:
        for run_index in range(runs):
            planner = uct.Uct(emulator, depth, rng)
            for step in track_progress(range(steps)):
                rewards["uct"][run_index, step] = planner.plan_step(simulations).reward
                if planner.root.is_leaf:
                    break
            frames += planner.frames
            rewards["random"][run_index] = run_random_policy(emulator, steps, rng)
    score = {name: Estimate.from_samples(step_rewards.sum(1)) for name, step_rewards in rewards.items()}
    points_lost = {
        name: Estimate.from_samples((-step_rewards).clip(min=0).sum(1)) for name, step_rewards in rewards.items()
    }
    title = f"The first {steps * uct.FRAMES_PER_ACTION:,} frames of {env}"
    return StudyResult(
        {title: [{"policy": name, "score": score[name], "points lost": points_lost[name]} for name in rewards]},
        f"Episodes per policy: {runs:,}, without sticky actions. UCT ran {simulations:,} simulations per decision, "
        f"{batch:,} at a time and {depth * uct.FRAMES_PER_ACTION:,} frames deep: {frames:,} frames in total. Published "
        "scores are for complete episodes, so none is shown.",
        [
            Panel(
                title,
                "decisions",
                "score",
                {name: step_rewards.mean(0).cumsum() for name, step_rewards in rewards.items()},
            )
        ],
        {
            **summarize_estimates("score", score),
            **summarize_estimates("points_lost", points_lost),
            "frames": frames,
            "backend": emulator.backend,
        },
    )
