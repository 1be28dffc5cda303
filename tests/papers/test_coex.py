"""CoEX's attention model, clustering and count bonus."""

from dataclasses import replace
from itertools import combinations
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rollouts import build_bonus, find_trained_modules, get_sequences, make_random_transitions, make_transitions
from support import MAZE_SOLUTION, build_test_trainer
from torch.nn import functional

from repro.config import load_train_settings
from repro.envs.replay import Episode
from repro.envs.spaces import Spaces
from repro.papers.coex.attentive_dynamics import CellFeatures, sparsemax
from repro.papers.coex.backgrounds import FOREGROUND_STEP, FOREGROUND_ZERO, SceneBackgrounds
from repro.papers.coex.clusters import OnlineClusters, compute_adjusted_rand_index
from repro.runs.rendering import render_episode


def test_sparsemax_output_and_gradient():
    scores = torch.tensor([[-2, 0, 0.5], [3, 2, -1], [7, 7, 7]], requires_grad=True)
    torch.testing.assert_close(sparsemax(scores), torch.tensor([[0, 0.25, 0.75], [1, 0, 0], [1 / 3] * 3]))
    sparsemax(scores).backward(torch.tensor([1.0, 2, 6]).expand(3, 3))
    torch.testing.assert_close(scores.grad, torch.tensor([[0.0, -2, 2], [0, 0, 0], [-2, -1, 3]]))


@pytest.mark.parametrize(
    ("shape", "overrides", "receptive_field"),
    [((1, 84, 84), "", 16), ((3, 160, 160), "bonus.convolutions=[[8,4,2],[8,3,2],[16,3,2],[16,3,2]]", 32)],
)
def test_grid_has_nine_by_nine_cells(shape, overrides, receptive_field):
    model = build_bonus(f"paper=coex {overrides}", spaces=Spaces(shape, shape, 18, "montezuma")).model
    assert (model.grid, model.receptive_field, model.cell_stride) == ([9, 9], receptive_field, receptive_field // 2)
    rows, columns = model.upsample_attention(torch.eye(81)[[2 * 9 + 7]], shape[1:])[0].nonzero().float().mean(0) + 0.5
    assert model.convert_to_cell_units(torch.stack([rows, columns])).tolist() == [2, 7]


def test_loss_terms_match_formula_and_train_expected_modules():
    coex, transitions = (
        build_bonus("paper=coex bonus.entropy_weight=0.5"),
        make_random_transitions(0, step_count=1, num_envs=1),
    )
    model, action = coex.model, transitions.actions[0]
    torch.nn.init.normal_(model.action_model[-1].weight)
    before, after = model.encode(transitions.observations[:, 0, -1:]).apply(torch.nn.Identity())
    logits, attention = (
        model.action_model(torch.cat([after - before, after], 1)),
        model.compute_attention(CellFeatures(after)),
    )
    cells = functional.cross_entropy(logits, action.expand(len(logits)), reduction="sum")
    expected = (
        functional.cross_entropy(attention[None] @ logits, action) + cells + 0.5 * attention.xlogy(attention).sum()
    )
    states, *rest = get_sequences(transitions)
    loss, metrics = coex.compute_loss(coex.newest(states), *rest, None)
    torch.testing.assert_close(loss, expected)
    assert {name: find_trained_modules(metric, model) for name, metric in metrics.items()} == {
        "action_nats": {"layers", "action_model", "attention_model"},
        "cells_nats": {"layers", "action_model"},
        "attention_entropy_nats": {"layers", "attention_model"},
    }
    assert coex.compute_loss(coex.newest(states), rest[0], ~rest[1], None)[0] == 0


def test_point_joins_nearest_cluster_within_threshold_and_updates_its_mean():
    clusters = OnlineClusters(dimensions=1, threshold=1.0)
    assert clusters.assign(torch.tensor([[0.0], [0.9], [1.4], [2.5]])).tolist() == [0, 0, 0, 1]
    assert clusters.assign(torch.tensor([[1.7], [-0.3]])).tolist() == [1, 2]
    assert clusters.table["means"][:, 0].tolist() == pytest.approx([2.3 / 3, 2.1, -0.3])
    assert clusters.find_nearest(torch.tensor([[9.0], [-9], [1]])).tolist() == [1, 2, 0]
    assert clusters.table["sizes"].tolist() == [3, 2, 1]


@pytest.mark.parametrize("is_shared", [False, True])
@given(st.lists(st.tuples(st.integers(0, 255), st.integers(0, 3)), min_size=2, max_size=12), st.integers(0, 255))
def test_foreground_is_the_difference_from_the_mean_of_the_scene(is_shared, samples, probe):
    backgrounds = SceneBackgrounds((1, 1, 1), is_shared)
    for pixels, scenes in (batch.T for batch in torch.tensor(samples).chunk(2)):
        backgrounds.update(pixels.byte().view(-1, 1, 1, 1), scenes)
    foreground = backgrounds.subtract_from(torch.full((5, 1, 1, 1), probe, dtype=torch.uint8), torch.arange(5))
    for scene, value in enumerate(foreground.flatten().tolist()):
        mean = fmean([pixel for pixel, label in samples if is_shared or label == scene] or [0])
        assert FOREGROUND_STEP * (value - FOREGROUND_ZERO) == pytest.approx(probe - mean, abs=1.5)


def test_model_input_is_the_sprite_alone_in_every_room():
    rooms = make_random_transitions(0, step_count=1, num_envs=2).observations[0] // 2
    observations = rooms.expand(200, -1, -1, -1, -1).clone()
    observations[-1, :, -1, 3, 5] += 100
    coex, transitions = build_bonus("paper=coex", num_envs=2), make_transitions(observations)
    coex.novelty(transitions)
    expected = torch.full((200, 2, 1, 44, 48), FOREGROUND_ZERO, dtype=torch.uint8)
    expected[-1, :, 0, 3, 5] += 100 // FOREGROUND_STEP
    torch.testing.assert_close(coex.prepare_states(transitions), expected, atol=1, rtol=0)


def test_attention_needs_no_scene_and_creates_none():
    coex = build_bonus("paper=coex")
    assert coex.attention(make_random_transitions(0).observations[0]).isfinite().all()
    assert len(coex.scenes) == 0


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=2, max_size=20))
def test_adjusted_rand_index_matches_pair_counting(labels):
    contingency_matrix, pair_agreements = (
        torch.zeros(3, 4, dtype=torch.int64),
        [(a[0] == b[0], a[1] == b[1]) for a, b in combinations(labels, 2)],
    )
    for pair in labels:
        contingency_matrix[pair] += 1
    neither, second, first, both = (pair_agreements.count((bool(a), bool(b))) for a in (0, 1) for b in (0, 1))
    denominator = (neither + second) * (second + both) + (neither + first) * (first + both)
    expected = 2 * (neither * both - first * second) / denominator if denominator else 1
    assert float(compute_adjusted_rand_index(contingency_matrix)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["coex", "coex_oracle"])
