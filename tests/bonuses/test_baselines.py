"""The equations of NovelD, RIDE, E3B, NGU and SND. Most tests replace the networks by a function of one pixel."""

import math

import pytest
import torch
from rollouts import SPACES, build_bonus, make_random_transitions, make_transitions
from support import read_summary

from repro.bonuses.episodic import EpisodicMemory
from repro.bonuses.snd import augment_images

NETWORKS = "bonus.channels=[2,2,2]"
TRAIN_MAZE = "train paper=none env=maze recipe=maze threads=1 out=run"


def make_observations(values):
    return torch.tensor(values, dtype=torch.uint8)[..., None, None, None].expand(-1, -1, *SPACES.observation_shape)


def make_rollout(values, end_step=None, final_value=0, starts=True):
    """Return one environment's rollout over constant images. Step `end_step` ends in an image of `final_value`."""
    ended = (torch.arange(len(values) - 1) == (-1 if end_step is None else end_step))[:, None]
    final_observations = make_observations([[final_value]])[0][: int(ended.sum())]
    observations = make_observations([[value] for value in values])
    return make_transitions(observations, ended=ended, final_observations=final_observations, starts=starts)


def read_pixel(images):
    return images[:, 0, 0, :1].float()


def assert_rewards(actual, expected):
    torch.testing.assert_close(actual[:, 0], torch.tensor(expected), rtol=1e-4, atol=1e-6)


def test_noveld_rewards_the_increase_in_novelty_on_first_visits():
    bonus = build_bonus(f"bonus=noveld {NETWORKS} bonus.features=4", 1)
    bonus.score_errors = lambda images: read_pixel(images)[:, 0].square() / 4  # n(s) is the pixel value
    # 2 -> 6 is new, 6 -> 2 returns to the initial state, 2 -> 8 is new, and 8 -> 3 is new but less than half as novel.
    # The episode ends in 9. The next one starts in 2, and visits 6 for the first time.
    assert_rewards(bonus.novelty(make_rollout([2, 6, 2, 8, 3, 2, 6], 4, 9)), [5.0, 0, 7, 0, 7.5, 5])


def test_noveld_trains_its_predictor_on_the_l2_norm():
    bonus = build_bonus(f"bonus=noveld {NETWORKS} bonus.features=2", 1)
    bonus._predict = lambda images: torch.zeros(2, 2)
    assert bonus._compute_loss(torch.tensor([[3.0, 4], [5, 12]]), None)[0] == 9


def test_ride_divides_the_embedding_change_by_the_root_of_the_episodic_count():
    bonus = build_bonus(f"bonus=ride {NETWORKS} bonus.features=2", 1)
    bonus.score_embeddings = lambda images: read_pixel(images) * torch.tensor([0.6, 0.8])
    assert_rewards(bonus.novelty(make_rollout([1, 4, 1])), [3, 3 / math.sqrt(2)])
    rollout = make_rollout([1, 1, 1, 4], end_step=1, final_value=7, starts=False)
    assert_rewards(bonus.novelty(rollout), [0.0, 6, 3])


def test_ride_loss_weights_the_forward_norm_and_the_inverse_cross_entropy():
    bonus = build_bonus(f"bonus=ride {NETWORKS} bonus.features=2", 1)
    for parameter in bonus.parameters():
        parameter.detach().zero_()
    next_features = torch.tensor([[3.0, 4]], requires_grad=True)
    losses, _ = bonus.compute_step_losses(torch.zeros(1, 2), next_features, torch.tensor([2]))
    assert losses.item() == pytest.approx(10 * 5 + 0.1 * math.log(5))
    assert torch.autograd.grad(losses, next_features)[0].tolist() == [[6, 8]]


def test_inverse_model_learns_the_action_and_ignores_steps_that_end_an_episode():
    bonus = build_bonus(
        f"bonus=e3b {NETWORKS} bonus.features=8 bonus.keep_probability=1 bonus.optimizer.learning_rate=0.01"
    )
    rollout, minibatch = make_random_transitions(0), torch.arange(15)[:, None]
    bonus.learn(rollout, [minibatch] * 40, torch.Generator())
    assert bonus.learn(rollout, [minibatch], torch.Generator())["inverse_nats"] < 0.1
    all_ended = make_transitions(rollout.observations, rollout.actions + 1 & 3, torch.ones(5, 3, dtype=torch.bool))
    assert bonus.learn(all_ended, [minibatch], torch.Generator())["inverse_nats"] == 0


