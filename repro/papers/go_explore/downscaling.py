"""Cells without domain knowledge: the grey screen at width x height, with pixel p quantised to floor(depth p / 255).

The Nature version fits these three parameters to a sample of N recent screens. If they partition the sample into n
cells with fractions p_i, and the target is T = N / 8 cells, it maximises

    H / L,  where  H = -sum(p_i ln p_i) / ln n  and  L = sqrt(|n / T - 1| + 1).
"""

import math
from typing import NamedTuple

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from repro.arrays import Int64Array, Uint8Array
from repro.emulators.image import ImageSpec
from repro.papers.go_explore.cells import CellRepresentation

SCREEN_SPEC = ImageSpec(210, 160, color=False, pooled_frames=1)
TARGET_CELL_FRACTION = 0.125
_CHUNK_SIZE = 256
_HASH_MULTIPLIERS = np.random.RandomState(0).randint(0, 2**64, SCREEN_SPEC.height * SCREEN_SPEC.width, np.uint64)
"""A cell's key is a random linear hash of its pixels. Archives store keys, so these values must never change."""


class Downscale(NamedTuple):
    """The size in pixels of a downscaled screen, and its highest grey level."""

    width: int
    height: int
    depth: int


FIXED_SCALE = Downscale(11, 8, 8)
"""The 2019 paper's downscaling."""
SINGLE_CELL_SCALE = Downscale(1, 1, 0)
"""Maps every screen to one cell. It applies until the first fit."""


class DownscaledCells(CellRepresentation):
    """Cells that are hashes of the screen, downscaled by `scale`."""

    def __init__(self, scale: Downscale, ends_at_life_loss: bool = False) -> None:
        self.scale = scale
        self.ends_at_life_loss = ends_at_life_loss
        self.image_spec = ImageSpec(scale.height, scale.width, color=False, pooled_frames=1)
        self._grey_levels = (np.arange(256) * scale.depth // 255).astype(np.uint64)

    def compute_keys(self, start_keys: Int64Array, ram: Uint8Array, images: Uint8Array) -> Int64Array:
        return np.stack([self.hash_images(step_images) for step_images in images])

    def hash_images(self, images: Uint8Array) -> Int64Array:
        """Return the cell key [N] of each of the resized `images` [N, 1, height, width]."""
        pixels = images.reshape(len(images), -1)
        return (self._grey_levels.take(pixels) @ _HASH_MULTIPLIERS[: pixels.shape[1]] >> 1).astype(np.int64)


def compute_objective(keys: NDArray[np.integer]) -> float:
    """Return H / L for a sample whose screens have the cell keys `keys` [N]."""
    counts = np.unique(keys, return_counts=True)[1]
    if len(counts) == 1:
        return 0.0
    fractions = counts / len(keys)
    entropy = -float(fractions @ np.log(fractions)) / math.log(len(counts))
    return entropy / math.sqrt(abs(len(counts) / (TARGET_CELL_FRACTION * len(keys)) - 1) + 1)


def fit_scale(screens: Uint8Array, proposal_count: int, generator: np.random.Generator) -> Downscale:
    """Return the best of `proposal_count` downscalings for `screens` [N, 210, 160].

    The first proposal is uniform. Each later one is geometric, with its mean at the best so far.
    """
    chunks = [
        _compute_integral_images(screens[start : start + _CHUNK_SIZE]) for start in range(0, len(screens), _CHUNK_SIZE)
    ]
    minimum, maximum = np.array([1, 1, 2]), np.array([SCREEN_SPEC.width - 1, SCREEN_SPEC.height - 1, 255])
    proposal = best = Downscale(*generator.integers(minimum, maximum + 1).tolist())
    tried, best_value = set(), 0.0
    for _ in range(proposal_count):
        tried.add(proposal)
        # H is at most 1, so a proposal with more than `max_cells` cells cannot exceed `best_value`.
        max_cells = TARGET_CELL_FRACTION * len(screens) / max(best_value, 1e-3) ** 2
        if (value := _evaluate_scale(chunks, proposal, max_cells)) >= best_value:
            best, best_value = proposal, value
        means = np.maximum([best.width + 1, best.height + 1, best.depth], [8, 10.5, 12])
        while proposal in tried or not all((minimum <= proposal) & (proposal <= maximum)):
            proposal = Downscale(*generator.geometric(1 / means).tolist())
    return best


def _compute_integral_images(screens: Uint8Array) -> NDArray[np.float32]:
    """Return the integral images [211, 161, N]. The sums stay below 2 ** 24, so float32 holds them exactly."""
    return np.stack([cv2.integral(screen, sdepth=cv2.CV_32F) for screen in screens]).transpose(1, 2, 0).copy()


def _evaluate_scale(chunks: list[NDArray[np.float32]], scale: Downscale, max_cells: float) -> float:
    """Return the objective of `scale` on the integral images `chunks`, or -1 as soon as it exceeds `max_cells`."""
    keys, distinct_keys = [], set()
    for integrals in chunks:
        keys.append(_hash_downscaled(integrals, *scale, _HASH_MULTIPLIERS.view(np.uint32)))
        distinct_keys.update(keys[-1].tolist())
        if len(distinct_keys) > max_cells:
            return -1.0
    return compute_objective(np.concatenate(keys))


@numba.njit
def _hash_downscaled(
    integrals: NDArray[np.float32], width: int, height: int, depth: int, multipliers: NDArray[np.uint32]
) -> NDArray[np.uint32]:
    """Return a hash [N] of each area-averaged, quantised screen, from bilinear samples of its integral image."""
    rows, columns, count = integrals.shape[0] - 1, integrals.shape[1] - 1, integrals.shape[2]
    inverse_area, level_scale = np.float32(width * height / (rows * columns)), np.float32(depth / 255)
    above, below = np.zeros((width + 1, count), np.float32), np.zeros((width + 1, count), np.float32)
    keys = np.zeros(count, np.uint32)
    for row in range(height):
        y = min((row + 1) * rows // height, rows - 1)
        y_fraction = np.float32((row + 1) * rows / height - y)
        for column in range(width):
            x = min((column + 1) * columns // width, columns - 1)
            x_fraction, multiplier = np.float32((column + 1) * columns / width - x), multipliers[row * width + column]
            a, b, c, d = integrals[y, x], integrals[y, x + 1], integrals[y + 1, x], integrals[y + 1, x + 1]
            corner, left, upper, upper_left = below[column + 1], below[column], above[column + 1], above[column]
            for i in range(count):
                top = a[i] + x_fraction * (b[i] - a[i])
                corner[i] = top + y_fraction * (c[i] + x_fraction * (d[i] - c[i]) - top)
            for i in range(count):
                grey = np.rint(((corner[i] - left[i]) - (upper[i] - upper_left[i])) * inverse_area)
                keys[i] += np.uint32(np.int32(grey * level_scale + np.float32(1e-3))) * multiplier
        above, below = below, above
    return keys