@pytest.mark.parametrize(
    ("key", "counts"), [("[x,y,scene,score]", [1, 2, 1, 1]), ("[x,y,scene]", [1, 2, 3, 1]), ("[score]", [1, 2, 1, 2])]
)
def test_next_state_is_counted_before_its_count_is_read(name, key, counts):
    transitions = make_transitions(
        make_random_transitions(0, num_envs=1).observations[[2, 0, 0, 0, 1]],
        score=torch.tensor([[0], [0], [0], [100], [100]]),
    )
    ram = transitions.ram.clone()
    ram[-1, 0, 2] = 3
    bonus = build_bonus(f"paper=coex bonus={name} bonus.key={key}")
    torch.testing.assert_close(bonus.novelty(replace(transitions, ram=ram))[:, 0], torch.tensor(counts).rsqrt())


def test_attention_locates_player_and_is_rendered_at_its_position():
    overrides = "paper=coex env=maze recipe=maze threads=1 num_envs=32 learner.policy_start_frames=1e9"
    trainer, protocol = build_test_trainer(overrides), load_train_settings(overrides.split()).protocol
    distances = [trainer.run_iteration(0).metrics["coex/attention_distance_cells"] for _ in range(4)]
    assert distances[-1] < 0.5
    episode = Episode(0, bytes(MAZE_SOLUTION[:2]), 0)
    without_attention, with_attention = (
        next(render_episode(episode, "maze", protocol, "auto", bonus)) for bonus in (None, trainer.bonus)
    )
    changed = (without_attention != with_attention).any(2)
    assert changed[(without_attention == 255).all(2)].any()
    assert changed.mean() < 0.3


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("env=montezuma", (10, 10)),
        ("env=venture bonus=coex_oracle", (10, 10)),
        ("env=mario", (1, 1)),
        ("bonus=none", (1, 0)),
        ("learner=ppo", (2, 1)),
    ],
)
def test_reward_coefficients_depend_on_game_and_learner(overrides, expected):
    stream = load_train_settings(["paper=coex", "learner=a2c", "out=run", *overrides.split()]).streams["extrinsic"]
    assert (stream.game, stream.bonus) == expected
