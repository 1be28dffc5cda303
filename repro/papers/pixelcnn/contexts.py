"""The distinct causal contexts of quantized images, packed into the blocks that the CPU kernels evaluate."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from repro.arrays import Int64Array
from repro.nn.deduplication.hashing import grow_table, intern_key
from repro.nn.matmul import Float32Array

KERNEL_SIZE = 7
CONTEXT_SIZE = KERNEL_SIZE**2 // 2
"""The number of pixels in a kernel window that precede its center in raster order."""
BLOCK_CONTEXTS = 64

_MARGIN = KERNEL_SIZE // 2
_LEVEL_BITS = 3
_ROW_BITS = KERNEL_SIZE * _LEVEL_BITS


@njit(nogil=True, cache=True)
def _pack_rows(levels: NDArray[np.uint8], padded: NDArray[np.uint8], packed_rows: Int64Array) -> None:
    """Copy `levels` [size, size] into `padded`, and the KERNEL_SIZE pixels around each pixel into `packed_rows`."""
    size = len(levels)
    for y in range(size):
        packed = 0
        for x in range(size + _MARGIN):
            padded[y + _MARGIN, x + _MARGIN] = level = levels[y, x] if x < size else 0
            packed = (packed << _LEVEL_BITS | level) & ((1 << _ROW_BITS) - 1)
            packed_rows[y + _MARGIN, max(x - _MARGIN, 0)] = packed


@njit(nogil=True, cache=True)
def count_contexts(levels: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Float32Array, Int64Array]:
    """Find the distinct (causal context, level) pairs of each group of `levels` [groups, images, size, size].

    Returns their pixels [blocks, CONTEXT_SIZE + 1, BLOCK_CONTEXTS] in raster order, with the predicted one last; their
    counts in each image [blocks, images, BLOCK_CONTEXTS], which are 0 for padding; and each group's first block
    [groups + 1]. Within a group, the pairs are in the order of their first occurrence.
    """
    group_count, image_count, size, _ = levels.shape
    max_blocks = group_count * -(-image_count * size * size // BLOCK_CONTEXTS)
    pixels = np.zeros((max_blocks, CONTEXT_SIZE + 1, BLOCK_CONTEXTS), np.uint8)
    counts = np.zeros((max_blocks, image_count, BLOCK_CONTEXTS), np.float32)
    block_starts = np.zeros(group_count + 1, np.int64)
    padded = np.zeros((size + _MARGIN, size + 2 * _MARGIN), np.uint8)
    rows = np.zeros((size + _MARGIN, size), np.int64)
    keys, slots = grow_table(np.empty((0, 2), np.int64), 0, size * size * image_count)
    for group in range(group_count):
        slots[:], count, first_block = -1, 0, block_starts[group]
        for image in range(image_count):
            _pack_rows(levels[group, image], padded, rows)
            for y in range(size):
                for x in range(size):
                    keys[count, 0] = (rows[y, x] << _ROW_BITS | rows[y + 1, x]) << _ROW_BITS | rows[y + 2, x]
                    keys[count, 1] = rows[y + _MARGIN, x] >> _MARGIN * _LEVEL_BITS
                    context = intern_key(keys, slots, count)
                    block, lane = first_block + context // BLOCK_CONTEXTS, context % BLOCK_CONTEXTS
                    counts[block, image, lane] += 1
                    if context == count:
                        count += 1
                        for tap in range(CONTEXT_SIZE + 1):
                            row, column = np.uint64(y + tap // KERNEL_SIZE), np.uint64(x + tap % KERNEL_SIZE)
                            pixels[np.uint64(block), tap, np.uint64(lane)] = padded[row, column]
        block_starts[group + 1] = first_block - (-count // BLOCK_CONTEXTS)
    return pixels, counts, block_starts
