"""Preallocated storage for T steps of N environments."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from repro.bonuses.base import StepSignals, Transitions
from repro.distributed import get_distributed_context
from repro.envs.env import Env
from repro.learners.policy import Policy


class TimestepView(NamedTuple):
    """Views of some environments at one step. They are created once, because indexing costs as much as copying."""

    hidden_state: Tensor
    episode_starts: Tensor
    uniform_samples: Tensor
    aux_inputs: list[Tensor]
    destinations: list[Tensor | None]
    """For the observation, state info, action, log-probability, values and next hidden state; None past the end."""


class RolloutBuffer:
    """Time-major buffers on the policy's device, allocated once because CUDA graphs hold their addresses.

    `envs` are this process's environment groups, and the buffers cover those of all processes. Buffers that describe
    a state have `step_count` + 1 rows, and those that describe a transition have `step_count`.
    """

    def __init__(self, envs: Sequence[Env], policy: Policy, step_count: int, stream_count: int) -> None:
        self.num_envs = get_distributed_context().world_size * sum(env.num_envs for env in envs)
        env, initial_state = envs[0], policy.make_initial_state(self.num_envs)
        states, transitions, zeros = (
            (step_count + 1, self.num_envs),
            (step_count, self.num_envs),
            initial_state.new_zeros,
        )
        self.protocol = env.protocol
        self.observations = zeros(*states, *env.observation.shape[1:], dtype=torch.uint8)
        aux_inputs = env.get_aux_inputs()
        self._aux_input_type: Callable[..., Any] = type(aux_inputs)
        self.aux_inputs = [zeros(*states, *tensor.shape[1:], dtype=tensor.dtype) for tensor in aux_inputs]
        self.hidden_states = zeros(*states, policy.hidden_size)
        """The recurrent state before each observation."""
        self.episode_starts = zeros(states, dtype=torch.bool)
        self.uniform_samples = zeros(states)
        """The random numbers from which actions are sampled."""
        self.values = zeros(*states, stream_count)
        self.actions = zeros(transitions, dtype=torch.int64)
        self.log_probs, self.advantages = zeros(transitions), zeros(transitions)
        self.returns, self.final_values = zeros(*transitions, stream_count), zeros(*transitions, stream_count)
        """The value targets, and the value of a truncated episode's final observation if that is bootstrapped."""
        self.state_info = [torch.zeros(*states, *info.shape[1:], dtype=info.dtype) for info in env.get_state_info()]
        ram, score, episode = self.state_info
        signals = StepSignals(*torch.zeros(len(StepSignals._fields), *transitions, dtype=torch.bool))
        self.transitions = Transitions(
            self.observations, self.actions, self.episode_starts[1:], ram, score, episode, signals
        )
        """The bonus's view of the buffers. The collector replaces it after each rollout."""

    def pack_aux_inputs(self, tensors: Iterable[Tensor]) -> Any:
        """Return `tensors`, one for each buffer in `aux_inputs`, as the curriculum's `NamedTuple`."""
        return self._aux_input_type(*tensors)

    def get_timestep_view(self, t: int, env_slice: slice) -> TimestepView:
        """Return the views of step `t` for the environments in `env_slice`."""

        def get_row(buffer: Tensor, t: int = t) -> Tensor | None:
            return buffer[t, env_slice] if t < len(buffer) else None

        destinations = [*map(get_row, [self.observations, *self.state_info, self.actions, self.log_probs, self.values])]
        return TimestepView(
            self.hidden_states[t, env_slice],
            self.episode_starts[t, env_slice],
            self.uniform_samples[t, env_slice],
            [buffer[t, env_slice] for buffer in self.aux_inputs],
            [*destinations, get_row(self.hidden_states, t + 1)],
        )

    def get_collected_buffers(self) -> list[Tensor]:
        """Return the buffers that collection fills. Axis 1 of each indexes the environments."""
        policy_outputs = [self.hidden_states, self.values, self.final_values, self.actions, self.log_probs]
        return [self.observations, self.episode_starts, *self.state_info, *self.aux_inputs, *policy_outputs]
