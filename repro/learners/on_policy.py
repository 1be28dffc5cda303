"""PPO and A2C: estimate the advantages of a rollout, then take a gradient step on each minibatch."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from repro.components import Components
from repro.envs.step_result import StepResult
from repro.learners.learner import Learner
from repro.learners.objective import Experience, Minibatch, Objective
from repro.learners.policy import Policy, PolicyOutput
from repro.learners.returns import compute_gae
from repro.learners.rewards import Stream
from repro.learners.rollout import RolloutBuffer
from repro.learners.settings import OnPolicySettings
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Descent, Metrics


class OnPolicyLearner(Learner[OnPolicySettings]):
    """Minimizes `objective`, by default the PPO or A2C loss that `settings` select."""

    def __init__(
        self,
        settings: OnPolicySettings,
        streams: Mapping[str, Stream],
        policy: Policy,
        rollout: RolloutBuffer,
        accelerator: Accelerator,
        objective: Objective | None = None,
    ) -> None:
        super().__init__(settings, streams, policy, rollout, accelerator)
        self.objective = objective or Objective(settings, policy)
        # A recurrent core takes one small matrix product per step, however few sequences share it.
        min_rows = 16 if policy.hidden_size else 1
        self.descent = Descent(self.objective.trainable, self._compute_loss, settings.optimizer, accelerator, min_rows)
        self._compute_gae = accelerator.capture_cuda_graph(partial(compute_gae, gae_lambda=settings.gae_lambda))

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: Any
    ) -> PolicyOutput:
        return self.objective.forward_policy(observations, hidden_state, episode_starts, aux_inputs)

    def sample_minibatches(self, generator: torch.Generator) -> list[Tensor]:
        """Return flat rollout indices [sequences, steps] for each minibatch of each epoch."""
        settings, (rows,) = self.settings, super().sample_minibatches(generator)
        if not settings.shuffle:
            return list(rows.chunk(settings.minibatches)) * settings.epochs
        rows = rows if settings.shuffle == "games" else rows.T.reshape(-1, 1)
        permutations = torch.cat([torch.randperm(len(rows), generator=generator) for _ in range(settings.epochs)])
        return list(rows[permutations.to(rows.device)].chunk(settings.epochs * settings.minibatches))

    def update_policy(
        self,
        steps: StepResult,
        rewards: Sequence[Tensor],
        minibatches: Sequence[Tensor],
        frame_count: int,
        generator: torch.Generator,
    ) -> Metrics:
        """Compute the advantages of `rewards`, one [T, N] per stream, then train on `minibatches`."""
        self.compute_advantages(steps, rewards)
        mean_returns = zip(self.streams, self.rollout.returns.mean((0, 1)), strict=True)
        metrics = {f"value/{name}_target_mean": mean_return for name, mean_return in mean_returns}
        if frame_count >= self.settings.policy_start_frames:
            metrics |= self.train_on_minibatches(minibatches)
        self.objective.finish_rollout()
        return metrics

    def compute_advantages(self, steps: StepResult, rewards: Sequence[Tensor]) -> None:
        """Fill the rollout's value targets per stream, and its advantages as the weighted sum over the streams."""
        settings, rollout, device = self.settings, self.rollout, self.accelerator.device
        terminated, time_limit = self.get_terminated(steps).to(device), steps.time_limit.to(device)
        rewards, discounts, truncated = list(rewards), [], time_limit & ~terminated
        for index, stream in enumerate(self.streams.values()):
            if stream.episodic and settings.at_time_limit == "bootstrap":
                rewards[index] = rewards[index] + stream.discount * rollout.final_values[..., index] * truncated
            elif stream.episodic and settings.at_time_limit == "ignore":
                rewards[index] = torch.where(truncated, rollout.values[:-1, :, index], rewards[index])
            discounts.append(stream.discount * ~((terminated | time_limit) & stream.episodic))
        advantages = self._compute_gae(torch.stack(rewards, -1), torch.stack(discounts, -1), rollout.values)
        torch.add(advantages, rollout.values[:-1], out=rollout.returns)
        weights = advantages.new_tensor([stream.weight for stream in self.streams.values()])
        torch.sum(advantages * weights, -1, out=rollout.advantages)

    def train_on_minibatches(self, minibatches: Sequence[Tensor]) -> Metrics:
        """Take one gradient step on each tensor of flat rollout indices [sequences, steps] in `minibatches`."""
        scope, normalize = self.settings.normalize_advantages, self.objective.normalize_advantages
        advantages = self.rollout.advantages
        if scope == "rollout" and advantages.numel() > 1:
            advantages = normalize(advantages)
        if self.settings.shuffle is True:
            minibatches = [self.rollout.transitions.sort_by_env(indices[:, 0])[:, None] for indices in minibatches]
        batches = ((indices, advantages.take(indices)) for indices in minibatches)
        if scope is True and minibatches[0].numel() > 1:
            batches = ((indices, normalize(advantages)) for indices, advantages in batches)
        return self.descent.run(batches, steps_per_row=minibatches[0].shape[1])

    def compute_diagnostics(self) -> dict[str, float | None]:
        """Add each stream's explained variance, 1 - Var(target - value) / Var(target). None for constant targets."""
        if diagnostics := super().compute_diagnostics():
            targets = self.rollout.returns
            variances = torch.stack([targets - self.rollout.values[:-1], targets], -1).var((0, 1), correction=0)
            for name, (residual, total) in zip(self.streams, variances.tolist(), strict=True):
                diagnostics[f"value/{name}_explained_variance"] = 1 - residual / total if total else None
        return diagnostics

    def get_components(self) -> Components:
        return super().get_components() | self.objective.get_components()

    def _compute_loss(self, indices: Tensor, advantages: Tensor) -> tuple[Tensor, Metrics]:
        rollout, time_major = self.rollout, indices.T

        def gather(buffer: Tensor) -> Tensor:
            return buffer.flatten(0, 1).index_select(0, time_major.flatten()).unflatten(0, time_major.shape)

        actions, log_probs, values, returns = map(
            gather, (rollout.actions, rollout.log_probs, rollout.values, rollout.returns)
        )
        batch = Minibatch(
            gather(rollout.observations),
            rollout.hidden_states.flatten(0, 1)[time_major[0]],
            gather(rollout.episode_starts),
            rollout.pack_aux_inputs([gather(buffer) for buffer in rollout.aux_inputs]),
            Experience(actions, log_probs, advantages.T, values, returns),
            time_major[0],
        )
        return self.objective.compute_loss(batch)
