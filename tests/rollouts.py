"""Builders of bonuses and of synthetic transitions for their tests."""

import torch

from repro.bonuses.base import StepSignals, Transitions
from repro.config import load_train_settings
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.runs.builders import make_bonus

CPU = Accelerator(torch.device("cpu"))
SPACES = Spaces((4, 44, 48), (1, 44, 48), num_actions=5, game="maze")


def build_bonus(overrides, num_envs=3, spaces=SPACES):
    """Return the bonus that the space-separated `overrides` select, with seeded weights."""
    torch.manual_seed(0)
    settings = load_train_settings([f"num_envs={num_envs}", "learner.minibatches=1", *overrides.split()])
    return make_bonus(settings, spaces, CPU)


def make_transitions(
    observations, actions=None, ended=None, ram=None, score=None, episode=None, final_observations=None, starts=True
):
    """Return `Transitions` over `observations` [T + 1, N, ...], whose first row has `episode_starts` = `starts`.

    Omitted fields are constant, except that episode ids count the ends, and final observations are the next ones.
    """
    step_count, num_envs = len(observations) - 1, observations.shape[1]
    zeros = torch.zeros(step_count + 1, num_envs, dtype=torch.int64)
    ended = zeros[1:].bool() if ended is None else ended
    episode_starts = torch.cat([torch.as_tensor(starts).expand(1, num_envs), ended[:-1]])
    return Transitions(
        observations,
        zeros[1:] if actions is None else actions,
        ended,
        torch.ones(step_count + 1, num_envs, 8, dtype=torch.uint8) if ram is None else ram,
        zeros if score is None else score,
        torch.cat([zeros[:1], ended.cumsum(0)]) if episode is None else episode,
        StepSignals(episode_starts, zeros[1:], ended, ended),
        observations[1:][ended] if final_observations is None else final_observations,
    )


def make_random_transitions(seed, step_count=5, num_envs=3, shape=SPACES.observation_shape):
    """Return `Transitions` with uniformly random observations and actions."""
    generator = torch.Generator().manual_seed(seed)
    observations = torch.randint(256, (step_count + 1, num_envs, *shape), generator=generator, dtype=torch.uint8)
    return make_transitions(observations, torch.randint(5, (step_count, num_envs), generator=generator))


def make_full_minibatch(transitions):
    """Return one minibatch [N, T] with the flat index of every step."""
    return torch.arange(transitions.actions.numel()).view_as(transitions.actions).T.contiguous()


def get_sequences(transitions):
    """Return the observations, actions and end flags with the environment axis first."""
    return [tensor.transpose(0, 1) for tensor in (transitions.observations, transitions.actions, transitions.ended)]


def find_trained_modules(loss, bonus):
    """Return the names of the submodules of `bonus` for which `loss` has a nonzero gradient."""
    weights = {name: weight for name, weight in bonus.named_parameters() if weight.requires_grad}
    gradients = torch.autograd.grad(loss, list(weights.values()), retain_graph=True, materialize_grads=True)
    names = (name.removeprefix("phi.").partition(".")[0] for name in weights)
    return {name for name, gradient in zip(names, gradients, strict=True) if gradient.any()}
