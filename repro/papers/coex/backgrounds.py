"""The mean image of each scene, which is subtracted from the input of the attentive dynamics model."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from repro.arrays import Int64Array
from repro.column_store import ColumnStoreModule

FOREGROUND_ZERO, FOREGROUND_STEP = 128, 2
"""A foreground pixel of value v is FOREGROUND_STEP * (v - FOREGROUND_ZERO) gray levels above the background."""


class SceneBackgrounds(ColumnStoreModule):
    """The running mean of the images of `image_shape` in each scene. It is 0 in a scene without an image.

    With `is_shared`, all scenes have one mean.
    """

    def __init__(self, image_shape: Sequence[int], is_shared: bool) -> None:
        super().__init__(totals=(np.float64, math.prod(image_shape)), counts=np.int64)
        self._is_shared = is_shared

    def update(self, images: Tensor, scenes: Tensor) -> None:
        """Add uint8 `images` [B, C, H, W] to the means of their `scenes` [B]."""
        pixels, rows = images.flatten(1).cpu().numpy(), self._allocate_rows(scenes)
        for row, count in zip(*np.unique(rows, return_counts=True), strict=True):
            self.table["totals"][row] += pixels[rows == row].sum(0, np.uint32)
            self.table["counts"][row] += count

    def subtract_from(self, images: Tensor, scenes: Tensor) -> Tensor:
        """Return the foreground of uint8 `images` [B, C, H, W] in `scenes` [B]. It is uint8, for deduplication."""
        rows, indices = np.unique(self._allocate_rows(scenes), return_inverse=True)
        means = self.table["totals"][rows] / self.table["counts"][rows, None].clip(1)
        offsets = torch.from_numpy(FOREGROUND_STEP * FOREGROUND_ZERO - means.round()).to(images.device, torch.int16)
        differences = offsets.index_select(0, torch.from_numpy(indices).to(images.device)).view(images.shape)
        return differences.add_(images).bitwise_right_shift_(FOREGROUND_STEP.bit_length() - 1).to(torch.uint8)

    def _allocate_rows(self, scenes: Tensor) -> Int64Array:
        """Return the table row of each of `scenes`, and append the rows that do not exist yet."""
        rows = np.zeros(len(scenes), np.int64) if self._is_shared else scenes.numpy()
        self.table.append(max(int(rows.max()) + 1 - len(self.table), 0))
        return rows
