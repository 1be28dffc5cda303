"""The interface of an exploration bonus: compute intrinsic rewards for a rollout, and train on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from repro.envs.spaces import Spaces
from repro.errors import ReproError
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Descent, Metrics


class StepSignals(NamedTuple):
    """Tensors [T, N] on any device. `Transitions` converts one only when a bonus reads it."""

    episode_starts: Tensor
    reward: Tensor
    game_over: Tensor
    life_lost: Tensor


@dataclass(frozen=True)
class Transitions:
    """T steps of N environments. Where `ended` is set, the next observation is the first of a new episode.

    `ram`, `score` and `episode` describe each observation and are on the CPU. The others are on the policy's device.
    """

    observations: Tensor  # uint8 [T + 1, N, C, H, W]
    actions: Tensor  # int64 [T, N]
    ended: Tensor  # bool [T, N]
    ram: Tensor  # uint8 [T + 1, N, bytes]
    score: Tensor  # int64 [T + 1, N], or float64 from Gymnasium: the episode's raw return so far
    episode: Tensor  # int64 [T + 1, N]: an identifier that differs between episodes
    signals: StepSignals
    collected_final_observations: Tensor | None = None

    @property
    def num_envs(self) -> int:
        return self.actions.shape[1]

    @cached_property
    def episode_starts(self) -> Tensor:
        """bool [T, N]: s_t is the first observation of an episode, also after a resume that restarts the episodes."""
        return self.signals.episode_starts.to(self.actions.device)

    @cached_property
    def extrinsic_reward(self) -> Tensor:
        """float32 [T, N]: the environment's reward, before the learner clips or scales it."""
        return self.signals.reward.to(self.actions.device, torch.float32)

    @cached_property
    def terminated(self) -> Tensor:
        """bool [T, N]: the episode ended in a terminal state."""
        return self.ended & self.signals.game_over.to(self.actions.device)

    @cached_property
    def truncated(self) -> Tensor:
        """bool [T, N]: the episode ended at its time limit, in a state that is not terminal."""
        return self.ended & ~self.terminated

    @cached_property
    def life_lost(self) -> Tensor:
        """bool [T, N]: the player lost a life, which need not end the episode."""
        return self.signals.life_lost.to(self.actions.device)

    @property
    def final_observations(self) -> Tensor:
        """uint8 [E, C, H, W]: the last observation of each episode that ended, in the order of `ended.nonzero()`."""
        if self.collected_final_observations is None:
            raise ReproError("Final observations are collected only for a bonus with `uses_final_observations = True`.")
        return self.collected_final_observations

    @cached_property
    def next_observations(self) -> Tensor:
        """uint8 [T, N, C, H, W]: a copy of `observations[1:]` with the final observation where `ended` is set."""
        return self.observations[1:].index_put((self.ended,), self.final_observations)

    @property
    def before(self) -> Tensor:
        """s_t as [T * N, C, H, W]. Minibatches index this axis."""
        return self.observations[:-1].flatten(0, 1)

    @property
    def after(self) -> Tensor:
        """s_{t+1} as [T * N, C, H, W]."""
        return self.observations[1:].flatten(0, 1)

    def sort_by_env(self, indices: Tensor) -> Tensor:
        """Return the flat `indices` [B] ordered by environment, then by time, in which order deduplication is fastest.

        On a GPU the order does not matter, and they are returned unchanged.
        """
        step_count, num_envs = self.actions.shape
        return indices[(indices % num_envs * step_count + indices // num_envs).argsort()] if indices.is_cpu else indices

    def select_envs(self, env_slice: slice) -> "Transitions":
        """Return the transitions of the environments in `env_slice`."""
        tensors = self.observations, self.actions, self.ended, self.ram, self.score, self.episode
        observations, actions, ended, ram, score, episode = (tensor[:, env_slice] for tensor in tensors)
        signals = StepSignals(*(tensor[:, env_slice] for tensor in self.signals))
        if (final_observations := self.collected_final_observations) is not None:
            is_selected = torch.zeros_like(self.ended)
            is_selected[:, env_slice] = True
            final_observations = final_observations[is_selected[self.ended]]
        return Transitions(observations, actions, ended, ram, score, episode, signals, final_observations)


def validate_bonus_shape(bonus: Tensor, transitions: Transitions) -> Tensor:
    """Return `bonus` as float32 on the rollout's device. Raise unless its shape is [T, N], since others broadcast."""
    if getattr(bonus, "shape", None) != (expected := transitions.actions.shape):
        actual = list(getattr(bonus, "shape", ())) or type(bonus).__name__
        raise ReproError(f"A bonus must be a tensor of [steps, envs] = {list(expected)}, and this one is {actual}.")
    return torch.as_tensor(bonus).detach().to(transitions.actions.device, torch.float32)


class Bonus(nn.Module, ABC):
    """An intrinsic reward for environments with the given `spaces`, computed on `accelerator.device`.

    A checkpoint saves its parameters, its buffers and its optimizers. A bonus may have others as submodules.
    The trainer calls `novelty`, `rewards` and `learn` once on each rollout, in that order.
    """

    descent: Descent | None = None
    can_learn_concurrently = False
    """Whether `learn` modifies only this bonus, so that it can run on another thread while the policy is updated."""
    uses_final_observations = False
    """Whether it reads `final_observations` or `next_observations`, or calls `map_images`."""

    def __init__(self, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__()
        self.spaces, self.accelerator = spaces, accelerator

    def warm_up(self, transitions: Transitions) -> None:
        """Update statistics from `transitions` of a random policy, before training starts.

        By default, each bonus among the submodules is warmed up.
        """
        for _, bonus in _find_nested_bonuses(self):
            bonus.warm_up(transitions)

    @abstractmethod
    def novelty(self, transitions: Transitions) -> Tensor:
        """Return the unscaled intrinsic reward [T, N]. A count-based bonus updates its counts here."""

    def rewards(self, transitions: Transitions, novelty: Tensor) -> Tensor:
        """Return the intrinsic reward [T, N] for the learner, from `novelty` [T, N]. Running statistics update here."""
        return novelty

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        """Train on the learner's `minibatches`, and return metrics. Random numbers come from the CPU `generator`.

        Each minibatch is [sequences, consecutive steps] of indices into `transitions.before` and `after`.
        By default, each bonus among the submodules is trained, and its attribute name is appended to its metrics.
        """
        return {
            f"{metric_name}_{name}": value
            for name, bonus in _find_nested_bonuses(self)
            for metric_name, value in bonus.learn(transitions, minibatches, generator).items()
        }

    def attention(self, observations: Tensor) -> Tensor:
        """Return an attention map [B, H, W] of `observations` [B, C, H, W]. If overridden, clips and videos show it."""
        raise NotImplementedError

    def newest(self, observations: Tensor) -> Tensor:
        """Return the newest image [..., channels, H, W] of each frame stack in `observations`."""
        return observations[..., -self.spaces.picture_shape[0] :, :, :]

    def map_images(self, function: Callable[[Tensor], Tensor], transitions: Transitions) -> tuple[Tensor, Tensor]:
        """Return `function` of the newest image of s_t and of s_{t+1}, each [T, N, ...], evaluating each image once.

        `function` maps uint8 [B, channels, H, W] to [B, ...]. Where `ended` is set, s_{t+1} is the final observation.
        """
        num_envs, final_images = transitions.num_envs, self.newest(transitions.final_observations)
        # Deduplication is fastest in environment-major order.
        images = self.newest(transitions.observations).transpose(0, 1).flatten(0, 1)
        values = function(images).unflatten(0, (num_envs, -1)).transpose(0, 1)
        if not (final_count := len(final_images)):
            return values[:-1], values[1:]
        # Every batch is padded to N rows, because each new shape would be compiled and captured again.
        indices = torch.arange(final_count + -final_count % num_envs, device=images.device).clamp(max=final_count - 1)
        final_values = torch.cat([function(final_images[batch]) for batch in indices.split(num_envs)])
        return values[:-1], values[1:].index_put((transitions.ended.to(values.device),), final_values[:final_count])


def needs_final_observations(bonus: Bonus | None) -> bool:
    """Return whether `bonus`, or any bonus among its submodules, sets `uses_final_observations`."""
    modules = () if bonus is None else bonus.modules()
    return any(isinstance(module, Bonus) and module.uses_final_observations for module in modules)


def _find_nested_bonuses(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, Bonus]]:
    """Yield the name and value of each outermost bonus among the submodules of `module`."""
    for name, child in module.named_children():
        if isinstance(child, Bonus):
            yield prefix + name, child
        else:
            yield from _find_nested_bonuses(child, f"{prefix}{name}_")
