"""The PixelCNN density model and its optimizer."""

import math

import pytest
import torch
from rollouts import build_bonus, make_transitions
from torch.nn import functional

from repro.config import load_train_settings
from repro.papers.pixelcnn.bonus import compute_reward_from_gain, extract_causal_context


def build_pixelcnn(overrides=""):
    return build_bonus(f"paper=pixelcnn bonus.side=9 {overrides}")


def sample_levels(seed, count):
    return torch.randint(8, (count, 9, 9), generator=torch.Generator().manual_seed(seed), dtype=torch.uint8)


def compute_reference_log_prob(bonus, weights, image):
    """Return the log-probability of `image` under a reference implementation with masked convolutions."""
    parameters = [
        parameter.view(shape)
        for parameter, shape in zip(weights.split([*map(math.prod, bonus._shapes)]), bonus._shapes, strict=True)
    ]
    kernels = [
        functional.pad(parameters[0], (0, 25)).view(16, 1, 7, 7),
        *(parameter[..., None, None] for parameter in parameters[2::2]),
    ]

    def apply_layer(index, x):
        return functional.conv2d(x, kernels[index], parameters[2 * index + 1][:, 0], padding="same")

    x = apply_layer(0, image[None, None].to(weights.dtype))
    for index in (1, 3):
        pre_activations = apply_layer(index, x)
        x = x + apply_layer(index + 1, pre_activations[:, :16].tanh() * pre_activations[:, 16:].sigmoid())
    return -functional.cross_entropy(
        apply_layer(6, apply_layer(5, x.relu()).relu()), image[None].long(), reduction="sum"
    )


def test_paper_settings_match_paper():
    settings = load_train_settings(["paper=pixelcnn", "learner=dqn", "budget=paper"])
    bonus, (stream,) = settings.bonus, settings.streams.values()
    assert (bonus.batch, bonus.gain_scale, bonus.side, bonus.planes, bonus.blocks) == (1, 0.1, 42, 16, 2)
    assert (bonus.learning_rate, bonus.square_decay, bonus.momentum, bonus.epsilon) == (1e-3, 0.95, 0.9, 1e-4)
    assert (stream.game, stream.bonus, stream.clip, stream.discount) == (1, 1, 1, 0.99)
    assert (settings.num_envs, settings.learner.monte_carlo_weight, settings.stop_condition) == (
        1,
        0.1,
        (150_000_000, None),
    )


def test_reward_decays_with_update_count_and_clips_negative_gain():
    bonus = compute_reward_from_gain(torch.tensor([10.0, -3.0, 1e6]), torch.tensor([10**6, 1, 1]), 0.1)
    assert bonus[:2].tolist() == pytest.approx([0.03163, 0], abs=1e-5)
    assert bonus.isfinite().all()


def test_logits_depend_only_on_preceding_pixels():
    bonus = build_pixelcnn()
    for pixel in range(81):
        images = sample_levels(0, 1).repeat(2, 1, 1)
        images[1].view(-1)[pixel:] ^= 5
        first, second = bonus.compute_logits(bonus.weights.expand(2, -1), extract_causal_context(images))
        assert torch.equal(first[:, : pixel + 1], second[:, : pixel + 1])
        assert pixel == 80 or not torch.equal(first, second)


def test_online_updates_match_tensorflow_rmsprop():
    bonus, images = build_pixelcnn(), sample_levels(0, 3)
    weights, mean_square, velocity, gains = bonus.weights.double(), 1.0, 0.0, []
    for image in images:
        before = compute_reference_log_prob(bonus, weights.requires_grad_(), image)
        (gradient,) = torch.autograd.grad(-before / 81, weights)
        mean_square = 0.95 * mean_square + 0.05 * gradient**2
        velocity = 0.9 * velocity + 1e-3 * gradient / (mean_square + 1e-4).sqrt()
        weights = (weights - velocity).detach()
        gains.append((compute_reference_log_prob(bonus, weights, image) - before).item())
    observations = torch.cat([images[:1], images])[:, None, None] * 32
    expected = [math.sqrt(math.expm1(0.1 * gain / math.sqrt(n))) for n, gain in enumerate(gains, 1)]
    assert bonus.novelty(make_transitions(observations))[:, 0].tolist() == pytest.approx(expected, rel=1e-3)
    torch.testing.assert_close(bonus.weights, weights.float())


def test_batched_mode_scores_each_image_on_a_separate_step():
    images, batched = sample_levels(0, 4)[:, None] * 32, build_pixelcnn("bonus.batch=4")
    unbatched = [build_pixelcnn() for _ in images]
    gains = torch.cat(
        [bonus.update_and_compute_gains(image[None]) for bonus, image in zip(unbatched, images, strict=True)]
    )
    torch.testing.assert_close(batched.update_and_compute_gains(images), gains, rtol=1e-3, atol=0)
    torch.testing.assert_close(batched.weights, torch.stack([bonus.weights for bonus in unbatched]).mean(0))


@pytest.mark.parametrize("seed", range(5))
def test_online_updates_do_not_depend_on_how_images_are_divided_among_calls(seed):
    generator = torch.Generator().manual_seed(seed)
    # Consecutive images share all, some or none of their contexts, and a constant image has few.
    images = sample_levels(seed, 4) * torch.tensor([1, 1, 1, 0], dtype=torch.uint8)[:, None, None]
    images[1, :6] = images[0, :6]
    images = images[torch.randint(4, (12,), generator=generator), None] * 32
    undivided, divided, dense = build_pixelcnn(), build_pixelcnn(), build_pixelcnn("deduplicate=false")
    gains = undivided.update_and_compute_gains(images)
    divided_gains = torch.cat([divided.update_and_compute_gains(chunk) for chunk in images.split(seed + 1)])
    torch.testing.assert_close(divided_gains, gains)
    torch.testing.assert_close(divided.state_dict(), undivided.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(dense.update_and_compute_gains(images), gains, rtol=1e-3, atol=1e-4)
