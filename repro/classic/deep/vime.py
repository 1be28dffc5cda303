"""VIME: Houthooft et al. 2016, "Variational information maximizing exploration", arXiv:1605.09674.

A factorized Gaussian posterior q over the weights of a dynamics network, with sigma = softplus(rho), is fitted by
maximizing the ELBO. The intrinsic reward is the KL divergence by which one Newton step on a transition's log-likelihood
would change q:

    KL = 0.5 sum(gradient^2 / h),    h_mu = 1 / sigma^2,    h_rho = 2 sigmoid(rho)^2 / sigma^2

It is divided by the mean of the last ten rollouts' medians, which cancels the step size.

Departures: the official code takes 500 small gradient steps per rollout, and this takes 20 large ones. The network
predicts the state difference, and the transitions of a rollout share their weight samples.
"""

from collections import deque
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from repro.arrays import Float64Array
from repro.bonuses.base import Bonus, Transitions
from repro.classic.deep.builders import make_adam_settings
from repro.classic.deep.networks import normalize_observations
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Descent, Metrics

HIDDEN_SIZE, PRIOR_SIGMA, WEIGHT_SAMPLE_COUNT, REPLAY_STEPS, MEDIAN_WINDOW = 32, 0.5, 10, 100_000, 10
UPDATES_PER_ROLLOUT, BATCH_SIZE, LEARNING_RATE, NOISE_SIGMA = 20, 250, 1e-2, 0.5


def compute_information_gain(mu_gradient: Tensor, rho_gradient: Tensor, rho: Tensor) -> Tensor:
    """Return the KL [B] for the per-transition gradients [B, parameter count] of the posterior's mu and `rho`."""
    variance = functional.softplus(rho).square()
    return 0.5 * (mu_gradient.square() @ variance + rho_gradient.square() @ (variance / 2 / rho.sigmoid().square()))


class VimeBonus(Bonus):
    """The VIME bonus for actions with the given `forces`. A transition is one row: state, force, state difference."""

    descent: Descent

    def __init__(self, spaces: Spaces, accelerator: Accelerator, forces: Float64Array) -> None:
        super().__init__(spaces, accelerator)
        self._state_size, self._forces = spaces.observation_shape[-1], torch.tensor(forces).float()
        self._parameter_sizes = [
            (self._state_size + 1) * HIDDEN_SIZE,
            HIDDEN_SIZE,
            HIDDEN_SIZE * self._state_size,
            self._state_size,
        ]
        self.mu = nn.Parameter(PRIOR_SIGMA * torch.randn(sum(self._parameter_sizes)))
        self.rho = nn.Parameter(torch.full_like(self.mu, PRIOR_SIGMA).expm1().log())
        self._weight_noise = torch.randn(WEIGHT_SAMPLE_COUNT, len(self.mu))
        self._replay = torch.zeros(0, 2 * self._state_size + 1)
        self._medians: deque[float] = deque(maxlen=MEDIAN_WINDOW)
        self.descent = Descent(self, self._compute_negative_elbo, make_adam_settings(LEARNING_RATE), accelerator)

    def novelty(self, transitions: Transitions) -> Tensor:
        raw_bonuses = torch.cat([self.compute_raw_bonus(rows) for rows in self._make_rows(transitions).split(500)])
        return raw_bonuses.view_as(transitions.actions) * ~transitions.ended

    def compute_raw_bonus(self, rows: Tensor) -> Tensor:
        """Return the unnormalized intrinsic reward [B] of the transitions `rows`."""
        mu, rho = self.mu.detach(), self.rho.detach()
        compute_per_sample_gradients = torch.vmap(torch.func.grad(self.compute_expected_nll, (0, 1)), (None, None, 0))
        mu_gradient, rho_gradient = compute_per_sample_gradients(mu, rho, rows[:, None])
        return compute_information_gain(mu_gradient, rho_gradient, rho)

    def rewards(self, transitions: Transitions, novelty: Tensor) -> Tensor:
        self._medians.append(float(novelty.median()))
        return novelty * len(self._medians) / sum(self._medians)

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        self._replay = torch.cat([self._replay, self._make_rows(transitions)[~transitions.ended.flatten()]])[
            -REPLAY_STEPS:
        ]

        def sample_batch() -> tuple[Tensor]:
            self._weight_noise.normal_(generator=generator)
            return (self._replay[torch.randint(len(self._replay), (BATCH_SIZE,), generator=generator)],)

        return self.descent.run(sample_batch() for _ in range(UPDATES_PER_ROLLOUT))

    def compute_squared_errors(self, weights: Tensor, rows: Tensor) -> Tensor:
        """Return the squared prediction errors [samples, B] of `rows` for `weights` [samples, parameter count]."""
        inputs, state_deltas = rows.tensor_split([-self._state_size], 1)
        first_weight, first_bias, second_weight, second_bias = weights.split(self._parameter_sizes, 1)
        hidden = (inputs @ first_weight.unflatten(1, (-1, HIDDEN_SIZE)) + first_bias[:, None]).relu()
        predictions = hidden @ second_weight.unflatten(1, (HIDDEN_SIZE, -1)) + second_bias[:, None]
        return (predictions - state_deltas).square().sum(-1)

    def compute_expected_nll(self, mu: Tensor, rho: Tensor, rows: Tensor) -> Tensor:
        """Return the mean of -ln p(s' | s, a, weights) over `rows` and the weight samples from q, up to a constant."""
        return self.compute_squared_errors(mu + functional.softplus(rho) * self._weight_noise, rows).mean() / (
            2 * NOISE_SIGMA**2
        )

    def _compute_negative_elbo(self, rows: Tensor) -> tuple[Tensor, Metrics]:
        complexity = kl_divergence(Normal(self.mu, functional.softplus(self.rho)), Normal(0, PRIOR_SIGMA)).sum()
        loss = self.compute_expected_nll(self.mu, self.rho, rows) + complexity / len(self._replay)
        return loss, {"negative_elbo": loss}

    def _make_rows(self, transitions: Transitions) -> Tensor:
        states, forces = normalize_observations(transitions.before), self._forces[transitions.actions.flatten(), None]
        return torch.cat([states, forces, normalize_observations(transitions.after) - states], 1)


class SquaredErrorBonus(VimeBonus):
    """The paper's baseline: the squared prediction error of the same model at its posterior mean."""

    def compute_raw_bonus(self, rows: Tensor) -> Tensor:
        return self.compute_squared_errors(self.mu.detach()[None], rows)[0]
