"""DQN (Mnih et al. 2015) with the mixed Monte Carlo update of Bellemare et al. 2016, arXiv:1606.01868.

    target = (1 - eta) (r_t + discount max_a Q_target(s_{t+1}, a)) + eta (the discounted return to the episode's end)

Both terms include the intrinsic reward, which is fixed when the step is stored. There is one Q function: its reward is
the weighted sum of the streams, with the first stream's discount. Every return ends at game over and at the time limit.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from repro.components import Component, Components, Requirement
from repro.distributed import get_distributed_context
from repro.envs.step_result import StepResult
from repro.errors import SettingError
from repro.learners.learner import Learner
from repro.learners.policy import Policy, PolicyOutput
from repro.learners.replay import ReplayBuffer, Sample
from repro.learners.rewards import Stream
from repro.learners.rollout import RolloutBuffer
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Descent, Metrics
from repro.nn.layers import one_hot
from repro.nn.optimizer import OptimizerSettings
from repro.threads import get_num_threads, start_task
from repro.validation import Fraction, NonNegativeInt, PositiveInt

_MIN_PARALLEL_SAMPLES = 128


@dataclass(frozen=True)
class DqnSettings:
    """The `learner.*` settings of `learner=dqn`. Apart from `rollout_steps`, steps are summed over the environments."""

    name: Literal["dqn"]
    rollout_steps: PositiveInt
    batch_size: PositiveInt
    steps_per_update: PositiveInt
    steps_per_target_copy: PositiveInt
    replay_steps: PositiveInt
    policy_start_frames: NonNegativeInt
    final_epsilon: Fraction
    epsilon_decay_steps: PositiveInt
    test_epsilon: Fraction
    monte_carlo_weight: Fraction
    double: bool
    clip_rewards: bool
    end_at_life_loss: bool
    optimizer: OptimizerSettings

    @property
    def at_time_limit(self) -> str:
        """The counterpart of `OnPolicySettings.at_time_limit`, which is fixed for DQN."""
        return "end"

    def check_compatibility(self, num_envs: int, recurrent: bool, stack: int) -> None:
        """Raise if the policy is `recurrent`, or if the replay buffer cannot hold one rollout."""
        if recurrent:
            raise SettingError("learner=dqn replays single steps, so it needs a feed-forward policy: policy=nature.")
        if self.replay_steps < (min_steps := num_envs * (self.rollout_steps + stack)):
            raise SettingError(f"learner.replay_steps={self.replay_steps} cannot hold a rollout of {min_steps} steps.")


class EpsilonGreedy(Policy):
    """The epsilon-greedy policy of a `network` whose value heads are the action values. Its logits are unused."""

    epsilon: Tensor

    def __init__(self, network: Policy, epsilon: float) -> None:
        super().__init__()
        self.network, self.hidden_size = network, network.hidden_size
        self.register_buffer("epsilon", torch.tensor(epsilon), persistent=False)

    def forward(self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor) -> PolicyOutput:
        q = self.network(observations, hidden_state, episode_starts)[1]
        greedy, num_actions = q.max(-1), q.shape[-1]
        probabilities = (1 - self.epsilon) * one_hot(greedy.indices, num_actions) + self.epsilon / num_actions
        return probabilities.log(), greedy.values[..., None], hidden_state


def compute_action_values(network: Policy, observations: Tensor) -> Tensor:
    """Return Q [B, actions] for `observations` [B, C, H, W]."""
    episode_starts = observations.new_zeros(1, len(observations), dtype=torch.bool)
    return network(observations[None], network.make_initial_state(len(observations)), episode_starts)[1][0]


class DqnLearner(Learner[DqnSettings]):
    """Adds each rollout to a replay buffer, and trains the Q network inside `policy` on uniform samples from it."""

    policy: EpsilonGreedy
    update_uses_generator = True
    needs_last_value = False

    def __init__(
        self,
        settings: DqnSettings,
        streams: Mapping[str, Stream],
        policy: Policy,
        rollout: RolloutBuffer,
        accelerator: Accelerator,
    ) -> None:
        super().__init__(settings, streams, policy, rollout, accelerator)
        discount = next(iter(streams.values())).discount
        self.target = deepcopy(self.policy.network).requires_grad_(False)
        self.replay = ReplayBuffer(
            settings.replay_steps, rollout.num_envs, rollout.protocol, discount, accelerator.device
        )
        # Halves of a small batch would each read all the weights, so a second thread runs the target network instead.
        uses_second_thread = get_num_threads() == 2 and settings.batch_size < _MIN_PARALLEL_SAMPLES
        self._overlaps_target = uses_second_thread and get_distributed_context().world_size == 1
        self.descent = Descent(
            policy,
            lambda *tensors: self.compute_loss(Sample(*tensors)),
            settings.optimizer,
            accelerator,
            min_parallel_samples=_MIN_PARALLEL_SAMPLES if uses_second_thread else 0,
        )

    def begin_iteration(self, frame_count: int, generator: torch.Generator) -> None:
        decay_fraction = min(frame_count / self.rollout.protocol.skip / self.settings.epsilon_decay_steps, 1)
        self.policy.epsilon.fill_(1 + decay_fraction * (self.settings.final_epsilon - 1))

    def update_policy(
        self,
        steps: StepResult,
        rewards: Sequence[Tensor],
        minibatches: Sequence[Tensor],
        frame_count: int,
        generator: torch.Generator,
    ) -> Metrics:
        rollout, settings, protocol = self.rollout, self.settings, self.rollout.protocol
        weighted = [stream.weight * reward for stream, reward in zip(self.streams.values(), rewards, strict=True)]
        images = rollout.observations[:-1, :, -protocol.image_spec.shape[0] :]
        # The replay buffer's own count, not the run's: a buffer that was lost on resume must refill first.
        is_filled = self.replay.steps_added * protocol.skip >= settings.policy_start_frames
        ends = self.get_terminated(steps) | steps.time_limit
        self.replay.add(images, rollout.actions, torch.stack(weighted).sum(0), rollout.episode_starts[:-1], ends)

        step_count, interval = frame_count // protocol.skip, settings.steps_per_update
        update_indices = range(step_count // interval, (step_count + rollout.actions.numel()) // interval)
        metrics = {"policy/epsilon": self.policy.epsilon}
        if update_indices and is_filled and len(self.replay):
            metrics |= self.descent.run(self._sample_batches(update_indices, generator))
        return metrics

    def compute_loss(self, sample: Sample) -> tuple[Tensor, Metrics]:
        """Return the mean Huber loss between Q and its target over `sample`, and metrics."""
        get_next_values = start_task(partial(self.compute_next_values, sample.next_observations), self._overlaps_target)
        q = compute_action_values(self.policy.network, sample.observations).gather(1, sample.actions[:, None])[:, 0]
        one_step_targets = sample.rewards + sample.discounts * get_next_values()
        loss = functional.huber_loss(q, torch.lerp(one_step_targets, sample.returns, self.settings.monte_carlo_weight))
        return loss, {"q_huber": loss, "value/q_mean": q.mean()}

    @torch.no_grad()
    def compute_next_values(self, observations: Tensor) -> Tensor:
        """Return the target network's value [B] of the greedy action, which the online network picks if `double`."""
        q = compute_action_values(self.target, observations)
        selection_q = compute_action_values(self.policy.network, observations) if self.settings.double else q
        return q.gather(1, selection_q.argmax(1, keepdim=True))[:, 0]

    def end_episodes(self) -> None:
        self.replay.end_episodes()

    def get_components(self) -> Components:
        components = {"target": Component(self.target), "replay": Component(self.replay, Requirement.REPLAY)}
        for index, block in enumerate(self.replay.blocks):
            components[f"replay_{index:03d}"] = Component(block, Requirement.REPLAY, block.version)
        return super().get_components() | components

    def _sample_batches(self, update_indices: range, generator: torch.Generator) -> Iterator[Sample]:
        settings = self.settings
        for index in update_indices:
            if index * settings.steps_per_update % settings.steps_per_target_copy < settings.steps_per_update:
                self.target.load_state_dict(self.policy.network.state_dict())
            yield self.replay.sample(settings.batch_size, generator)
