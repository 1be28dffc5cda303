"""`Env` on a scripted emulator: sticky actions, end signals, autoreset and no-ops."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import make_scripted_env

from repro.envs.rng import spawn_seeds

NEVER = 10**9


def test_sticky_action_is_sampled_once_per_frame():
    env = make_scripted_env([NEVER] * 300, sticky=0.25)
    for step in range(40):
        env.step(torch.full((300,), step % 4 + 1))
    executed = torch.stack(env.emulator.executed)
    selected_actions = (torch.arange(40) % 4 + 1).view(-1, 1, 1)
    repeat_rate_by_frame = (executed != selected_actions).float().mean((0, 1))
    np.testing.assert_allclose(repeat_rate_by_frame, [0.25, 0.25**2, 0.25**3, 0.25**4], atol=0.008)
    frames = executed.transpose(0, 1).flatten(1)
    changed_mask = frames[:, 1:] != frames[:, :-1]
    assert (frames[:, 1:] == selected_actions.view(-1).repeat_interleave(4)[1:])[changed_mask].all()


def test_sticky_action_is_noop_after_a_reset():
    env = make_scripted_env([8] * 200, sticky=0.9)
    for _ in range(3):
        env.step(torch.full((200,), 3))
    assert (env.emulator.executed[2][:, 0] == 0).float().mean() > 0.8


def test_life_lost_game_over_and_time_limit_are_independent_signals():
    env = make_scripted_env(end=[NEVER, 7, NEVER, 12], death=[3, NEVER, NEVER, 12], max_frames=12)
    steps = [env.step(torch.zeros(4, dtype=torch.int64)) for _ in range(3)]
    assert [step.life_lost.tolist() for step in steps] == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]
    assert [step.game_over.tolist() for step in steps] == [[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    assert [step.time_limit.tolist() for step in steps] == [[0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 1, 1]]
    assert steps[1].score[1] == 7
    assert steps[2].score.tolist() == [12, 4, 12, 12]


def test_same_step_autoreset_starts_from_a_zeroed_stack():
    env = make_scripted_env([10], min_noops=1, max_noops=1, stack=3)
    results = []
    for _ in range(4):
        reward = int(env.step(torch.zeros(1, dtype=torch.int64)).raw_reward)
        results.append((reward, env.observation[0, :, 0, 0].tolist()))
    assert results == [(4, [0, 1, 5]), (4, [1, 5, 9]), (1, [0, 0, 1]), (4, [0, 1, 5])]
    assert env.final_observation[0, :, 0, 0].tolist() == [5, 9, 10]


@settings(max_examples=10)
@given(st.integers(0, 5), st.integers(0, 6))
def test_noop_counts_cover_exactly_their_range(min_noops, noop_range):
    env = make_scripted_env([NEVER] * 200, min_noops=min_noops, max_noops=min_noops + noop_range)
    env.reset(spawn_seeds(min_noops, 200))
    assert set(env.emulator.buffers.ram[:, 0].tolist()) == set(range(min_noops, min_noops + noop_range + 1))


def test_consecutive_seeds_share_no_stream():
    assert len({*spawn_seeds(0, 128).tolist(), *spawn_seeds(1, 128).tolist()}) == 256
