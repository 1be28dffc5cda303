"""The inference wrapper around a checkpoint's policy, which `repro.load` returns."""

import shlex
from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from repro.bonuses.base import Bonus
from repro.bonuses.custom import CustomBonusSettings
from repro.emulators.games import GYMNASIUM, is_gymnasium, selects_code
from repro.envs.gym_vector import GymVectorEnv
from repro.envs.protocol import apply_protocol_rules, load_protocol
from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.nn.accelerator import Accelerator
from repro.nn.categorical import sample_actions, scale_logits
from repro.paths import list_config_names
from repro.runs import builders
from repro.runs.directory import find_checkpoint
from repro.runs.settings import TrainSettings
from repro.validation import validate


class Agent:
    """A trained policy that samples its actions, as in the papers' evaluations. It uses float32 on every device.

    `name_or_path` is a run directory, a checkpoint directory or a released name. `seed` seeds action sampling.
    With `greedy`, it takes the most probable action instead, which for DQN has the highest Q value.
    """

    def __init__(
        self, name_or_path: str | PathLike[str], device: str = "cpu", seed: int = 0, greedy: bool = False
    ) -> None:
        self.greedy = greedy
        self.checkpoint = find_checkpoint(name_or_path)
        if self.checkpoint.metadata["command"] != "train":
            raise SettingError(f"{name_or_path} is an exploration run and has no policy. Train one: make robustify.")
        self.settings = validate(TrainSettings, self.checkpoint.metadata["settings"])
        self.frames: int = self.checkpoint.metadata["progress"]["frames"]
        self._spaces = Spaces.from_protocol(
            self.settings.protocol, self.checkpoint.metadata["num_actions"], self.settings.env
        )
        self._accelerator = Accelerator.from_settings(device, "float32", compile=False, cuda_graphs=False)
        self.device = self._accelerator.device
        self.policy = builders.make_policy(self.settings, self._spaces, self._accelerator)
        self.policy.load_state_dict(self.checkpoint.read("policy"))
        # The bonus state is read eagerly, because an active run deletes its older checkpoints.
        # A custom bonus is skipped, because opening a checkpoint must never execute user code.
        has_bonus = self.checkpoint.has_component("bonus") and not isinstance(self.settings.bonus, CustomBonusSettings)
        self._bonus_state = self.checkpoint.read("bonus") if has_bonus else None
        self._generator = torch.Generator().manual_seed(seed)
        self._hidden_state = self.policy.make_initial_state(0)

    @torch.inference_mode(False)  # a hidden state created in inference mode could not be updated outside it
    @torch.no_grad()
    def act(
        self, observations: ArrayLike, starts: ArrayLike | None = None, active_mask: ArrayLike | None = None
    ) -> NDArray[np.int64]:
        """Return actions [N] for uint8 `observations` [N, C, H, W].

        `starts` [N] marks episode starts, where the hidden state of a recurrent policy is reset. Environments where
        `active_mask` [N] is False are excluded from the forward pass and get action 0.
        """
        images = torch.as_tensor(observations, device=self.device)
        if images.shape[1:] != self._spaces.observation_shape or images.dtype != torch.uint8:
            raise SettingError(
                f"Expected uint8 observations of shape {('N', *self._spaces.observation_shape)}, "
                f"got {images.dtype} of shape {tuple(images.shape)}."
            )
        num_envs = len(images)
        if len(self._hidden_state) != num_envs:
            self._hidden_state = self.policy.make_initial_state(num_envs)
        starts = torch.as_tensor(np.zeros(num_envs) if starts is None else starts, dtype=torch.bool, device=self.device)
        indices = torch.arange(num_envs) if active_mask is None else torch.as_tensor(active_mask).nonzero()[:, 0]
        uniform_samples = torch.rand(num_envs, generator=self._generator).to(self.device)
        actions, indices = np.zeros(num_envs, np.int64), indices.to(self.device)
        log_probs, _, self._hidden_state[indices] = self.policy(
            images[None, indices], self._hidden_state[indices], starts[None, indices]
        )
        log_probs = scale_logits(log_probs[0], self.settings.policy.test_logit_scale)
        selected = log_probs.argmax(-1) if self.greedy else sample_actions(log_probs, uniform_samples[indices])
        actions[indices.cpu().numpy()] = selected.cpu().numpy()
        return actions

    __call__ = act

    def select_env(self, name: str | None) -> str:
        """Return `name`, or by default the environment of training. Raise if that default would execute code."""
        trained_env = self.settings.env
        if not name and selects_code(trained_env):
            raise SettingError(
                f"This policy was trained on env={trained_env}, and a checkpoint may not select code to execute. If "
                f"you trust that code, add {shlex.quote(f'env={trained_env}')} to `repro eval`, or pass it to "
                "`make_env` as `name`."
            )
        return name or trained_env

    def make_env(
        self, num_envs: int = 1, *, name: str | None = None, protocol: str | None = None, **settings: Any
    ) -> GymVectorEnv:
        """Return a Gymnasium `VectorEnv` with `num_envs` environments of the game and protocol of training.

        `name` selects another level or task. `protocol` takes that protocol's sticky actions, no-ops and time limit,
        and keeps the policy's observations. `settings` are those of `repro.make_env`.
        """
        trained = self.settings.protocol
        target = apply_protocol_rules(protocol, trained) if protocol else trained
        is_named = target.name in list_config_names("protocol") and not is_gymnasium(self.settings.env)
        base = load_protocol(target.name if is_named else "standard")
        base_name = GYMNASIUM if is_gymnasium(self.settings.env) else base.name
        # Only the changed fields are passed, so that `settings` may set another one under its EnvPool name.
        changes = {key: value for key, value in asdict(target).items() if key != "name" and value != getattr(base, key)}
        return GymVectorEnv(self.select_env(name), num_envs, protocol=base_name, **(changes | settings))

    def load_bonus(self) -> Bonus | None:
        """Return the checkpoint's bonus, or None if it has none or a custom one."""
        if self._bonus_state is None:
            return None
        if bonus := builders.make_bonus(self.settings, self._spaces, self._accelerator):
            bonus.load_state_dict(self._bonus_state)
        return bonus
