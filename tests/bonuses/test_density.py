"""Image quantization, pseudo-counts and the CTS density model."""

import math
from collections import Counter, defaultdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rollouts import build_bonus, make_random_transitions, make_transitions

from repro.bonuses.cts import ContextTrees
from repro.bonuses.density import compute_pseudo_count, quantize_images


def test_images_are_downsampled_and_quantized_to_three_bits():
    image = torch.tensor([[0, 0, 255, 255], [0, 127, 255, 255], [32, 32, 64, 128], [32, 32, 64, 128]])
    assert quantize_images(image[None, None].byte(), 2).tolist() == [[[0, 7], [1, 3]]]


@given(st.integers(1, 1000), st.integers(1, 1000))
def test_pseudo_count_equals_true_count_for_empirical_frequencies(count, other_count):
    before, after = torch.tensor(
        [count / (count + other_count), (count + 1) / (count + other_count + 1)], dtype=torch.float64
    ).log()
    assert float(compute_pseudo_count(before, after)) == pytest.approx(count)
    assert compute_pseudo_count(after, before) == math.inf


class Node:
    """A context tree as Bellemare's tutorial describes it, with its weights left unnormalized."""

    def __init__(self):
        self.counts, self.children, self.stay, self.split = Counter(), defaultdict(Node), 0.5, 0.5

    def compute_probability(self, context, symbol, switch=None):
        estimate = mixed = (self.counts[symbol] + 1 / 8) / (self.counts.total() + 1)
        if context:
            stay, split = (
                self.stay * estimate,
                self.split * self.children[context[0]].compute_probability(context[1:], symbol, switch),
            )
            mixed = (stay + split) / (self.stay + self.split)
            if switch:
                self.stay, self.split = (1 - switch) * stay + switch * split, (1 - switch) * split + switch * stay
        self.counts[symbol] += bool(switch)
        return mixed


def test_cts_matches_reference_context_trees():
    images, roots, expected = (
        torch.randint(3, (12, 4, 4), generator=torch.Generator().manual_seed(0), dtype=torch.uint8),
        defaultdict(Node),
        [],
    )
    for t, image in enumerate(images.tolist(), 1):
        pixels = defaultdict(int, {(y, x): level for y, row in enumerate(image) for x, level in enumerate(row)})
        cases = [
            (roots[y, x], [pixels[y, x - 1], pixels[y - 1, x], pixels[y - 1, x - 1], pixels[y - 1, x + 1]], level)
            for (y, x), level in list(pixels.items())
        ]
        expected.append(
            [
                sum(math.log(root.compute_probability(*case, switch)) for root, *case in cases)
                for switch in (1 / (t + 1), None)
            ]
        )
    trees = ContextTrees(4)
    actual = torch.cat([trees.update(chunk) for chunk in images.split(5)])
    torch.testing.assert_close(actual, torch.tensor(expected, dtype=torch.float64))


@pytest.mark.parametrize("name", ["cts", "pixelcnn"])
def test_reward_decays_on_repeated_image_and_increases_on_new_image(name):
    repeated_image, new_image = make_random_transitions(0, shape=(1, 12, 12)).before[:2]
    observations = torch.stack([repeated_image // 4] * 150 + [new_image])[:, None]
    bonus = build_bonus(f"bonus={name} bonus.side=12").novelty(make_transitions(observations))[:, 0]
    assert bonus[-2] < bonus[3] / 2
    assert bonus[-1] > 2 * bonus[-2]
