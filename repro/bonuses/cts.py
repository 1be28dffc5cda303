"""Pseudo-counts from a CTS density model: Bellemare et al. 2016, arXiv:1606.01868.

    r_t = 1 / sqrt(N(newest image of s_{t+1}) + 0.01)

An image's probability is a product over pixels. Each position has a context tree over four preceding neighbors.
A node mixes its count estimate e with its child's prediction c. After the t-th image, with a = 1 / (t + 1),

    p = w e + (1 - w) c           w <- ((1 - a) w e + a (1 - w) c) / p

The paper's beta is the reward stream's `bonus` coefficient. The tree follows the first author's tutorial, because the
experiment's code is not public. Departure: one model is updated by all environments, where A3C+ has a copy per thread.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from annotated_types import Interval
from numba import njit
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.density import LEVEL_COUNT, compute_pseudo_count, quantize_images
from repro.column_store import ColumnStoreModule
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator

COUNT_OFFSET = 0.01
CONTEXT_OFFSETS = ((0, -1), (-1, 0), (-1, -1), (-1, 1))
"""(row, column) offsets of a pixel's context: left, up, up-left, up-right. Pixels outside the image are 0."""
_DEPTH = len(CONTEXT_OFFSETS)
_MAX_IMAGES_PER_CALL = 64
"""Bounds memory, because each call of `ContextTrees.update` allocates nodes for the worst case."""


@dataclass(frozen=True)
class CtsSettings:
    """The settings of `bonus=cts`."""

    name: Literal["cts"]
    side: Annotated[int, Interval(ge=1, le=128)]
    """The height and width of the quantized image."""

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return Cts(self, spaces, accelerator)


class Cts(Bonus):
    """The CTS pseudo-count bonus. `novelty` also updates the density model."""

    def __init__(self, settings: CtsSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._image_size = settings.side
        self.trees = ContextTrees(settings.side)

    def novelty(self, transitions: Transitions) -> Tensor:
        chunks = self.newest(transitions.after).split(_MAX_IMAGES_PER_CALL)
        log_probs = torch.cat([self.trees.update(quantize_images(chunk, self._image_size).cpu()) for chunk in chunks])
        rewards = (compute_pseudo_count(*log_probs.T) + COUNT_OFFSET).rsqrt()
        return rewards.float().view_as(transitions.actions).to(self.accelerator.device)


class ContextTrees(ColumnStoreModule):
    """One context tree per pixel of an `image_size` x `image_size` image, with one table row per node.

    The first rows are the roots, and other nodes are allocated on first use. The column `leaning` stores w - 1/2.
    """

    def __init__(self, image_size: int) -> None:
        super().__init__(
            counts=(np.uint32, LEVEL_COUNT), total=np.uint32, children=(np.int32, LEVEL_COUNT), leaning=np.float64
        )
        self.table.append(image_size * image_size)

    def update(self, images: Tensor) -> Tensor:
        """Update on each of `images` [B, H, W] in order. Returns its log-probability before and after, as [B, 2]."""
        table, node_count = self.table, len(self.table)
        table.append(images.numel() * _DEPTH)
        padded = functional.pad(images, (1, 1, 1, 0)).numpy()
        log_probs, node_count = _update_trees(padded, node_count, *table.take().values())
        table.truncate(node_count)
        return torch.from_numpy(log_probs)


@njit(cache=True, error_model="numpy")
def _update_trees(
    padded: NDArray[np.uint8],
    node_count: int,
    counts: NDArray,
    total: NDArray,
    children: NDArray,
    weight_offsets: NDArray,
) -> tuple[NDArray[np.float64], int]:
    log_probs, path, image_size = np.zeros((len(padded), 2)), np.zeros(_DEPTH + 1, np.int64), padded.shape[1] - 1
    for index, image in enumerate(padded):
        switch_rate = 1 / (total[0] + 2)
        for row in range(1, image_size + 1):
            for column in range(1, image_size + 1):
                symbol, path[0] = image[row, column], (row - 1) * image_size + column - 1
                for depth in range(_DEPTH):
                    context = image[row + CONTEXT_OFFSETS[depth][0], column + CONTEXT_OFFSETS[depth][1]]
                    if children[path[depth], context] == 0:
                        children[path[depth], context] = node_count
                        node_count += 1
                    path[depth + 1] = children[path[depth], context]
                prob_before = prob_after = 0.0
                for depth in range(_DEPTH, -1, -1):
                    node = path[depth]
                    smoothed_count = counts[node, symbol] + 1 / LEVEL_COUNT
                    estimate_before = smoothed_count / (total[node] + 1)
                    estimate_after = (smoothed_count + 1) / (total[node] + 2)
                    counts[node, symbol] += 1
                    total[node] += 1
                    if depth == _DEPTH:
                        prob_before, prob_after = estimate_before, estimate_after
                        continue
                    stay = (0.5 + weight_offsets[node]) * estimate_before
                    split = (0.5 - weight_offsets[node]) * prob_before
                    prob_before = stay + split
                    weight = ((1 - switch_rate) * stay + switch_rate * split) / prob_before
                    weight_offsets[node], prob_after = weight - 0.5, weight * estimate_after + (1 - weight) * prob_after
                log_probs[index, 0] += np.log(prob_before)
                log_probs[index, 1] += np.log(prob_after)
    return log_probs, node_count
