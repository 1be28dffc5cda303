"""The count table and the bonuses that use it."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rollouts import build_bonus, make_random_transitions, make_transitions

from repro.bonuses.counting import Counts, digest

KEYS = st.sampled_from([0, -1, 1, 2**63 - 1, -(2**63)]) | st.integers(-50, 50).map(lambda key: key << 40)


def make_observations(image_ids):
    """Return random frame stacks whose newest images are fixed random images, selected by `image_ids` [T, N]."""
    observations = make_random_transitions(1, len(image_ids), len(image_ids[0])).observations
    observations[1:, :, -1] = make_random_transitions(0).before[torch.tensor(image_ids), 0]
    return observations


@given(st.lists(st.lists(KEYS, min_size=1, max_size=40), min_size=1, max_size=5))
def test_counts_match_counter_across_resizing_and_reloading(batches):
    counts, expected = Counts(), Counter()
    for batch in batches:
        running_counts = [expected.update([key]) or expected[key] for key in batch]
        assert counts.visit(torch.tensor(batch)).tolist() == running_counts
        saved, counts = counts.state_dict(), Counts()
        counts.load_state_dict(saved)
    assert len(counts) == len(expected)


def test_digest_is_stable_and_has_no_collisions_on_adjacent_rows():
    assert digest(torch.tensor([1, 2, 3])).item() == -2670849379847868064
    assert len(digest(torch.cartesian_prod(*[torch.arange(30)] * 3)).unique()) == 30**3


@pytest.mark.parametrize("exponent", [0.5, 1])
def test_lifelong_counts_are_shared_across_envs_and_rollouts(exponent):
    bonus, transitions = (
        build_bonus(f"bonus=lifelong_visits bonus.exponent={exponent}"),
        make_transitions(make_observations([[0, 0], [1, 0], [2, 1]])),
    )
    for counts in ([[1, 2], [1, 3], [1, 2]], [[4, 5], [3, 6], [2, 4]]):
        torch.testing.assert_close(bonus.novelty(transitions), torch.tensor(counts).float() ** -exponent)


def test_episodic_counts_are_per_env_and_reset_with_the_episode():
    bonus, episode = build_bonus("bonus=episodic_visits"), torch.tensor([[7, 8]] * 3 + [[9, 8]] * 2)
    observations = make_observations([[0, 0], [0, 1], [0, 0], [1, 1]])
    assert bonus.novelty(make_transitions(observations, episode=episode)).tolist() == [[1, 1], [0, 1], [1, 0], [1, 0]]
    assert not bonus.novelty(make_transitions(observations, episode=episode[-1].expand(5, 2))).any()


def test_position_keys_come_from_ram(run_cli_expecting_error):
    ram = torch.ones(4, 1, 8, dtype=torch.uint8)
    ram[2, 0, 0] = 2
    bonus = build_bonus("bonus=episodic_visits bonus.state=place")
    assert bonus.novelty(make_transitions(make_random_transitions(0, 3, 1).observations, ram=ram)).tolist() == [
        [1],
        [1],
        [0],
    ]
    assert "has no RAM map" in run_cli_expecting_error(
        "train bonus=episodic_visits bonus.state=place env=pong budget=smoke backend=ale threads=1"
    )


def test_simhash_counts_whole_rollout_first_and_merges_similar_images():
    observations = make_observations([[0, 0], [1, 0], [2, 1]])
    observations[2, 1, -1, 0, 0] ^= 1
    bonus = build_bonus("bonus=simhash bonus.bits=32")
    torch.testing.assert_close(
        bonus.novelty(make_transitions(observations)), torch.tensor([[3, 3], [2, 3], [1, 2]]).rsqrt()
    )


def test_episodic_counts_prune_finished_episodes():
    bonus = build_bonus("bonus=episodic_visits")
    for episode_id in range(20):
        assert bonus.novelty(
            make_transitions(make_random_transitions(episode_id).observations, episode=torch.full((6, 3), episode_id))
        ).all()
    assert len(bonus.counts) <= 30
