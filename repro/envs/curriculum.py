"""The interface through which a training method controls where episodes start, when they end and what they reward."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from repro.arrays import BoolArray, Int64Array
from repro.components import Components
from repro.envs.step_result import StepResult


class NoAuxInputs(NamedTuple):
    """The auxiliary inputs of an environment without a curriculum."""


class EpisodeStart(NamedTuple):
    """The values [N] with which new episodes start. Entries of environments that were not reset are ignored."""

    score: Int64Array | int = 0
    last_action: Int64Array | int = 0
    """The action that a sticky first frame repeats."""


class Curriculum(ABC):
    """Passed to an `Env` together with the emulator that both use.

    Each `episode_frames` [N] is the number of frames since the episode started, and must not be modified.
    """

    @abstractmethod
    def start_episodes(self, env_mask: BoolArray, noops: Tensor) -> EpisodeStart:
        """Reset or restore the emulator's environments in `env_mask` [N]. `noops` [N] are the protocol's no-ops."""

    @abstractmethod
    def preprocess_actions(self, frame_actions: Int64Array, episode_frames: Int64Array) -> Int64Array:
        """Return the actions [N, skip] to execute, given the policy's `frame_actions` after sticky actions."""

    @abstractmethod
    def postprocess_step(self, step: StepResult, episode_frames: Int64Array) -> StepResult:
        """Return `step` with the curriculum's rewards and end signals."""

    @abstractmethod
    def get_aux_inputs(self, episode_frames: Int64Array) -> tuple[Tensor, ...]:
        """Return a `NamedTuple` of tensors [N, ...], which the rollout stores with the observation for the loss."""

    @abstractmethod
    def get_env_state(self) -> dict[str, Tensor]:
        """Return views [N, ...] of the per-environment state, which the `Env` saves and overwrites in place."""

    @abstractmethod
    def get_components(self) -> Components:
        """Return the state that outlives episodes."""

    def get_metrics(self) -> dict[str, float]:
        """Return the metrics to log after each iteration."""
        return {}
