"""The Gymnasium `VectorEnv` adapter."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Self

import cv2
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from repro.allocation import require_memory
from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.emulators.ale import read_action_meanings
from repro.emulators.backends import make_emulator
from repro.emulators.games import get_rom_id, is_atari
from repro.envs.env import Env
from repro.envs.gym_options import resolve_options
from repro.envs.rng import spawn_seeds
from repro.envs.spaces import Spaces
from repro.errors import SettingError, make_unknown_name_error

Info = dict[str, Any]
Snapshot = dict[str, NDArray]
VectorStep = tuple[Uint8Array, NDArray, NDArray, NDArray, Info]
RENDER_MODES = ["rgb_array"]
_INFO_KEYS = ("ram", "lives", "life_lost", "score", "reward", "terminated")
_NOOP = 0
_FRAMES_PER_SECOND = 60
_OBSERVATION_COPIES = 6
"""The frame stack, the returned array, and the four arrays of bounds in a batched `Box`."""


class GymVectorEnv(VectorEnv):
    """`num_envs` environments of the game or Atari id `name`, with NumPy arrays.

    `protocol` and `settings` are passed to `resolve_options`, and `backend` and `threads` to `make_emulator`. `seed`
    seeds the episodes until `reset` is given one. By default rewards are raw, `terminated` is game over, and
    `truncated` is the time limit. A copy or an unpickled instance has separate emulators, which start from the state of
    the original.
    """

    _needs_reset: BoolArray
    """[N]: the episode has ended, and the next one has not started."""
    _continues_game: BoolArray
    """[N]: that episode ended only with a lost life, so the next one continues its game."""
    _is_screen_stale: BoolArray
    """[N]: the emulator's screen predates a `restore`."""

    def __init__(
        self,
        name: str,
        num_envs: int = 1,
        backend: str = "auto",
        protocol: str | None = None,
        threads: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        seed: int | Sequence[int] | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise make_unknown_name_error("render_mode", render_mode, RENDER_MODES)
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            raise make_unknown_name_error(
                "autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode]
            ) from None
        num_threads = settings.pop("num_threads", 0)  # in EnvPool and ale-py, 0 selects the default
        self._threads = num_threads or threads
        self._game, self.protocol, self.options = resolve_options(name, protocol, settings)
        if self.options.legacy_info and self.autoreset_mode is not AutoresetMode.SAME_STEP:
            raise SettingError(f"legacy_info=True requires autoreset_mode=SameStep, not {self.autoreset_mode.value}.")
        presses_fire = self.options.use_fire_reset and self.get_action_meanings()[1] == "FIRE"
        self._fire_actions = (1, 2) if presses_fire else ()
        self.num_envs, self.render_mode = num_envs, render_mode
        total_bytes = _OBSERVATION_COPIES * int(num_envs) * math.prod(self.protocol.observation_shape)
        require_memory({f"num_envs={num_envs} observations of shape {self.protocol.observation_shape}": total_bytes})
        self._open_emulator(backend)
        self.backend = self.emulator.backend
        self.spaces = Spaces.from_protocol(self.protocol, self.emulator.num_actions, self._game)
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": RENDER_MODES,
            "render_fps": _FRAMES_PER_SECOND / self.protocol.skip,
        }
        self.single_observation_space = Box(0, 255, self.protocol.observation_shape, np.uint8)
        self.single_action_space = Discrete(self.emulator.num_actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        if seed is not None:
            self.reset(seed=seed)

    def __getstate__(self) -> dict[str, Any]:
        if not self.emulator.has_snapshots:
            raise TypeError(f"{self._game} cannot be copied or pickled, because {self.backend} has no snapshots.")
        attributes = {name: value for name, value in vars(self).items() if name not in ("emulator", "_env")}
        return {"attributes": attributes, "snapshot": None if self.closed else self.snapshot()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        self._open_emulator(self._requested_backend)
        if state["snapshot"] is None:
            self.close()
        else:
            self.restore(state["snapshot"])

    def __copy__(self) -> Self:
        return deepcopy(self)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Uint8Array, Info]:
        """Reset the environments, or only those in `options["reset_mask"]` [N]. Return the observations and `info`.

        `seed` is one integer or one per environment. With `episodic_life`, a `reset_mask` without a `seed` continues
        the games that just lost a life. Any other reset starts new games. After `close`, this starts new emulators.
        """
        if self.closed:
            self._open_emulator(self._requested_backend)
        self._require_ready()
        if seed is None or isinstance(seed, int | np.integer):
            super().reset(seed=None if seed is None else int(seed))
            seeds = None if seed is None else spawn_seeds(int(seed), self.num_envs)
        else:
            env_seeds = self._validate_array("seed", seed, "iu").tolist()
            seeds = torch.cat([spawn_seeds(env_seed, 1) for env_seed in env_seeds])
        mask = (options or {}).get("reset_mask")
        env_mask = np.ones(self.num_envs, bool) if mask is None else self._validate_array("reset_mask", mask, "b")
        if mask is None or seed is not None:
            self._continues_game[env_mask] = False
        self._start_episodes(env_mask.copy(), seeds)
        return self._env.observation.numpy().copy(), self._build_info()

    def step(self, actions: ArrayLike) -> VectorStep:
        """Execute `actions` [N]. Return observations, rewards, terminated, truncated and `info`."""
        self.send(actions)
        return self.recv()

    def send(self, actions: ArrayLike) -> None:
        """Start a step with `actions` [N] without blocking. `recv` returns its result."""
        self._require_ready()
        action_tensor = torch.from_numpy(self._validate_array("actions", actions, "iu").astype(np.int64))
        if self.autoreset_mode is AutoresetMode.DISABLED and self._needs_reset.any():
            raise SettingError(
                f"The episode of environment {self._needs_reset.argmax()} has ended, and autoreset is disabled. "
                "Call reset(options={'reset_mask': terminated | truncated}) first."
            )
        is_deferred = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self._env.step_async(action_tensor, torch.from_numpy(~self._needs_reset) if is_deferred else None)
        self._is_step_pending = True

    def recv(self) -> VectorStep:
        """Wait for the step that `send` started, and return what `step` returns."""
        if not self._is_step_pending:
            raise SettingError("recv() has no step to wait for. Call send(actions) first.")
        self._is_step_pending = self._is_screen_stale[:] = False
        step = self._env.step_wait(autoreset=False)
        game_over, truncated, life_lost = step.game_over.numpy(), step.time_limit.numpy(), step.life_lost.numpy()
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and self._needs_reset.any():
            game_over, truncated = game_over & ~self._needs_reset, truncated & ~self._needs_reset
            self._start_episodes(self._needs_reset.copy())

        rewards, terminated = step.raw_reward.numpy().astype(np.float64), game_over
        entries = {"life_lost": life_lost}
        if self.options.episodic_life or self.options.reward_clip:
            entries |= {"reward": rewards.copy(), "terminated": game_over.copy()}  # unmodified, under EnvPool's names
        if self.options.reward_clip:
            rewards = np.sign(rewards)
        if self.options.episodic_life:
            # The last life ends with the game, which in Qbert is several frames after `lives` reaches 0.
            terminated = game_over | life_lost & (self.emulator.buffers.lives.numpy() > 0)
            self._continues_game = terminated & ~game_over & ~truncated
        self._needs_reset = terminated | truncated

        end_info = self._finish_episodes(step.score.numpy(), entries) if self._needs_reset.any() else {}
        info = self._build_info(**entries) | end_info
        return self._env.observation.numpy().copy(), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """Return each environment's full screen as RGB [height, width, 3], or None without a `render_mode`.

        Snapshots hold no screen. From `restore` until the next step, this is the newest image, enlarged.
        """
        if not self.render_mode:
            return None
        self._require_ready()
        screens, channels = self.emulator.render(), self.protocol.image_spec.shape[0]
        for index in np.flatnonzero(self._is_screen_stale):
            image = self._env.observation[index, -channels:].numpy().transpose(1, 2, 0)
            screens[index] = np.atleast_3d(cv2.resize(image, screens.shape[2:0:-1]))
        return tuple(screens)

    def get_action_meanings(self) -> list[str]:
        """Return ALE's name of each action of an Atari game, such as `NOOP` and `UPFIRE`."""
        if not is_atari(self._game):
            raise SettingError(f"get_action_meanings() requires an Atari game, not {self._game}.")
        return list(read_action_meanings(get_rom_id(self._game), self.options.full_action_space))

    def get_state_info(self) -> list[torch.Tensor]:
        """Return copies of the RAM [N, bytes], the episode's score so far [N] and the episode's seed [N]."""
        return [tensor.clone() for tensor in self._env.get_state_info()]

    def snapshot(self, env_indices: ArrayLike | None = None) -> Snapshot:
        """Return the complete state of `env_indices` (one index or [K]; default: all), as arrays [K, ...]."""
        self._require_ready()
        indices = self._validate_indices(env_indices)
        snapshot = {name: tensor.numpy() for name, tensor in self._env.state_dict(indices).items()}
        return snapshot | {name: flags[indices].copy() for name, flags in self._get_stored_flags().items()}

    def restore(self, snapshot: Snapshot, env_indices: ArrayLike | None = None) -> tuple[Uint8Array, Info]:
        """Load the K rows of `snapshot` into `env_indices` (one index or [K]; default: all).

        The snapshot must come from the same game, backend and settings. Return all N observations and `info`.
        """
        current = self.snapshot(env_indices)
        actual, expected = ({key: array.shape for key, array in state.items()} for state in (snapshot, current))
        if actual != expected:
            raise SettingError(f"snapshot does not match this environment: its shapes are {actual}, not {expected}.")
        indices = self._validate_indices(env_indices)
        self._env.load_state_dict({name: torch.tensor(array) for name, array in snapshot.items()}, indices)
        for name, flags in self._get_stored_flags().items():
            flags[indices] = snapshot[name]
        self._is_screen_stale[indices] = True
        return self._env.observation.numpy().copy(), self._build_info()

    def close_extras(self, **kwargs: Any) -> None:
        """Close the emulator. Gymnasium calls this from `close`."""
        self._is_step_pending = False
        self.emulator.close()

    def _open_emulator(self, backend: str) -> None:
        """Start the emulators, each at the beginning of an unseeded episode."""
        self.emulator = make_emulator(
            self._game, self.num_envs, self.protocol.image_spec, backend, self._threads, self.options.full_action_space
        )
        if self.render_mode:
            self.emulator.enable_rendering()
        self._env = Env(self.emulator, self.protocol)
        self._env.reset(spawn_seeds(None, self.num_envs))
        self._needs_reset, self._continues_game, self._is_screen_stale = np.zeros((3, self.num_envs), bool)
        self._requested_backend, self.closed, self._is_step_pending = backend, False, False

    def _require_ready(self) -> None:
        if self.closed:
            raise SettingError("This environment has been closed. Call reset() to open it again.")
        if self._is_step_pending:
            raise SettingError("The step that send() started is pending. Call recv() first.")

    def _start_episodes(self, env_mask: BoolArray, seeds: Tensor | None = None) -> None:
        """Start an episode in `env_mask` [N]: a new game from `seeds` [N], except where `_continues_game` is set.

        The actions that precede an episode are those of stable-baselines3's `EpisodicLifeEnv` and `FireResetEnv`.
        """
        continue_mask = env_mask & self._continues_game
        if (new_game_mask := env_mask & ~continue_mask).any():
            self._env.reset(seeds, torch.from_numpy(new_game_mask))
        start_steps = [(_NOOP, continue_mask)] if continue_mask.any() else []
        start_steps += [(action, env_mask) for action in self._fire_actions]
        for action, mask in start_steps:
            # A game that ends here reports that on the agent's next step, so its score is not lost.
            self._env.step_async(torch.full((self.num_envs,), action), torch.from_numpy(mask))
            self._env.step_wait(autoreset=False, push_image=False)
        if start_steps:
            self._env.reset_frame_stack(torch.from_numpy(env_mask))
        self._needs_reset[env_mask] = self._continues_game[env_mask] = self._is_screen_stale[env_mask] = False

    def _finish_episodes(self, scores: NDArray, entries: Info) -> Info:
        """Return the `info` entries of the episodes that this step ended. With same-step autoreset, start the next.

        `entries` are the step's other `info` arrays. `scores` [N] are reported only for whole games.
        """
        ended = self._needs_reset.copy()
        game_ended = ended & ~self._continues_game
        score_info = _add_masks({"score": scores}, game_ended) if game_ended.any() else {}
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            return score_info
        final_observations = np.full(self.num_envs, None)
        for index in np.flatnonzero(ended):
            final_observations[index] = self._env.observation[index].numpy().copy()
        final_info = self._build_info(ended, **entries) | score_info
        if self.options.legacy_info:
            legacy_info = _to_legacy_final_info(final_info, self._env.get_episode_frames())
            end_info: Info = {"final_observation": final_observations, "final_info": legacy_info}
        else:
            end_info = {"final_obs": final_observations, "final_info": final_info}
        self._start_episodes(ended)
        return _add_masks(end_info, ended)

    def _get_stored_flags(self) -> dict[str, BoolArray]:
        """Return the flags [N] that can be set between two steps, by their key in a snapshot."""
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            return {}
        life_flags = {"continues_game": self._continues_game} if self.options.episodic_life else {}
        return {"needs_reset": self._needs_reset, **life_flags}

    def _build_info(self, env_mask: BoolArray | None = None, **extra_entries: NDArray) -> Info:
        buffers = self.emulator.buffers
        info = {"ram": buffers.ram.numpy().copy(), "lives": buffers.lives.numpy().copy(), **extra_entries}
        return _add_masks(info, np.ones(self.num_envs, bool) if env_mask is None else env_mask)

    def _validate_array(self, name: str, values: ArrayLike, dtype_kinds: str) -> NDArray:
        """Return `values` as an array. Raise unless its shape is [N] and its dtype is of one of `dtype_kinds`."""
        array = np.asarray(values)
        if array.shape != (self.num_envs,) or array.dtype.kind not in dtype_kinds:
            expected_type = "booleans" if dtype_kinds == "b" else "integers"
            raise SettingError(
                f"{name} must be {self.num_envs} {expected_type}, not {array.dtype} of shape {array.shape}."
            )
        return array

    def _validate_indices(self, env_indices: ArrayLike | None) -> Int64Array | slice:
        """Return an index that selects the rows `env_indices`, or all rows for None. Raise unless they are distinct."""
        if env_indices is None:
            return slice(None)
        indices = np.atleast_1d(env_indices)
        is_integer_vector = indices.ndim == 1 and indices.size > 0 and indices.dtype.kind in "iu"
        if not is_integer_vector or len(np.intersect1d(indices, np.arange(self.num_envs))) < len(indices):
            raise SettingError(
                f"env_indices must be distinct integers from 0 to {self.num_envs - 1}, not {env_indices!r}."
            )
        return indices.astype(np.int64)


def extract_env_info(infos: Info, env_index: int) -> Info:
    """Return one environment's entries of `infos`. If its episode ended, they describe that episode, not the next."""
    if "final_obs" in infos and infos["_final_obs"][env_index]:
        return extract_env_info(infos["final_info"], env_index) | {"final_obs": infos["final_obs"][env_index]}
    return {key: infos[key][env_index] for key in _INFO_KEYS if key in infos and infos[f"_{key}"][env_index]}


def _to_legacy_final_info(final_info: Info, episode_frames: NDArray) -> NDArray:
    """Return `final_info` as in Gymnasium 0.29: an object array [N] with a dict for each ended episode, else None.

    The end of a game adds the `episode` entry of `RecordEpisodeStatistics`, with its length from `episode_frames` [N].
    """
    env_infos = np.full(len(episode_frames), None)
    for index in np.flatnonzero(final_info["_lives"]).tolist():
        env_infos[index] = info = extract_env_info(final_info, index)
        if "score" in info:
            info["episode"] = {"r": np.array([info["score"]], np.float32), "l": episode_frames[[index]]}
    return env_infos


def _add_masks(info: Info, mask: BoolArray) -> Info:
    """Add Gymnasium's `_key` entries, which mark the environments for which each `key` is valid."""
    return info | {f"_{key}": mask for key in info}
