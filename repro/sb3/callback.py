"""A callback that adds an intrinsic reward to stable-baselines3's PPO or A2C.

SB3 calls `_on_rollout_end` after it computes advantages, so a reward added there would be ignored. The callback
therefore adds the intrinsic reward to the rollout buffer and then recomputes returns and advantages.
"""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor

from repro.bonuses.base import Bonus, StepSignals, Transitions, needs_final_observations, validate_bonus_shape
from repro.bonuses.optimizers import ExtraOptimizers, select_prefixed
from repro.config.bonuses import load_bonus_config
from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.files import write_atomically
from repro.nn.accelerator import Accelerator
from repro.nn.normalizers import RewardNormalizer
from repro.runs.checkpoint import read_tensors
from repro.sb3.vec_env import GymVecEnvAdapter


class BonusCallback(BaseCallback):
    """Trains a bonus on each rollout, and adds `weight` times its intrinsic reward to the extrinsic reward.

    `bonus` and `overrides` are as for `repro train`: BonusCallback("rnd", "bonus.features=64"). The default `weight`
    is the ratio of the two rewards in the bonus's config. `saved` is the path of a file that `save` wrote.
    """

    bonus: Bonus
    model: OnPolicyAlgorithm

    def __init__(
        self, bonus: str, *overrides: str, weight: float | None = None, saved: str | PathLike[str] | None = None
    ) -> None:
        super().__init__()
        self._settings = load_bonus_config(bonus, overrides)
        streams = self._settings.streams.values()
        self._stream = max(streams, key=lambda stream: abs(stream.bonus))
        extrinsic_weight = sum(stream.weight * stream.game for stream in streams) or 1.0
        self.weight = self._stream.weight * self._stream.bonus / extrinsic_weight if weight is None else weight
        self._saved_path = saved
        self._components: dict[str, Any] = {}

    def save(self, file: str | PathLike[str]) -> None:
        """Write the bonus, its optimizers and its statistics to `file` as safetensors. `model.save` omits them."""
        state = {
            f"{name}:{key}": tensor
            for name, component in self._components.items()
            for key, tensor in component.state_dict().items()
        }
        state |= {"steps": torch.tensor(self._step_count), "generator": self._generator.get_state()}
        if Path(file).exists() and not _is_saved_callback(Path(file)):
            raise SettingError(f"{file} was not written by `save`, and would be overwritten. Choose another file.")
        write_atomically(
            Path(file), safetensors.torch.save({key: tensor.contiguous().cpu() for key, tensor in state.items()})
        )

    def _init_callback(self) -> None:
        if not isinstance(self.model, OnPolicyAlgorithm):
            raise SettingError(f"BonusCallback requires PPO or A2C, not {type(self.model).__name__}.")
        env, device = self.training_env, self.model.device
        self._vector_env = env.unwrapped.vector_env if isinstance(env.unwrapped, GymVecEnvAdapter) else None
        self._score = torch.zeros(env.num_envs, dtype=torch.int64)
        self._episode_id = torch.full_like(self._score, self.model.num_timesteps)
        if self._components:
            return  # `learn` is called again
        self._step_count, self._generator = 0, torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        self.bonus = self._settings.bonus.build(self._infer_spaces(), env.num_envs, Accelerator(device))
        self._reward_normalizer = RewardNormalizer(env.num_envs, self._stream.discount).to(device)
        optimizer = {"optimizer": self.bonus.descent} if self.bonus.descent else {}
        self._components = {"bonus": self.bonus, "scale": self._reward_normalizer, **optimizer}
        self._components["extra_optimizers"] = ExtraOptimizers(self.bonus)
        self._keeps_final_observations = needs_final_observations(self.bonus)
        if self._saved_path is not None:
            self._load_state(read_tensors(self._saved_path))

    def _on_rollout_start(self) -> None:
        self._state_infos = [self._get_state_info()]
        self._step_signals: list[tuple[np.ndarray, ...]] = []
        self._final_observations: list[np.ndarray] = []

    def _on_step(self) -> bool:
        ended = torch.from_numpy(self.locals["dones"])
        self._score = (self._score + torch.from_numpy(self.locals["rewards"]).round().long()) * ~ended
        self._episode_id = self._episode_id + ended
        self._state_infos.append(self._get_state_info())
        infos = self.locals["infos"]
        truncated, life_lost = (
            np.array([info.get(key, False) for info in infos], bool) for key in ("TimeLimit.truncated", "life_lost")
        )
        # The rewards are copied because SB3 then adds the value of a truncated episode's final observation to them.
        self._step_signals.append((self.locals["rewards"].copy(), ended.numpy() & ~truncated, life_lost))
        if self._keeps_final_observations:
            self._final_observations += [infos[index]["terminal_observation"] for index in np.flatnonzero(ended)]
        return True

    def _on_rollout_end(self) -> None:
        buffer, bonus, transitions = self.model.rollout_buffer, self.bonus, self._build_transitions()
        # Warm up on the untrained policy's rollouts. `repro train` uses random actions, but that would step the
        # caller's environments.
        if self._step_count < self._settings.warmup_steps:
            bonus.warm_up(transitions)
        self._step_count += buffer.buffer_size
        novelty = validate_bonus_shape(bonus.novelty(transitions), transitions)
        rewards = validate_bonus_shape(bonus.rewards(transitions, novelty), transitions)
        metrics = bonus.learn(transitions, self._sample_minibatches(), self._generator)
        rewards = self.weight * (self._reward_normalizer(rewards) if self._stream.divide_by else rewards)
        if self._stream.clip:
            rewards = rewards.clamp(-self._stream.clip, self._stream.clip)
        buffer.rewards += rewards.cpu().numpy()
        buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])
        for name, value in (metrics | {"raw_per_step": novelty.mean(), "reward_per_step": rewards.mean()}).items():
            self.logger.record(f"bonus/{name.rpartition('/')[2]}", float(value))

    def _infer_spaces(self) -> Spaces:
        observations, actions = self.model.observation_space, self.model.action_space
        if not is_image_space(observations) or not isinstance(actions, Discrete):
            raise SettingError(f"A bonus requires uint8 images and discrete actions, not {observations} and {actions}.")
        channels, height, width = observations.shape or ()
        if self._vector_env is not None:
            image_channels, game = self._vector_env.spaces.picture_shape[0], self._vector_env.spaces.game
        else:
            image_channels, game = 1 if channels % 3 else 3, "unknown"
        return Spaces((channels, height, width), (image_channels, height, width), int(actions.n), game)

    def _get_state_info(self) -> list[Tensor]:
        """Return RAM, scores and episode ids. For third-party environments, RAM is empty and scores are reward sums."""
        if self._vector_env is not None:
            return self._vector_env.get_state_info()
        return [torch.zeros(len(self._score), 0, dtype=torch.uint8), self._score, self._episode_id]

    def _build_transitions(self) -> Transitions:
        buffer = self.model.rollout_buffer
        observations = np.concatenate([buffer.observations, self.locals["new_obs"][None]])
        ended = np.concatenate([buffer.episode_starts[1:] > 0, self.locals["dones"][None]])
        ram, score, episode = map(torch.stack, zip(*self._state_infos, strict=True))
        signals = buffer.episode_starts > 0, *map(np.stack, zip(*self._step_signals, strict=True))
        final_observations = np.array(self._final_observations, np.uint8).reshape(-1, *observations.shape[2:])

        def to_device(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self.model.device)

        return Transitions(
            to_device(observations),
            to_device(buffer.actions[..., 0].astype(np.int64)),
            to_device(ended),
            ram,
            score,
            episode,
            StepSignals(*map(torch.from_numpy, signals)),
            to_device(final_observations) if self._keeps_final_observations else None,
        )

    def _sample_minibatches(self) -> list[Tensor]:
        """Return sample indices [batch_size, 1] for each gradient step of the policy. A2C takes one full-batch step."""
        sample_count = self.model.n_steps * self.model.n_envs
        batch_size = min(getattr(self.model, "batch_size", sample_count), sample_count)
        epoch_count, used_count = getattr(self.model, "n_epochs", 1), sample_count - sample_count % batch_size
        indices = [torch.randperm(sample_count, generator=self._generator)[:used_count] for _ in range(epoch_count)]
        return list(torch.cat(indices).to(self.model.device).view(-1, batch_size, 1))

    def _load_state(self, state: dict[str, Tensor]) -> None:
        self._step_count = int(state["steps"])
        self._generator.set_state(state["generator"])
        for name, component in self._components.items():
            component.load_state_dict(select_prefixed(state, name))


def _is_saved_callback(file: Path) -> bool:
    """Return whether `file` was written by `BonusCallback.save` or is empty, as a new temporary file is."""
    try:
        return not file.stat().st_size or {"steps", "generator"} <= safetensors.torch.load_file(file).keys()
    except safetensors.SafetensorError:
        return False
