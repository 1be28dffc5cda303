"""Training a sequence bonus on a fraction of each minibatch."""

import pytest
import torch
from rollouts import build_bonus, make_random_transitions

from repro.bonuses.sequences import subsample_sequences


@pytest.mark.parametrize("preset", ["paper=coex", "bonus=icm", "bonus=icm_pixels", "bonus=inverse_loss"])
@pytest.mark.parametrize(("keep_probability", "row_count"), [(0.25, 2), (0.01, 1)])
def test_keep_probability_subsamples_each_minibatch(preset, keep_probability, row_count):
    transitions, minibatch = make_random_transitions(0), torch.arange(8)[:, None]

    def train_one_step(overrides, step_indices):
        torch.manual_seed(0)
        bonus = build_bonus(f"{preset} {overrides}")
        bonus.novelty(transitions)
        metrics = bonus.learn(transitions, [step_indices], torch.Generator())
        return dict(bonus.named_parameters()), metrics

    kept = train_one_step(f"bonus.keep_probability={keep_probability}", minibatch)
    torch.testing.assert_close(kept, train_one_step("", minibatch[:row_count]), rtol=0, atol=0)


def test_unshuffled_sequences_are_kept_whole_and_come_from_every_environment():
    minibatch = torch.arange(12).view(3, 4).T
    kept = subsample_sequences([minibatch] * 24, 0.25, torch.Generator().manual_seed(0))
    assert {rows.shape for rows in kept} == {(1, 3)}
    assert torch.cat(kept).unique(dim=0).tolist() == minibatch.tolist()


def test_fraction_of_one_keeps_the_order_and_the_generator_state():
    minibatch, generator = torch.arange(12).view(3, 4).T, torch.Generator().manual_seed(0)
    state = generator.get_state()
    assert subsample_sequences([minibatch], 1.0, generator)[0].equal(minibatch)
    assert generator.get_state().equal(state)
