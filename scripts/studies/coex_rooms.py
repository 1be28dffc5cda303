"""Train CoEX's model on a random policy throughout a game's first level, and compare it with the RAM.

The environments restart from random states of the released demonstration. Every step is scored before the model trains
on it. Usage: python scripts/studies/coex_rooms.py [OVERRIDE...], with the overrides of `repro train`
"""

import sys
from collections import defaultdict
from contextlib import ExitStack
from statistics import fmean

import numpy as np
import torch

from repro.arrays import Uint8Array
from repro.config import load_train_settings
from repro.demonstrations import demonstration
from repro.emulators.backends import make_emulator
from repro.envs.env import Env
from repro.envs.protocol import load_protocol
from repro.envs.ram_maps import require_ram_map
from repro.learners.phase_timer import PhaseTimer
from repro.runs import builders

MEAN_SEGMENT_STEPS, STEPS_PER_ROW, ROW_COUNT = 128, 100_000, 4
DARK_ROOMS = {"montezuma": range(15, 24)}
"""Rooms that have the same black image, because the demonstration collects no torch."""


def collect_start_states(game: str) -> Uint8Array:
    """Return the emulator's snapshot after each step of the demonstration, in the lit rooms of the first level."""
    (demo,), protocol, snapshots = demonstration.find_demonstrations(None, game), load_protocol("deterministic"), []
    with make_emulator(game, 1, protocol.image_spec, threads=1) as emulator:
        env, ram_map = Env(emulator, protocol), require_ram_map(game, "This")
        env.reset(torch.tensor([0]))
        for action in demo.actions:
            position = ram_map.locate_player(env.step(torch.tensor([action])).ram.numpy()[0])
            if position.level > 0:
                break
            if int(position.room) not in DARK_ROOMS.get(game, ()):
                snapshots.append(emulator.snapshot(np.arange(1))[0])
    return np.stack(snapshots)


def main(overrides: list[str]) -> None:
    """Print the means of CoEX's metrics over each STEPS_PER_ROW steps."""
    settings = load_train_settings(["paper=coex", "learner=a2c", "budget=paper", "threads=1", *overrides])
    start_states, rng, step_count = collect_start_states(settings.env), np.random.default_rng(settings.seed), 0
    with ExitStack() as resources:
        trainer = builders.build_trainer(settings, builders.make_accelerator(settings), "auto", [], resources)
        bonus, generator, num_envs = trainer.bonus, trainer.generator, settings.num_envs
        for row in range(1, ROW_COUNT + 1):
            history = defaultdict(list)
            while step_count < row * STEPS_PER_ROW:
                restart_mask = rng.random(num_envs) < settings.learner.rollout_steps / MEAN_SEGMENT_STEPS
                trainer.emulator.restore(np.flatnonzero(restart_mask), rng.choice(start_states, restart_mask.sum()))
                trainer.collector.collect(generator, PhaseTimer(), random_env_count=num_envs)
                transitions = trainer.rollout.transitions
                bonus.novelty(transitions)
                minibatches = trainer.learner.sample_minibatches(generator)
                for name, value in bonus.learn(transitions, minibatches, generator).items():
                    history[name].append(float(value))
                step_count += transitions.actions.numel()
            distance, rand_index = (
                fmean(history[f"coex/{name}"]) for name in ("attention_distance_cells", "scenes_adjusted_rand_index")
            )
            print(
                f"{step_count:,} steps: attention {distance:.2f} cells from the player; "
                f"{len(bonus.scenes)} scenes, adjusted Rand index {rand_index:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
