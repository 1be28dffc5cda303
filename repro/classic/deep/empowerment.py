"""Variational empowerment: Mohamed and Rezende 2015, arXiv:1509.08731.

Empowerment E(s) is the channel capacity from an open-loop sequence a of K actions to the resulting state s'. A decoder
q(a | s, s') is fitted by maximum likelihood to sequences from a source distribution h(a | s). The source and a scalar
psi(s) minimize

    (ln q(a | s, s') - ln h(a | s) - psi(s))^2,

which is the paper's loss at beta = 1, and psi estimates E. An episode is one sequence, and its observation contains
only s and the previous actions, so an ordinary policy is the autoregressive source and its first value output is psi.

Departures: the networks are MLPs over a cell's row and column instead of CNNs, they are trained with Adam, and the
early behaviour policy is mixed with uniform actions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.arrays import Float64Array, Int64Array
from repro.classic.deep.networks import ActorCritic, Mlp, normalize_observations
from repro.classic.deep.task_emulator import Task, make_observations
from repro.classic.deep.tasks import TabularTask
from repro.envs.step_result import StepResult
from repro.learners.learner import Learner
from repro.learners.settings import OnPolicySettings
from repro.nn.categorical import gather_log_probs
from repro.nn.descent import Descent, Metrics


def compute_exact_empowerment(base_task: TabularTask, horizon: int) -> Float64Array:
    """Return E [S] of the deterministic `base_task`: the log of the number of states reachable in `horizon` steps."""
    reachable = np.eye(len(base_task.successors), dtype=bool)
    for _ in range(horizon):
        reachable[:] = reachable[base_task.successors].any(1)
    return np.log(reachable.sum(1))


def ascend_greedily(base_task: TabularTask, values: Float64Array) -> Int64Array:
    """Return the final state [S] of greedy ascent on `values` [S] from each state."""
    states = np.arange(len(values))
    best_successors = base_task.successors[states, values[base_task.successors].argmax(1)]
    for _ in range(len(values)):
        states = best_successors[states]
    return states


class ActionSequenceTask(Task):
    """A task whose episode is one open-loop sequence of `horizon` actions in `base_task`.

    A state is the current base state, the initial base state and the actions taken, padded with -1.
    """

    def __init__(self, base_task: TabularTask, horizon: int) -> None:
        self.base_task, self.horizon, self.num_actions = base_task, horizon, base_task.num_actions

    def make_start_states(self, states: Float64Array) -> Float64Array:
        """Return the states [N, 2 + horizon] that begin a sequence in the base `states` [N, 1]."""
        return np.hstack([states, states, np.full((len(states), self.horizon), -1)])

    def get_initial_states(self, uniform_samples: Float64Array) -> Float64Array:
        return self.make_start_states(self.base_task.get_initial_states(uniform_samples))

    def step(self, states: Float64Array, actions: Int64Array) -> tuple[Float64Array, Int64Array]:
        next_states = states.copy()
        next_states[:, :1] = self.base_task.step(states, actions)[0]
        next_states[range(len(states)), (states < 0).argmax(1)] = actions
        return next_states, np.zeros_like(actions)

    def encode_states(self, states: Float64Array) -> NDArray[np.uint8]:
        one_hot_actions = (states[:, 2:, None] == np.arange(self.num_actions)).reshape(len(states), -1)
        return np.hstack([self.base_task.encode_states(states[:, 1:]), np.uint8(255) * one_hot_actions])


class EmpowermentNetwork(ActorCritic):
    """The source distribution (`actor`), psi (`critic`) and the `decoder`."""

    def __init__(self, task: ActionSequenceTask, hidden_sizes: Sequence[int]) -> None:
        super().__init__(
            Mlp([task.observation_size, *hidden_sizes, task.num_actions]),
            Mlp([task.observation_size, hidden_sizes[0], 1]),
        )
        self.base_task = task.base_task
        self.decoder = Mlp([task.observation_size + task.base_task.observation_size, *hidden_sizes, task.num_actions])


class EmpowermentLearner(Learner[OnPolicySettings]):
    """Trains on one action sequence per environment and rollout. Reads the settings `minibatches` and `optimizer`."""

    policy: EmpowermentNetwork
    uniform_weight = 0.0
    """Weight of the uniform distribution in the behaviour policy, so that the decoder sees every reachable state."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.descent = Descent(self.policy, self.compute_loss, self.settings.optimizer, self.accelerator)

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        log_probs, values, hidden_state = self.policy(observations, hidden_state, episode_starts)
        uniform = torch.full_like(log_probs, 1 / log_probs.shape[-1])
        return log_probs.exp().lerp(uniform, self.uniform_weight).log(), values, hidden_state

    def update_policy(
        self,
        steps: StepResult,
        rewards: Sequence[Tensor],
        minibatches: Sequence[Tensor],
        frame_count: int,
        generator: torch.Generator,
    ) -> Metrics:
        final_observations = make_observations(self.policy.base_task, steps.ram[-1].numpy().view(np.float64))
        observations = normalize_observations(self.rollout.observations[:-1]).transpose(0, 1)
        batch = observations, self.rollout.actions.T, normalize_observations(final_observations)
        return self.descent.run(zip(*(tensor.chunk(self.settings.minibatches) for tensor in batch), strict=True))

    def compute_loss(self, observations: Tensor, actions: Tensor, final_observations: Tensor) -> tuple[Tensor, Metrics]:
        """Return the sum of the decoder and source losses for B sequences.

        `observations` is [B, K, size], `actions` is [B, K] and `final_observations` is [B, base task's size].
        """
        decoder_inputs = torch.cat(
            [observations, final_observations[:, None].expand(-1, observations.shape[1], -1)], -1
        )
        log_h, log_q = (
            gather_log_probs(logits.log_softmax(-1), actions).sum(1)
            for logits in (self.policy.actor(observations), self.policy.decoder(decoder_inputs))
        )
        residuals = log_q.detach() - log_h - self.policy.critic(observations[:, 0])[:, 0]
        losses = {"decoder_nats": -log_q.mean(), "source_mse": residuals.square().mean()}
        return losses["decoder_nats"] + losses["source_mse"], losses
