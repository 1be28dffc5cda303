"""Rollout collection: the loop that alternates between the policy and the environments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from repro.bonuses.base import StepSignals
from repro.distributed import get_distributed_context
from repro.envs.env import Env
from repro.envs.step_result import StepResult
from repro.learners.phase_timer import PhaseTimer
from repro.learners.policy import PolicyOutput
from repro.learners.rollout import RolloutBuffer
from repro.nn.accelerator import Accelerator
from repro.nn.categorical import gather_log_probs, sample_actions
from repro.threads import get_num_threads, map_chunks

_MIN_PARALLEL_PIXELS = 32 * 4 * 84 * 84
"""Below this many pixels in a step's observations, waking the threads costs more than they save."""


class RolloutCollector:
    """Fills `rollout` from `envs`. While one group of environments steps, the policy acts for the next group.

    `forward_policy` is `Policy.forward` with the auxiliary inputs as a fourth argument. `bootstraps_time_limit` also
    evaluates the final observation of truncated episodes, and `needs_last_value` the rollout's last observation.
    `keeps_final_observations` passes the final observation of every episode to `rollout.transitions`.
    In a distributed run, each process steps its shard of the environments and receives the whole rollout.
    """

    def __init__(
        self,
        envs: Sequence[Env],
        forward_policy: Callable[[Tensor, Tensor, Tensor, Any], PolicyOutput],
        rollout: RolloutBuffer,
        accelerator: Accelerator,
        bootstraps_time_limit: bool,
        needs_last_value: bool,
        keeps_final_observations: bool,
    ) -> None:
        self.envs, self.rollout, self._forward_policy = envs, rollout, forward_policy
        self._bootstraps_time_limit, self._needs_last_value = bootstraps_time_limit, needs_last_value
        self._keeps_final_observations = keeps_final_observations
        self._distributed = get_distributed_context()
        self._shard = self._distributed.get_shard(rollout.num_envs)
        bounds = accumulate((env.num_envs for env in envs), initial=self._shard.start)
        self._groups = [(env, slice(*pair)) for env, pair in zip(envs, pairwise(bounds), strict=True)]
        self._views = [
            [rollout.get_timestep_view(t, env_slice) for t in range(len(rollout.observations))]
            for _, env_slice in self._groups
        ]
        self._act = accelerator.capture_cuda_graph(accelerator.compile_function(self._select_actions))
        if accelerator.device.type == "cpu" and not accelerator.compile:
            self._act = torch.inference_mode()(self._select_actions)  # less overhead per operation than `no_grad`
        if get_num_threads() > 1 and envs[0].observation.numel() >= _MIN_PARALLEL_PIXELS:
            self._act = partial(_act_in_parallel, self._act)

    def reset(self, seeds: Tensor) -> None:
        """Start a new episode in every environment, from `seeds` [N]."""
        for env, env_slice in self._groups:
            env.reset(seeds[env_slice])
        self.rollout.episode_starts[-1] = True

    @torch.no_grad()
    def collect(self, generator: torch.Generator, timer: PhaseTimer, random_env_count: int = 0) -> StepResult:
        """Fill the rollout buffer, and return the rewards and end signals [T, N, ...].

        If `random_env_count` is positive, only that many environments step, with uniformly random actions.
        """
        rollout, is_random, step_count = self.rollout, random_env_count > 0, len(self.rollout.actions)
        active_mask = torch.arange(rollout.num_envs) < random_env_count
        rollout.uniform_samples.copy_(torch.rand(rollout.episode_starts.shape, generator=generator))
        rollout.hidden_states[0], rollout.episode_starts[0] = rollout.hidden_states[-1], rollout.episode_starts[-1]
        rollout.episode_starts[1:] = False
        steps, final_observations = [], []
        for t in range(step_count + 1):
            for (env, env_slice), views in zip(self._groups, self._views, strict=True):
                hidden_state, episode_starts, samples, aux_inputs, destinations = views[t]
                if t > 0:
                    steps.append(step := env.step_wait())
                    if step.any_ended:
                        episode_starts.copy_(step.ended)
                        if self._keeps_final_observations:
                            final_observations.append(env.final_observation[step.ended])
                for buffer, tensor in zip(aux_inputs, env.get_aux_inputs(), strict=True):
                    buffer.copy_(tensor)
                timer.record_phase("emulation")
                if t > 0 and self._bootstraps_time_limit and step.time_limit.any():
                    inputs = env.final_observation, hidden_state, torch.zeros_like(episode_starts), samples, *aux_inputs
                    rollout.final_values[t - 1, env_slice] = self._act(*inputs)[2]
                if is_random or (t == step_count and not self._needs_last_value):
                    actions, *outputs = [(samples * env.emulator.num_actions).long()]
                else:
                    actions, *outputs = self._act(env.observation, hidden_state, episode_starts, samples, *aux_inputs)
                # These copies are queued while a GPU still runs the policy.
                sources = [env.observation, *env.get_state_info(), actions, *outputs]
                for destination, source in zip(destinations, sources, strict=False):
                    if destination is not None:
                        destination.copy_(source)
                actions = actions.cpu()
                timer.record_phase("acting")
                # The last observation only supplies a value. The next rollout acts on it, with updated weights.
                if t < step_count:
                    env.step_async(actions, active_mask[env_slice] if is_random else None)
                    timer.record_phase("emulation")
        result = self._gather_shards(StepResult.stack(steps, self._shard.stop - self._shard.start))
        rollout.transitions = replace(
            rollout.transitions,
            signals=StepSignals(rollout.episode_starts[:-1], result.reward, result.game_over, result.life_lost),
            collected_final_observations=self._gather_final_observations(final_observations, result),
        )
        return result

    def _select_actions(
        self, observation: Tensor, hidden_state: Tensor, episode_starts: Tensor, samples: Tensor, *aux_inputs: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the action, its log-probability, the values and the next hidden state of B environments."""
        packed = self.rollout.pack_aux_inputs([tensor[None] for tensor in aux_inputs])
        log_probs, values, next_state = self._forward_policy(
            observation[None], hidden_state, episode_starts[None], packed
        )
        actions = sample_actions(log_probs[0], samples)
        return actions, gather_log_probs(log_probs[0], actions), values[0], next_state

    def _gather_shards(self, steps: StepResult) -> StepResult:
        if self._distributed.world_size == 1:
            return steps
        gather = partial(self._distributed.all_gather, row_count=self.rollout.num_envs, axis=1)
        for buffer in self.rollout.get_collected_buffers():
            buffer.copy_(gather(buffer[:, self._shard]))
        return StepResult(*map(gather, steps.get_tensors()))

    def _gather_final_observations(self, local_batches: Sequence[Tensor], steps: StepResult) -> Tensor | None:
        """Merge every process's `local_batches` [B, C, H, W] in the order of `steps.ended.nonzero()`."""
        if not self._keeps_final_observations:
            return None
        env_indices, observations = steps.ended.nonzero()[:, 1], self.rollout.observations
        merged = observations.new_zeros(len(env_indices), *observations.shape[2:])
        if local_batches:
            merged[(env_indices >= self._shard.start) & (env_indices < self._shard.stop)] = torch.cat([*local_batches])
        if len(merged):
            self._distributed.all_reduce_sum([merged])
        return merged

    def state_dict(self) -> dict[str, Tensor]:
        """Return the episodes in progress as tensors [N, ...], however the environments are grouped."""
        rollout, states = self.rollout, [env.state_dict() for env in self.envs]
        local = {name: torch.cat([state[name] for state in states]) for name in states[0]}
        state = {name: self._distributed.all_gather(tensor, rollout.num_envs) for name, tensor in local.items()}
        return state | {"memory": rollout.hidden_states[-1].clone(), "starts": rollout.episode_starts[-1].clone()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restore the episodes in progress from the result of `state_dict`."""
        for env, env_slice in self._groups:
            env.load_state_dict({name: tensor[env_slice] for name, tensor in state.items()})
        self.rollout.hidden_states[-1], self.rollout.episode_starts[-1] = state["memory"], state["starts"]


def _act_in_parallel(act: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
    """Return `act(*inputs)`, with the environments divided among the compute threads."""
    return tuple(map(torch.cat, zip(*map_chunks(act, inputs, len(inputs[0])), strict=True)))
