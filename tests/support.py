"""Helpers that several test files share."""

import csv
import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from repro.config import load_train_settings
from repro.demonstrations import demonstration
from repro.emulators.base import IDLE, EmulatorBuffers, VectorEmulator
from repro.envs.env import Env
from repro.envs.protocol import load_protocol
from repro.runs import builders
from repro.runs.directory import find_checkpoint

ROOT = Path(__file__).parent.parent
TINY_RUN_OVERRIDES = (
    "env=maze budget=smoke threads=1 num_envs=4 learner.rollout_steps=6 warmup_steps=12 protocol.max_frames=40"
)
"""An iteration is 96 frames, and episodes end within two of them."""
TINY_ITERATION_FRAMES = 96

UP, RIGHT, LEFT, DOWN = 1, 2, 3, 4
TO_THE_DOOR = [RIGHT] * 3 + [DOWN] * 3 + [RIGHT] * 2 + [UP] * 3 + [RIGHT] * 3 + [DOWN] * 5 + [LEFT] * 3 + [DOWN] * 2
MAZE_SOLUTION = TO_THE_DOOR + [RIGHT] * 3 + [LEFT] * 8 + [UP] * 2


class ScriptedEmulator(VectorEmulator):
    """Environment i gets a reward of 1 per frame, loses a life on frame `death[i]` and terminates on frame `end[i]`.

    Its image and its first byte of RAM hold the frame number. `executed` records every action.
    """

    backend, num_actions = "scripted", 5

    def __init__(self, end, death=None, spec=None):
        count, self.image_spec = len(end), spec
        self._end, self._death = torch.tensor(end), torch.tensor(death or [10**9] * count)
        self._frame = torch.zeros(count, dtype=torch.int64)
        self.executed = []
        self.buffers = EmulatorBuffers(
            torch.zeros(count, *spec.shape, dtype=torch.uint8),
            torch.zeros(count, 1, dtype=torch.uint8),
            *torch.zeros(2, count, dtype=torch.int32),
            torch.zeros(count, dtype=torch.bool),
        )

    def step_async(self, actions):
        self.executed.append(actions.clone())
        frame_count = (self._end - self._frame).clamp(max=actions.shape[1]) * (actions[:, 0] != IDLE)
        self._frame += frame_count
        self.buffers.raw_reward[:] = frame_count

    def step_wait(self):
        self.buffers.image[:] = self._frame.view(-1, 1, 1, 1)
        self.buffers.ram[:, 0], self.buffers.lives[:] = self._frame, 2 - (self._frame >= self._death).int()
        self.buffers.game_over[:] = self._frame >= self._end

    def reset(self, env_mask, noops):
        self._frame[env_mask] = noops[env_mask]
        self.step_wait()

    def snapshot(self, env_indices):
        return self._frame[env_indices, None].numpy().view(np.uint8)

    def restore(self, env_indices, snapshots):
        self._frame[env_indices] = torch.tensor(snapshots.view(np.int64)[:, 0])
        self.step_wait()

    def close(self):
        pass


def make_scripted_env(end, death=None, **changes):
    protocol = load_protocol("deterministic", **{"height": 44, "width": 48} | changes)
    env = Env(ScriptedEmulator(end, death, protocol.image_spec), protocol)
    env.reset(torch.arange(len(end)))
    return env


def build_test_trainer(overrides, demos=()):
    settings = load_train_settings(overrides.split())
    return builders.build_trainer(settings, builders.make_accelerator(settings), "auto", list(demos), ExitStack())


def compute_advantages(trainer, steps, intrinsic_rewards):
    trainer.learner.compute_advantages(steps, trainer.reward_mixer.mix_rewards(steps.reward, intrinsic_rewards))


def make_maze_demonstration():
    return demonstration.record_demonstration("maze", MAZE_SOLUTION, 4)


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_bytes())


def read_progress(directory):
    return list(csv.DictReader(Path(directory, "progress.csv").read_text("utf-8").splitlines()))


def assert_same_state(first, second, rtol=0, atol=0):
    actual, expected = find_checkpoint(first), find_checkpoint(second)
    assert actual.checksums.keys() == expected.checksums.keys()
    for name in actual.checksums:
        torch.testing.assert_close(
            actual.read(name), expected.read(name), rtol=rtol, atol=atol, msg=lambda text, name=name: f"{name}: {text}"
        )
