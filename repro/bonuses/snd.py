"""SND-V: Pecháč, Chovanec and Farkaš 2023, "Self-supervised network distillation", arXiv:2302.11563.

RND with a target network f that learns to keep states apart, so that the error of the predictor g does not vanish.

    x   = clip((newest image - mean) / std, -1, 1)            per-pixel running statistics
    r_t = mean over features of (g(x) - f(x))^2, on s_t       also the predictor's loss; it is not normalized
    d   = mean over features of (f(augment(a)) - f(augment(b)))^2
    L_f = mean (y - d)^2                                      y = 0 if b is a, and 1 if it is an independent sample

`augment` zeroes a tenth of the tiles in half of the images, and adds uniform noise in [-0.2, 0.2] to all of them.

Checked against the logged runs' agent in github.com/michalnand/reinforcement_learning_agents, and against
github.com/Iskandor/SND at 2cada68. The latter adds the noise to half of the images, and penalizes very large features.
Departures:
- f and g are RND's networks. The authors' have four 3 x 3 convolutions with ELU, on 96 x 96 images.
- The predictor trains on a random fraction of the samples, not of the (sample, feature) elements.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.distillation import Distillation
from repro.bonuses.embedding import EmbeddingBonusSettings, subsample_minibatches
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Descent, Metrics
from repro.nn.layers import space_to_depth
from repro.validation import PositiveFraction

TILE_SIZES = (1, 2, 4, 8, 12, 16)
MASKED_IMAGE_PROBABILITY, MASKED_TILE_PROBABILITY, NOISE_AMPLITUDE = 0.5, 0.1, 0.2


@dataclass(frozen=True)
class SndSettings(EmbeddingBonusSettings):
    """The settings of `bonus=snd`. The target trains on `pair_fraction` pairs for each sample of a minibatch."""

    name: Literal["snd"]
    pair_fraction: PositiveFraction

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return Snd(self, spaces, accelerator)


def augment_images(images: Tensor, generator: torch.Generator) -> Tensor:
    """Return float `images` [..., C, H, W] with masked tiles of one random size, and with noise."""
    *batch_shape, _, height, width = images.shape
    tile_size = TILE_SIZES[int(torch.randint(len(TILE_SIZES), (), generator=generator))]
    rows, columns = torch.arange(height) // tile_size, torch.arange(width) // tile_size
    tile_samples = torch.rand(*batch_shape, 1, int(rows[-1]) + 1, int(columns[-1]) + 1, generator=generator)
    is_masked_image = torch.rand(*batch_shape, 1, 1, 1, generator=generator) < MASKED_IMAGE_PROBABILITY
    is_kept = ~(is_masked_image & (tile_samples < MASKED_TILE_PROBABILITY)).to(images.device)
    noise = torch.empty(images.shape).uniform_(-NOISE_AMPLITUDE, NOISE_AMPLITUDE, generator=generator)
    return images * is_kept[..., rows, :][..., columns] + noise.to(images.device)


class Snd(Distillation):
    """Distillation of a target network that `target_descent` trains with a contrastive loss."""

    pixel_clip = 1.0

    def __init__(self, settings: SndSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(settings, settings.keep_probability, spaces, accelerator)
        self._pair_fraction = settings.pair_fraction
        self.target.requires_grad_(True)
        self.target_descent = Descent(self.target, self.compute_target_loss, settings.optimizer, accelerator)

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        """For each of `minibatches`, take one gradient step of the predictor and then one of the target."""
        images = self.newest(transitions.before).contiguous()
        pair_count, rows = max(1, round(self._pair_fraction * minibatches[0].numel())), []
        for indices in subsample_minibatches(minibatches, self._keep_fraction, generator):
            batch = images.index_select(0, transitions.sort_by_env(indices))
            metrics = self.descent.run([(self._score_targets(batch), batch)])
            rows.append(metrics | self.target_descent.run([self._sample_pairs(images, pair_count, generator)], 2))
        return {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}

    def compute_target_loss(self, pairs: Tensor, is_distinct: Tensor) -> tuple[Tensor, Metrics]:
        """Return L_f for whitened and augmented `pairs` [B, 2, C, H, W], with the labels `is_distinct` [B]."""
        first, second = self.target(space_to_depth(pairs.to(self.accelerator.trunk_dtype))).unbind(1)
        loss = (is_distinct.float() - (first - second).square().mean(-1)).square().mean()
        return loss, {"target_mse": loss}

    def _get_inputs(self, transitions: Transitions) -> tuple[Tensor, ...]:
        return (self.newest(transitions.before),)

    def _sample_pairs(self, images: Tensor, pair_count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        indices = torch.randint(len(images), (pair_count, 2), generator=generator)
        is_distinct = torch.rand(pair_count, generator=generator) < 0.5
        indices = torch.where(is_distinct[:, None], indices, indices[:, :1])
        whitened = ((images[indices] - self.pixels.mean) / self.pixels.std).clamp(-self.pixel_clip, self.pixel_clip)
        return augment_images(whitened, generator), is_distinct.to(images.device)
