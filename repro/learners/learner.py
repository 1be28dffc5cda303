"""The interface of an update rule: PPO and A2C in on_policy.py, DQN in dqn.py."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor

from repro.components import Component, Components
from repro.envs.step_result import StepResult
from repro.learners.policy import Policy, PolicyOutput
from repro.learners.rewards import Stream
from repro.learners.rollout import RolloutBuffer
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Descent, Metrics


class CommonLearnerSettings(Protocol):
    """The settings that every learner has."""

    @property
    def clip_rewards(self) -> bool: ...
    @property
    def end_at_life_loss(self) -> bool: ...
    @property
    def at_time_limit(self) -> str: ...


S = TypeVar("S", bound=CommonLearnerSettings)


class Learner(ABC, Generic[S]):
    """Updates `policy` from `rollout` and one reward for each of `streams`. A subclass creates `descent`."""

    descent: Descent
    update_uses_generator = False
    """If `update_policy` draws random numbers, the bonus must not train concurrently: their order would vary."""
    needs_last_value = True
    """Whether `update_policy` reads the value of a rollout's last observation."""

    def __init__(
        self,
        settings: S,
        streams: Mapping[str, Stream],
        policy: Policy,
        rollout: RolloutBuffer,
        accelerator: Accelerator,
    ) -> None:
        self.settings, self.streams, self.policy = settings, streams, policy
        self.rollout, self.accelerator = rollout, accelerator

    def begin_iteration(self, frame_count: int, generator: torch.Generator) -> None:
        """Advance schedules before a rollout is collected. The run has taken `frame_count` frames."""

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: Any
    ) -> PolicyOutput:
        """Evaluate the behaviour policy. The shapes are those of `Policy.forward`."""
        return self.policy(observations, hidden_state, episode_starts)

    def sample_minibatches(self, generator: torch.Generator) -> list[Tensor]:
        """Return flat rollout indices [sequences, steps] for each gradient step. The default is the whole rollout."""
        step_count, num_envs = self.rollout.actions.shape
        indices = torch.arange(step_count * num_envs, device=self.accelerator.device)
        return [indices.view(step_count, num_envs).T.contiguous()]

    @abstractmethod
    def update_policy(
        self,
        steps: StepResult,
        rewards: Sequence[Tensor],
        minibatches: Sequence[Tensor],
        frame_count: int,
        generator: torch.Generator,
    ) -> Metrics:
        """Train on the collected rollout, given its end signals in `steps` and each stream's `rewards` [T, N]."""

    def compute_diagnostics(self) -> dict[str, float | None]:
        """Return metrics of the last update, or nothing before the first. They are computed once per logged row."""
        return dict(self.descent.compute_diagnostics())

    def end_episodes(self) -> None:
        """Close the episodes in progress, because the environments are being reset."""

    def get_terminated(self, steps: StepResult) -> Tensor:
        """Return where an episodic return ends without bootstrapping, [T, N]."""
        return steps.game_over | (steps.life_lost & self.settings.end_at_life_loss)

    def get_components(self) -> Components:
        """Return the learner's state for a checkpoint."""
        return {"policy": Component(self.policy), "policy_optimizer": Component(self.descent)}
