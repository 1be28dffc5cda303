"""EnvPool's Atari interface on this project's emulators: replace `import envpool` with `from repro import envpool`.

`make` follows EnvPool's conventions, which differ from those of a Gymnasium `VectorEnv`: the spaces describe one
environment, autoreset is next-step, and `info["env_id"]` identifies the rows of a batch. See docs/drop-in.md.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from repro.envs.gym_vector import GymVectorEnv, VectorStep
from repro.errors import SettingError, make_unknown_name_error

_ENV_TYPES = ("gym", "gymnasium")
_FIRST_GYM_WITH_TRUNCATION = (0, 26)


class _Batch:
    """The environments `env_ids` of a pool, which `vector_env` steps together."""

    def __init__(self, vector_env: GymVectorEnv, env_ids: np.ndarray) -> None:
        self.vector_env, self.env_ids = vector_env, env_ids
        self._elapsed_steps = np.zeros(len(env_ids), np.int32)
        self._ended = np.zeros(len(env_ids), bool)
        self._reset_result: VectorStep | None = None

    def reset(self) -> None:
        """Start new games, whose first observations `recv` returns."""
        observations, info = self.vector_env.reset()
        terminated, truncated = np.zeros((2, len(self.env_ids)), bool)
        self._reset_result = observations, np.zeros(len(self.env_ids)), terminated, truncated, info
        self._ended = np.ones(len(self.env_ids), bool)

    def recv(self) -> VectorStep:
        """Return the result of the pending reset or step, with EnvPool's `info` and dtypes."""
        observations, rewards, terminated, truncated, info = self._reset_result or self.vector_env.recv()
        self._elapsed_steps = np.where(self._ended, 0, self._elapsed_steps + 1)
        self._reset_result, self._ended = None, terminated | truncated
        pool_info = {
            "env_id": self.env_ids.copy(),
            "players": {"env_id": self.env_ids.copy()},
            "lives": info["lives"],
            "ram": info["ram"],
            "reward": info.get("reward", rewards).astype(np.float32),
            "terminated": info.get("terminated", terminated).astype(np.int32),
            "elapsed_step": self._elapsed_steps.copy(),
        }
        return observations, rewards.astype(np.float32), terminated, truncated, pool_info


class EnvPool:
    """`num_envs` environments of `task_id`, in fixed batches of `batch_size` that `recv` returns in the order sent.

    `env_type="gym"` uses the spaces of the `gym` package if it is installed, and before version 0.26 also its API:
    `reset` returns only observations, and `step` returns one `done`. `settings` are those of `repro.make_env`.
    """

    def __init__(
        self,
        task_id: str,
        env_type: str,
        num_envs: int = 1,
        batch_size: int = 0,
        seed: int | Sequence[int] = 42,
        **settings: Any,
    ) -> None:
        if env_type not in _ENV_TYPES:
            raise make_unknown_name_error("env_type", env_type, _ENV_TYPES)
        batch_size = batch_size or num_envs
        if not 0 < batch_size <= num_envs or num_envs % batch_size:
            raise SettingError(f"num_envs={num_envs} must be a positive multiple of batch_size={batch_size}.")
        seeds = np.random.SeedSequence(seed).generate_state(num_envs) if np.ndim(seed) == 0 else np.asarray(seed)
        if seeds.shape != (num_envs,):
            raise SettingError(f"seed must be one integer or num_envs={num_envs} integers, not {seed}.")
        self.num_envs, self.is_async = num_envs, batch_size < num_envs
        self.all_env_ids = np.arange(num_envs, dtype=np.int32)
        make_vector_env = partial(GymVectorEnv, task_id, batch_size, autoreset_mode=AutoresetMode.NEXT_STEP, **settings)
        self._batches = [
            _Batch(make_vector_env(seed=seeds[env_ids].tolist()), env_ids)
            for env_ids in self.all_env_ids.reshape(-1, batch_size)
        ]
        self._pending_batches: deque[_Batch] = deque()

        api = import_module("gym") if env_type == "gym" and find_spec("gym") else gymnasium
        self._has_legacy_api = tuple(map(int, api.__version__.split(".")[:2])) < _FIRST_GYM_WITH_TRUNCATION
        vector_env = self._batches[0].vector_env
        self.metadata, self.render_mode = vector_env.metadata, vector_env.render_mode
        self.observation_space = api.spaces.Box(0, 255, vector_env.protocol.observation_shape, np.uint8)
        self.action_space = api.spaces.Discrete(vector_env.emulator.num_actions)
        self.single_observation_space, self.single_action_space = self.observation_space, self.action_space

    def __len__(self) -> int:
        return self.num_envs

    def async_reset(self) -> None:
        """Start a new game in every environment. `recv` returns the first observations."""
        while self._pending_batches:
            self.recv()
        for batch in self._batches:
            batch.reset()
        self._pending_batches.extend(self._batches)

    def reset(self, env_id: ArrayLike | None = None) -> Any:
        """Start a new game in every environment. Return the first batch's observations and `info`."""
        if env_id is not None and not np.array_equal(env_id, self.all_env_ids):
            raise SettingError(f"reset() cannot reset only env_id={env_id!r}. Ended episodes reset on their next step.")
        self.async_reset()
        observations, *_, info = self.recv()
        return observations if self._has_legacy_api else (observations, info)

    def send(self, action: ArrayLike, env_id: ArrayLike | None = None) -> None:
        """Start a step of `action` [batch_size] in the batch `env_id`, an `info["env_id"]` that `recv` returned."""
        env_ids = self.all_env_ids if env_id is None else env_id
        batch = next((batch for batch in self._batches if np.array_equal(batch.env_ids, env_ids)), None)
        if batch is None or batch in self._pending_batches:
            raise SettingError(f"env_id={env_id!r} must be the info['env_id'] of a batch that recv() has returned.")
        batch.vector_env.send(action)
        self._pending_batches.append(batch)

    def recv(self) -> tuple[Any, ...]:
        """Wait for the oldest pending batch. Return its observations, rewards, terminated, truncated and `info`."""
        if not self._pending_batches:
            raise SettingError("recv() has no batch to wait for. Call send() or async_reset() first.")
        observations, rewards, terminated, truncated, info = self._pending_batches.popleft().recv()
        if self._has_legacy_api:
            return observations, rewards, terminated | truncated, info | {"TimeLimit.truncated": truncated}
        return observations, rewards, terminated, truncated, info

    def step(self, action: ArrayLike, env_id: ArrayLike | None = None) -> tuple[Any, ...]:
        """Call `send` and `recv`."""
        self.send(action, env_id)
        return self.recv()

    def render(self, env_ids: ArrayLike = 0) -> np.ndarray:
        """Return the screens of `env_ids` (one index or [K]) as RGB [K, height, width, 3]."""
        if not self.render_mode:
            raise SettingError("render() requires render_mode='rgb_array'.")
        batch_indices, rows = np.divmod(
            np.atleast_1d(self.all_env_ids[np.asarray(env_ids)]), len(self._batches[0].env_ids)
        )
        screens: dict[int, Any] = {index: self._batches[index].vector_env.render() for index in set(batch_indices)}
        return np.stack([screens[index][row] for index, row in zip(batch_indices, rows, strict=True)])

    def close(self) -> None:
        """Close the emulators."""
        self._pending_batches.clear()
        for batch in self._batches:
            batch.vector_env.close()


make = EnvPool
make_gym = partial(EnvPool, env_type="gym")
make_gymnasium = partial(EnvPool, env_type="gymnasium")
