"""A vector emulator for toy tasks, whose state is a float vector and whose image is a one-row byte encoding of it."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.arrays import BoolArray, Float64Array, Int64Array
from repro.emulators.base import IDLE, EmulatorBuffers, VectorEmulator
from repro.envs.env import Env
from repro.envs.protocol import load_protocol


class Task(ABC):
    """The batched dynamics of a toy task. States are [N, state size]. Episodes last at most `horizon` steps."""

    num_actions: int
    horizon: int

    @abstractmethod
    def get_initial_states(self, uniform_samples: Float64Array) -> Float64Array:
        """Map `uniform_samples` [N] in [0, 1) to initial states."""

    @abstractmethod
    def step(self, states: Float64Array, actions: Int64Array) -> tuple[Float64Array, Int64Array]:
        """Return the next states and the rewards [N] for `actions` [N]."""

    @abstractmethod
    def encode_states(self, states: Float64Array) -> NDArray[np.uint8]:
        """Return the observations [N, observation_size] of `states`."""

    def is_terminal(self, states: Float64Array) -> BoolArray:
        """Return whether each of `states` is terminal, [N]."""
        return np.zeros(len(states), bool)

    @property
    def observation_size(self) -> int:
        return self.encode_states(self.get_initial_states(np.zeros(1))).shape[1]


class TaskEmulator(VectorEmulator):
    """Runs `num_envs` copies of `task`. The RAM buffer is a byte view of the states."""

    backend = "toy"

    def __init__(self, task: Task, num_envs: int) -> None:
        self._task, self.num_actions, self._uniform_samples = task, task.num_actions, np.zeros(num_envs)
        self._states = task.get_initial_states(self._uniform_samples)
        self.protocol = load_protocol(
            "deterministic",
            skip=1,
            stack=1,
            pooled_frames=1,
            max_frames=task.horizon,
            height=1,
            width=task.observation_size,
        )
        self.image_spec = self.protocol.image_spec
        self.buffers = EmulatorBuffers(
            image=torch.zeros(num_envs, *self.image_spec.shape, dtype=torch.uint8),
            ram=torch.from_numpy(self._states.view(np.uint8)),
            raw_reward=torch.zeros(num_envs, dtype=torch.int32),
            lives=torch.zeros(num_envs, dtype=torch.int32),
            game_over=torch.zeros(num_envs, dtype=torch.bool),
        )

    def step_async(self, actions: Tensor) -> None:
        rewards = self.buffers.raw_reward.numpy()
        rewards[:] = 0
        for action in actions.numpy().T:
            active_mask = (action != IDLE) & ~self._task.is_terminal(self._states)
            states, frame_rewards = self._task.step(self._states, action)
            np.copyto(self._states, states, where=active_mask[:, None])
            rewards += frame_rewards * active_mask

    def step_wait(self) -> None:
        self.buffers.image.numpy()[:, 0, 0] = self._task.encode_states(self._states)
        self.buffers.game_over.numpy()[:] = self._task.is_terminal(self._states)

    def seed(self, env_mask: Tensor, seeds: Tensor) -> None:
        np.copyto(self._uniform_samples, (seeds.numpy().view(np.uint64) >> 32) / 2**32, where=env_mask.numpy())

    def reset(self, env_mask: Tensor, noops: Tensor) -> None:
        assert not noops.any()
        np.copyto(self._states, self._task.get_initial_states(self._uniform_samples), where=env_mask.numpy()[:, None])
        self.buffers.raw_reward[env_mask] = 0
        self.step_wait()

    def snapshot(self, env_indices: Int64Array) -> NDArray[np.uint8]:
        return self._states[env_indices].view(np.uint8)

    def restore(self, env_indices: Int64Array, snapshots: NDArray[np.uint8]) -> None:
        self._states[env_indices] = snapshots.view(np.float64)
        self.step_wait()

    def close(self) -> None:
        pass


def make_task_env(task: Task, num_envs: int) -> Env:
    """Return `num_envs` copies of `task` as an `Env` without frame skip, frame stack or sticky actions."""
    emulator = TaskEmulator(task, num_envs)
    return Env(emulator, emulator.protocol)


def make_observations(task: Task, states: Float64Array) -> Tensor:
    """Return the policy inputs [N, 1, 1, observation_size] for `states`."""
    return torch.from_numpy(task.encode_states(states))[:, None, None]
