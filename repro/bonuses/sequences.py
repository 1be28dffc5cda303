"""The base class of bonuses that model the transition from one observation to the next.

The model receives whole sequences, so that each observation is encoded once, not once as s_t and again as s_{t+1}.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.nn.descent import Descent, Metrics
from repro.nn.optimizer import OptimizerSettings

T = TypeVar("T")


def subsample_sequences(minibatches: Sequence[Tensor], fraction: float, generator: torch.Generator) -> list[Tensor]:
    """Return a random `fraction`, rounded up, of the rows of each of `minibatches` [sequences, steps]."""
    if fraction < 1 and minibatches[0].shape[1] > 1:
        # Whole sequences may come in a fixed order of environments. Single steps are already shuffled.
        minibatches = [rows[torch.randperm(len(rows), generator=generator).to(rows.device)] for rows in minibatches]
    return [rows[: math.ceil(fraction * len(rows))] for rows in minibatches]


class RolloutCache(Generic[T]):
    """Passes a result of `Bonus.novelty` to the `Bonus.learn` call on the same `Transitions`. It is not saved."""

    _entry: tuple[Transitions, T] | None = None

    def put(self, transitions: Transitions, value: T) -> None:
        """Store `value` for `transitions`, replacing any earlier entry."""
        self._entry = transitions, value

    def pop(self, transitions: Transitions) -> T | None:
        """Empty the cache, and return its value if it was stored for `transitions`, otherwise None."""
        entry, self._entry = self._entry, None
        return entry[1] if entry and entry[0] is transitions else None


class SequenceBonus(Bonus):
    """A bonus on B sequences of S steps: `states` [B, S + 1, ...], `actions` [B, S] and `ended` [B, S].

    A subclass creates its networks, calls `finish_setup`, and implements `compute_scores` and `compute_loss`.
    """

    descent: Descent
    can_learn_concurrently = True
    min_parallel_samples = 0
    """The minibatch size below which a gradient step uses one thread."""

    def finish_setup(self, optimizer: OptimizerSettings, keep_fraction: float = 1.0) -> None:
        """Move the networks to the device, and create the `optimizer` for all trainable parameters.

        `learn` trains on `keep_fraction` of the sequences of each minibatch.
        """
        self._keep_fraction = keep_fraction
        self.to(self.accelerator.device)
        self.descent = Descent(
            self, self.compute_loss, optimizer, self.accelerator, min_parallel_samples=self.min_parallel_samples
        )
        self._score_in_chunks = self.accelerator.scorer(self.compute_scores)
        self._state_cache = RolloutCache[Tensor]()

    @abstractmethod
    def compute_scores(self, states: Tensor, actions: Tensor, ended: Tensor) -> Tensor:
        """Return one value per step, [B, S]. It is called without gradients."""

    @abstractmethod
    def compute_loss(self, states: Tensor, actions: Tensor, ended: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        """Return the training loss and its metrics. `noise` [B, S, `noise_size`] is standard normal."""

    @property
    def noise_size(self) -> int:
        """The number of random values per step that `compute_loss` needs."""
        return 0

    def prepare_states(self, transitions: Transitions) -> Tensor:
        """Return the states [T + 1, N, ...] of a rollout. They must not depend on trainable parameters."""
        return transitions.observations

    def novelty(self, transitions: Transitions) -> Tensor:
        states = self.prepare_states(transitions)
        self._state_cache.put(transitions, states)
        sequences = (tensor.transpose(0, 1) for tensor in (states, transitions.actions, transitions.ended))
        return self._score_in_chunks(*sequences, steps_per_row=len(transitions.actions)).T

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        cached_states = self._state_cache.pop(transitions)
        rollout_states = self.prepare_states(transitions) if cached_states is None else cached_states

        def gather_batch(step_indices: Tensor) -> tuple[Tensor, ...]:
            state_indices = torch.cat([step_indices, step_indices[:, -1:] + transitions.actions.shape[1]], 1)
            states = rollout_states.flatten(0, 1).index_select(0, state_indices.flatten())
            noise = torch.randn(*step_indices.shape, self.noise_size, generator=generator).to(step_indices.device)
            return (
                states.unflatten(0, state_indices.shape),
                transitions.actions.take(step_indices),
                transitions.ended.take(step_indices),
                noise,
            )

        kept = subsample_sequences(minibatches, self._keep_fraction, generator)
        return self.descent.run(map(gather_batch, kept), steps_per_row=minibatches[0].shape[1])