def test_e3b_with_one_hot_features_is_the_inverse_episodic_count():
    bonus = build_bonus(f"bonus=e3b {NETWORKS} bonus.features=3", 1)
    bonus.score_embeddings = lambda images: (read_pixel(images) == torch.arange(3)).float()
    assert_rewards(bonus.novelty(make_rollout([0, 1, 0, 0])), [10, 1 / 1.1, 1 / 2.1])
    assert_rewards(bonus.novelty(make_rollout([0, 2, 0, 1, 0], 1, 1, starts=False)), [10, 1 / 1.1, 10, 1 / 1.1])


def iterate_random_rollouts(step_count=6, num_envs=3):
    """Yield consecutive rollouts of random images, in which a fifth of the steps end an episode."""
    generator, starts = torch.Generator().manual_seed(0), True
    observations = make_random_transitions(0, 4 * step_count, num_envs).observations
    for start in range(0, 4 * step_count, step_count):
        ended = torch.rand(step_count, num_envs, generator=generator) < 0.2
        window = observations[start : start + step_count + 1]
        yield make_transitions(window, ended=ended, final_observations=255 - window[1:][ended], starts=starts)
        starts = ended[-1]


def test_e3b_equals_a_matrix_inversion_at_every_step():
    bonus, covariances = build_bonus(f"bonus=e3b {NETWORKS} bonus.features=4"), torch.zeros(3, 4, 4).double()
    for rollout in iterate_random_rollouts():
        actual = bonus.novelty(rollout)
        for t, (before, after) in enumerate(zip(rollout.observations, rollout.next_observations, strict=False)):
            features, next_features = (bonus.score_embeddings(bonus.newest(x)).double() for x in (before, after))
            covariances[rollout.episode_starts[t]] = 0.1 * torch.eye(4).double()
            covariances += features[:, :, None] * features[:, None]
            expected = torch.einsum("ni,nij,nj->n", next_features, covariances.inverse(), next_features)
            torch.testing.assert_close(actual[t], expected.float(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("capacity", [2, 100])
def test_episodic_memory_equals_a_search_of_each_history(capacity):
    memory, histories = EpisodicMemory(3, capacity, 2), [[], [], []]
    for rollout in iterate_random_rollouts():
        vectors, queries = (x[..., 0, 0, :2] / 255 for x in (rollout.observations[:-1], rollout.next_observations))
        actual, histories = memory.find_neighbors(rollout, vectors, queries, 3), [h[-capacity:] for h in histories]
        for t, n in torch.cartesian_prod(torch.arange(6), torch.arange(3)).tolist():
            histories[n] = [*([] if rollout.episode_starts[t, n] else histories[n]), vectors[t, n]]
            distances = sorted(float((vector - queries[t, n]).square().sum()) for vector in histories[n])
            assert actual[t, n].tolist() == pytest.approx([*distances, math.inf, math.inf][:3], abs=1e-6)


def build_ngu(overrides=""):
    bonus = build_bonus(f"bonus=ngu {NETWORKS} bonus.features=1 bonus.rnd_features=2 {overrides}", 1)
    bonus.score_embeddings, bonus.rnd.score_errors = read_pixel, lambda images: torch.zeros(len(images))
    return bonus


def test_ngu_episodic_reward_is_the_inverse_root_of_the_kernel_sum():
    # The squared distances are [4], [0, 4] and [0, 0] with k = 2, so their running means are 4, 8 / 3 and 8 / 5.
    # The kernel sums are 1e-4 / (4 / 4.001 - 0.008 + 1e-4), 1 + 1e-4 / (4 / 2.6677 - 0.008 + 1e-4) and 2.
    rewards = build_ngu("bonus.neighbor_count=2").novelty(make_rollout([0, 2, 0, 0]))
    assert_rewards(rewards, [90.5706, 0.998968, 0.706607])


def test_ngu_reward_is_zero_above_the_maximum_similarity():
    rewards = build_ngu("bonus.neighbor_count=100").novelty(make_rollout([0] * 66))
    assert_rewards(rewards[[0, 48, 64]], [1 / 1.001, 1 / 7.001, 0])


@pytest.mark.parametrize(("error", "modulation"), [(-3, 1), (0, 1), (2, 3), (9, 5)])
def test_ngu_multiplies_by_the_clipped_standardized_prediction_error(error, modulation):
    bonus = build_ngu()
    bonus.rnd.score_errors = lambda images: torch.full([len(images)], 10 + 2.0 * error)
    bonus.errors.update = lambda errors: (bonus.errors.mean.fill_(10), bonus.errors.std.fill_(2))
    assert_rewards(bonus.novelty(make_rollout([0, 0])), [modulation / 1.001])


def test_snd_reward_is_the_prediction_error_on_the_clipped_image_before_the_step():
    bonus = build_bonus(f"bonus=snd {NETWORKS} bonus.features=2", 1)
    bonus.pixels.mean.fill_(10), bonus.pixels.std.fill_(4)
    bonus.target.convolutions.index_windows = lambda *args, **kwargs: None
    bonus.target.forward = lambda x, index: x.flatten(-3)[..., :2].float() * torch.tensor([1, 3])
    bonus.predictor.forward = lambda x, index: 0
    assert_rewards(bonus.novelty(make_rollout([12, 9, 200, 0])), [5 / 4, 5 / 16, 5.0])


def test_snd_target_loss_regresses_the_pair_distance_on_the_label():
    bonus = build_bonus(f"bonus=snd {NETWORKS} bonus.features=2", 1)
    bonus.target.forward = lambda x: torch.tensor([[[0.0, 0], [1, 0]], [[0, 0], [2, 2]]])
    loss, _ = bonus.compute_target_loss(torch.zeros(2, 2, *SPACES.picture_shape), torch.tensor([False, True]))
    assert loss == (0.5**2 + (1 - 4) ** 2) / 2


def test_snd_trains_the_target_on_equal_and_on_independent_pairs():
    bonus, rollout = build_bonus(f"bonus=snd {NETWORKS} bonus.features=2"), make_random_transitions(0)
    generator, initial_weight = torch.Generator().manual_seed(0), bonus.target.dense[0].weight.clone()
    images = make_observations([[0], [255]])[:, 0, :1]
    pairs, is_distinct = bonus._sample_pairs(images, 200, generator)
    differs = pairs.mean((2, 3, 4)).diff().abs()[:, 0] > 0.5
    assert not differs[~is_distinct].any()
    assert [is_distinct.float().mean(), differs[is_distinct].float().mean()] == pytest.approx([0.5, 0.5], abs=0.12)
    assert bonus.learn(rollout, [torch.arange(15)[:, None]], generator).keys() == {"predictor_mse", "target_mse"}
    assert not bonus.target.dense[0].weight.equal(initial_weight)


def test_snd_augmentation_masks_a_tenth_of_the_tiles_in_half_of_the_images():
    generator = torch.Generator().manual_seed(0)
    augmented = torch.cat([augment_images(torch.ones(50, 1, 48, 48), generator) for _ in range(8)])
    is_masked = augmented < 0.5
    assert float((augmented - (~is_masked).float()).abs().max()) == pytest.approx(0.2, abs=1e-3)
    assert float(is_masked.float().mean()) == pytest.approx(0.05, abs=0.01)
    assert 0.35 < is_masked.flatten(1).any(1).float().mean() < 0.55


@pytest.mark.slow
@pytest.mark.parametrize(("bonus", "frames"), [("noveld", 7e5), ("ride", 7e5), ("snd", 1.7e6), ("ngu", 1.7e6)])
def test_baseline_solves_the_key_and_door_maze(bonus, frames, run_cli):
    run_cli(f"{TRAIN_MAZE} bonus={bonus} frames={frames:.0f}")
    assert read_summary("run")["score_mean_max"] >= 0.9


@pytest.mark.slow
def test_ppo_without_a_bonus_does_not_solve_the_key_and_door_maze(run_cli):
    run_cli(f"{TRAIN_MAZE} bonus=none frames=1700000")
    assert read_summary("run")["score_mean_max"] < 0.1
