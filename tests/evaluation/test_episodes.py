"""The evaluation loop and its episode statistics."""

import re

import numpy as np
import pytest
import torch
from support import make_scripted_env

from repro.emulators.backends import make_emulator
from repro.envs.env import Env
from repro.envs.protocol import load_protocol
from repro.envs.ram_maps import RAM_MAPS
from repro.envs.replay import replay_episode
from repro.envs.step_result import StepResult
from repro.evaluation.episodes import TruncatedScores, compute_max_steps, count_remaining_steps, run_episodes
from repro.runs import display
from repro.runs.episode_statistics import EpisodeStatistics


class RandomAgent:
    def __init__(self, num_actions):
        self._num_actions, self._generator = num_actions, np.random.default_rng(0)

    def act(self, observations, starts, active_mask):
        return self._generator.integers(self._num_actions, size=len(observations))


def test_per_env_quota_prevents_a_bias_towards_short_episodes():
    episodes = run_episodes(RandomAgent(5), make_scripted_env([8, 400, 8]), 7, 0, EpisodeStatistics("scripted", 3))
    assert sorted(episode.score for episode in episodes) == [8] * 5 + [400] * 2


def test_truncated_scores_are_those_at_the_shorter_limit():
    truncated_scores, statistics = TruncatedScores(2, max_steps=10), EpisodeStatistics("scripted", 2)
    episodes = run_episodes(RandomAgent(5), make_scripted_env([400, 8]), 4, 0, statistics, truncated_scores)
    assert [episode.score for episode in episodes] == [8, 8, 400, 400]
    assert truncated_scores.scores == [8, 8, 40, 40]


@pytest.mark.slow
def test_pitfall_episode_ends_when_the_clock_expires():
    protocol, agent = load_protocol("robustify", skip=60, max_noops=0), RandomAgent(1)
    with make_emulator("pitfall", 1, protocol.image_spec, threads=1) as emulator:
        (episode,) = run_episodes(agent, Env(emulator, protocol), 1, 0, EpisodeStatistics("pitfall", 1))
    assert len(episode.actions) * protocol.skip == pytest.approx(72_000, abs=200)


@pytest.mark.parametrize(("max_frames", "expected_steps"), [(400_000, 18_000), (40_000, 10_000)])
def test_time_left_in_pitfall_is_bounded_by_its_clock(max_frames, expected_steps):
    protocol = load_protocol("standard", max_frames=max_frames)
    with make_emulator("pitfall", 1, protocol.image_spec, threads=1) as emulator:
        env = Env(emulator, protocol)
        env.reset()
        for _ in range(200):
            env.step(torch.tensor([1]))
        assert compute_max_steps(env, torch.tensor([200]), RAM_MAPS["pitfall"]) == pytest.approx(expected_steps, abs=20)


def test_time_left_is_bounded_by_the_time_limit_of_the_unfinished_episodes(monkeypatch, capsys):
    assert count_remaining_steps(torch.tensor([0, 1, 2]), torch.tensor([500, 10, 95]), torch.tensor(100)) == 105
    monkeypatch.setattr(display, "LOG_INTERVAL_SECONDS", -1)
    run_episodes(RandomAgent(5), make_scripted_env([8, 400]), 2, 0, EpisodeStatistics("scripted", 2))
    first, *_, last = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"Evaluating \d+%  1 of 2 episodes, at frame 128  up to .+ left", first)
    assert last == "Evaluating 100%  2 of 2 episodes"


def test_scores_of_terminated_and_truncated_episodes_are_tracked_across_rollouts():
    env, statistics = make_scripted_env([10, 10**9], death=[2, 2], max_frames=28), EpisodeStatistics("scripted", 2)
    for actions in (torch.arange(8) % 5).view(4, 2, 1).expand(-1, -1, 2):
        statistics.update(StepResult.stack([env.step(action) for action in actions], 2), actions)
    assert list(statistics.recent_scores) == [10, 10, 28]
    assert list(statistics.best.actions) == [0, 1, 2, 3, 4, 0, 1]


def test_episode_replays_to_its_score_under_sticky_actions():
    protocol = load_protocol("rnd", max_frames=1200)
    with make_emulator("seaquest", 2, protocol.image_spec, "ale", threads=1) as emulator:
        episodes = run_episodes(RandomAgent(18), Env(emulator, protocol), 2, 0, EpisodeStatistics("seaquest", 2))
    best_episode = max(episodes, key=lambda episode: episode.score)
    *_, (_, last_step) = replay_episode(best_episode, "seaquest", protocol, "ale")
    assert last_step.score == best_episode.score > 0
    assert last_step.ended
