"""The one preprocessing layer: sticky actions, frame skip, frame stack, no-ops, the time limit and autoreset.

It takes and returns tensors but computes in NumPy, whose calls cost a quarter of torch's. With a GPU, the time of a
step is mostly call overhead.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.allocation import require_memory
from repro.arrays import Int64Array
from repro.emulators.base import IDLE, VectorEmulator, undo_score_rollover
from repro.envs.curriculum import Curriculum, NoAuxInputs
from repro.envs.frame_stack import FrameStack
from repro.envs.protocol import Protocol
from repro.envs.rng import VectorRng
from repro.envs.single_level import SingleLevelRule
from repro.envs.step_result import StepResult
from repro.errors import SettingError
from repro.uncopyable import Uncopyable


class Env(Uncopyable):
    """The N environments of `emulator` under `protocol`, with same-step autoreset and an optional `curriculum`.

    `observation` [N, C, H, W] is on `device`, the policy's, so that only the newest image is transferred. After a step
    in which episodes ended, `final_observation` holds their last observation.
    """

    def __init__(
        self,
        emulator: VectorEmulator,
        protocol: Protocol,
        device: torch.device | None = None,
        curriculum: Curriculum | None = None,
    ) -> None:
        protocol.check_action_repeat(emulator.frame_skip, emulator.has_sticky_actions)
        self.emulator, self.protocol, self.curriculum = emulator, protocol, curriculum
        self.num_envs = num_envs = emulator.num_envs
        buffers = emulator.buffers
        self._single_level = SingleLevelRule(buffers.ram[0].numpy()) if protocol.one_level else None
        self._rng = VectorRng(num_envs, protocol.skip)
        self._active_mask = self._full_mask = torch.ones(num_envs, dtype=torch.bool)
        self._last_action, self._episode_frames, self._episode_seed = np.zeros((3, num_envs), np.int64)
        self._has_float_rewards = buffers.raw_reward.is_floating_point()
        self._score: NDArray[Any] = np.zeros(num_envs, np.float64 if self._has_float_rewards else np.int64)
        self._state_info = buffers.ram, torch.from_numpy(self._score), torch.from_numpy(self._episode_seed)
        self._lives = buffers.lives.numpy().copy()
        shape = (num_envs, protocol.stack, *buffers.image.shape[1:])
        require_memory({f"{num_envs:,} observations with stack={protocol.stack}": 2 * math.prod(shape)})
        self._frame_stack = FrameStack(shape, device or torch.device("cpu"))
        self.observation = self.final_observation = self._frame_stack.observation

    def reset(self, seeds: Tensor | None = None, env_mask: Tensor | None = None) -> None:
        """Start new episodes in `env_mask` [N] (default: all), each from its entry of `seeds` [N] if that is given."""
        env_mask = self._full_mask if env_mask is None else env_mask
        mask, protocol = env_mask.numpy(), self.protocol
        if seeds is not None:
            self._rng.seed(seeds.numpy(), mask)
        np.copyto(self._episode_seed, self._rng.state, where=mask)
        noop_range = protocol.max_noops - protocol.min_noops + 1
        noops = protocol.min_noops + (self._rng.sample_uniform(mask)[:, 0].astype(float) * noop_range).astype(np.int64)
        self._last_action[mask] = self._episode_frames[mask] = self._score[mask] = 0
        self.emulator.seed(env_mask, torch.from_numpy(self._episode_seed))
        if self.curriculum:
            start = self.curriculum.start_episodes(mask, torch.from_numpy(noops))
            np.copyto(self._score, start.score, where=mask)
            np.copyto(self._last_action, start.last_action, where=mask)
        else:
            self.emulator.reset(env_mask, torch.from_numpy(noops))
        self._lives[:] = self.emulator.buffers.lives.numpy()
        self.reset_frame_stack(env_mask)

    def reset_frame_stack(self, env_mask: Tensor) -> None:
        """Start a new frame stack from the emulator's current image, where `env_mask` [N] is True."""
        self._frame_stack.reset(self.emulator.buffers.image, env_mask, self.protocol.fill_stack)

    def step(self, actions: Tensor, active_mask: Tensor | None = None) -> StepResult:
        """Call `step_async` and `step_wait`."""
        self.step_async(actions, active_mask)
        return self.step_wait()

    def step_async(self, actions: Tensor, active_mask: Tensor | None = None) -> None:
        """Submit `actions` [N] to the emulator without blocking.

        Environments where `active_mask` [N] is False do not advance, and their frame stack becomes invalid.
        """
        requested = actions.cpu().numpy()
        if (is_invalid := (requested < 0) | (requested >= self.emulator.num_actions)).any():
            env_index = is_invalid.argmax()
            raise SettingError(
                f"Action {requested[env_index]} (environment {env_index}) is out of range: "
                f"this game has actions 0 to {self.emulator.num_actions - 1}."
            )
        self._active_mask = self._full_mask if active_mask is None else active_mask
        is_active = self._active_mask.numpy()
        # Once the requested action has run on one frame, it is the action that later sticky frames repeat.
        is_sticky = np.logical_and.accumulate(self._rng.sample_uniform(is_active) < self.protocol.sticky, 1)
        frame_actions = np.where(is_sticky, self._last_action[:, None], requested[:, None])
        np.copyto(self._last_action, frame_actions[:, -1], where=is_active)
        frame_actions = np.where(is_active[:, None], frame_actions, IDLE)
        if self.curriculum:
            frame_actions = self.curriculum.preprocess_actions(frame_actions, self._episode_frames)
        self.emulator.step_async(torch.from_numpy(frame_actions))

    def step_wait(self, autoreset: bool = True, push_image: bool = True) -> StepResult:
        """Wait for the step. With `autoreset=False`, the caller must `reset` the environments whose episode ended.

        With `push_image=False`, every frame stack is left as it is.
        """
        self.emulator.step_wait()
        buffers, is_active, to_tensor = self.emulator.buffers, self._active_mask.numpy(), torch.from_numpy
        if push_image:
            self._frame_stack.push(buffers.image)
        game_over, life_lost = buffers.game_over.numpy().copy(), buffers.lives.numpy() < self._lives
        if self._single_level:
            raw_reward, is_won = self._single_level.apply(buffers.ram.numpy(), self._score, is_active)
            game_over |= is_won | life_lost
        elif self._has_float_rewards:
            raw_reward = buffers.raw_reward.numpy().copy()
        else:
            raw_reward = undo_score_rollover(buffers.raw_reward.numpy())
        self._score += raw_reward
        self._episode_frames += is_active * self.protocol.skip
        self._lives[:] = buffers.lives.numpy()
        time_limit = self._episode_frames >= self.protocol.max_frames
        if buffers.truncated is not None:
            time_limit |= buffers.truncated.numpy()
        step = StepResult(
            raw_reward=to_tensor(raw_reward),
            reward=to_tensor(raw_reward.astype(np.float32) if self._has_float_rewards else raw_reward),
            score=to_tensor(self._score.copy()),
            life_lost=to_tensor(life_lost),
            game_over=to_tensor(game_over),
            time_limit=to_tensor(time_limit),
            from_reset=self._full_mask,
            episode_seed=to_tensor(self._episode_seed.copy()),
            ram=buffers.ram.clone(),
        )
        if self.curriculum:
            step = self.curriculum.postprocess_step(step, self._episode_frames)
        if autoreset and step.any_ended:
            self.final_observation = self._frame_stack.copy()
            self.reset(env_mask=step.ended)
        return step

    def get_state_info(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return views of the RAM [N, bytes], score [N] and episode seed [N] that accompany `observation`."""
        return self._state_info

    def get_episode_frames(self) -> Int64Array:
        """Return the number of frames [N] in each episode so far, without its no-ops."""
        return self._episode_frames.copy()

    def get_aux_inputs(self) -> tuple[Tensor, ...]:
        """Return the curriculum's auxiliary inputs for `observation`."""
        return self.curriculum.get_aux_inputs(self._episode_frames) if self.curriculum else NoAuxInputs()

    def state_dict(self, env_indices: Int64Array | slice = slice(None)) -> dict[str, Tensor]:
        """Return a complete snapshot of the K environments `env_indices` (default: all), as tensors [K, ...]."""
        state = {name: tensor[env_indices].to("cpu", copy=True) for name, tensor in self._get_state_views().items()}
        state["machine"] = torch.from_numpy(self.emulator.snapshot(np.arange(self.num_envs)[env_indices]))
        if self.protocol.image_spec.carried_frames:
            state["carried_screens"] = torch.from_numpy(self.emulator.get_carried_screens()[env_indices])
        return state

    def load_state_dict(self, state: dict[str, Tensor], env_indices: Int64Array | slice = slice(None)) -> None:
        """Load the K rows of `state` into the environments `env_indices` (default: all)."""
        self.emulator.restore(np.arange(self.num_envs)[env_indices], state["machine"].numpy())
        if "carried_screens" in state:
            carried_screens = self.emulator.get_carried_screens()
            carried_screens[env_indices] = state["carried_screens"].numpy()
            self.emulator.set_carried_screens(carried_screens)
        self._lives[:] = self.emulator.buffers.lives.numpy()
        for name, tensor in self._get_state_views().items():
            tensor[env_indices] = state[name].to(tensor)

    def _get_state_views(self) -> dict[str, Tensor]:
        arrays = {
            "dice": self._rng.state,  # checkpoint keys, like "machine" above
            "episode_seed": self._episode_seed,
            "frames": self._episode_frames,
            "last_action": self._last_action,
            "score": self._score,
        }
        views = {name: torch.from_numpy(array) for name, array in arrays.items()} | {"stack": self._frame_stack.slots}
        return views | (self.curriculum.get_env_state() if self.curriculum else {})
