"""The evaluation loop, which rolls out a policy for whole episodes from reset."""

import math
from dataclasses import replace
from time import perf_counter

import torch
from torch import Tensor

from repro.envs.env import Env
from repro.envs.ram_maps import RamMap
from repro.envs.replay import Episode
from repro.envs.rng import spawn_seeds
from repro.envs.step_result import StepResult
from repro.evaluation.agent import Agent
from repro.runs.display import format_count, open_progress_bar
from repro.runs.episode_statistics import EpisodeStatistics

DEFAULT_EPISODE_COUNT = 100
_STEPS_PER_STATISTICS_UPDATE = 32
_STEP_TIME_SMOOTHING = 0.1
"""The weight of the latest interval in the mean time per step, which falls as environments finish their quota."""


class TruncatedScores:
    """Collects in `scores` what each episode had scored after `max_steps`, in the order in which the episodes end."""

    def __init__(self, num_envs: int, max_steps: int) -> None:
        self.scores: list[float] = []
        self._max_steps, self._current_scores = max_steps, torch.zeros(num_envs, dtype=torch.int64)

    def update(self, step: StepResult, episode_steps: Tensor) -> None:
        """Add `step`, before which each episode had taken `episode_steps` [N]."""
        self._current_scores = torch.where(episode_steps < self._max_steps, step.score, self._current_scores)
        self.scores += self._current_scores[step.ended].tolist()


def run_episodes(
    agent: Agent,
    env: Env,
    episode_count: int,
    seed: int,
    statistics: EpisodeStatistics,
    truncated_scores: TruncatedScores | None = None,
) -> list[Episode]:
    """Roll out `agent` for `episode_count` episodes in `env`, record them in `statistics`, and return them.

    Each environment has a fixed quota, because keeping the first episodes to finish would favour short ones.
    """
    quotas = (episode_count + torch.arange(env.num_envs)) // env.num_envs
    # These random streams differ from those of the training run, even for an equal seed.
    env.reset(spawn_seeds(seed, 2 + env.num_envs)[2:])
    episode_starts = torch.ones(env.num_envs, dtype=torch.bool)
    episodes: list[Episode] = []
    episode_steps = torch.zeros_like(quotas)
    start_time, seconds_per_step = perf_counter(), math.inf
    with open_progress_bar("Evaluating", is_upper_bound=True) as update_progress:
        while quotas.any():
            interval_start_time = perf_counter()
            steps: list[StepResult] = []
            actions = []
            while quotas.any() and len(steps) < _STEPS_PER_STATISTICS_UPDATE:
                actions.append(torch.from_numpy(agent.act(env.observation, episode_starts, quotas > 0)))
                steps.append(_step_envs(env, actions[-1], quotas > 0, statistics.ram_map))
                if truncated_scores:
                    truncated_scores.update(steps[-1], episode_steps)
                episode_starts = steps[-1].ended
                quotas -= episode_starts.long()
                episode_steps = (episode_steps + 1) * ~episode_starts
            episodes += statistics.update(StepResult.stack(steps, env.num_envs), torch.stack(actions))
            now = perf_counter()
            latest = (now - interval_start_time) / len(steps)
            # An interval that compiles kernels must not inflate the estimate for long, hence the minimum.
            seconds_per_step = min(
                2 * latest, (1 - _STEP_TIME_SMOOTHING) * seconds_per_step + _STEP_TIME_SMOOTHING * latest
            )
            max_steps = compute_max_steps(env, episode_steps, statistics.ram_map)
            seconds_left = seconds_per_step * count_remaining_steps(quotas, episode_steps, max_steps)
            status = f"{len(episodes)} of {episode_count} episodes"
            if quotas.any():
                status += f", at frame {format_count(int(episode_steps[quotas > 0].max()) * env.protocol.skip)}"
            update_progress((now - start_time) / (now - start_time + seconds_left), status)
    return episodes


def _step_envs(env: Env, actions: Tensor, active_mask: Tensor, ram_map: RamMap | None) -> StepResult:
    """Step `env`, and also end the episodes whose in-game clock has expired, because their score is final."""
    env.step_async(actions, active_mask)
    step = env.step_wait(autoreset=False)
    if ram_map:
        step = replace(step, time_limit=step.time_limit | torch.from_numpy(ram_map.is_clock_expired(step.ram.numpy())))
    if step.any_ended:
        env.reset(env_mask=step.ended)
    return step


def compute_max_steps(env: Env, episode_steps: Tensor, ram_map: RamMap | None) -> Tensor:
    """Return the length [N] at which the time limit or the in-game clock ends episodes now at `episode_steps` [N]."""
    skip = env.protocol.skip
    max_steps = torch.full_like(episode_steps, math.ceil(env.protocol.max_frames / skip))
    if not ram_map or not ram_map.read_clock_frames:
        return max_steps
    clock_frames = torch.from_numpy(ram_map.read_clock_frames(env.get_state_info()[0].numpy()))
    return max_steps.minimum(episode_steps + clock_frames // skip)


def count_remaining_steps(quotas: Tensor, episode_steps: Tensor, max_steps: Tensor) -> int:
    """Return the vector steps that remain if every unfinished episode lasts its environment's `max_steps` [N].

    `quotas` [N] count each environment's unfinished episodes, the first of which has taken `episode_steps` [N]. The
    finished episodes give no estimate: episodes run in parallel, so the short ones finish first.
    """
    return int((quotas * max_steps - episode_steps).clamp(min=0).max())
