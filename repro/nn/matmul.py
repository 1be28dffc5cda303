"""A single-threaded float32 matrix product for compiled loops, which gathers its left rows and scatters its output.

A BLAS would need those rows copied, and packs the right matrix again on every call.
"""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

from repro.nn.intrinsics import HAS_AVX512, TILE_ROWS, VECTOR_WIDTH, multiply_tile, multiply_wide_tile

Float32Array = NDArray[np.float32]

CACHE_LINE_FLOATS = 16


def can_run_kernels(tensor: torch.Tensor) -> bool:
    """Return whether compiled loops may read `tensor`: it is on a CPU, and no graph is being traced."""
    return not torch.compiler.is_compiling() and not torch.jit.is_tracing() and tensor.is_cpu


@njit(nogil=True, cache=True)
def allocate_aligned(row_count: int, column_count: int) -> Float32Array:
    """Return an uninitialized matrix that starts at a cache line."""
    memory = np.empty(row_count * column_count + CACHE_LINE_FLOATS, np.float32)
    start = -(np.int64(memory.ctypes.data) // 4) % CACHE_LINE_FLOATS
    return memory[start : start + row_count * column_count].reshape(row_count, column_count)


@njit(nogil=True, cache=True)
def allocate_padded(row_count: int, column_count: int) -> Float32Array:
    """Return a matrix with CACHE_LINE_FLOATS unused columns, so that a column does not map to a single cache set."""
    return allocate_aligned(row_count, column_count + CACHE_LINE_FLOATS)


def pad_matrix(matrix: torch.Tensor) -> Float32Array:
    """Return a copy of `matrix` as a right operand of `multiply_matrices`."""
    padded: Float32Array = allocate_padded(*matrix.shape)
    padded[:, : matrix.shape[1]] = matrix.detach().numpy()
    return padded


@njit(nogil=True, cache=True)
def multiply_matrices(
    left: Float32Array,
    left_offsets: NDArray[np.int64],
    left_step: int,
    right: Float32Array,
    output: Float32Array,
    output_offsets: NDArray[np.int64],
    add: bool,
) -> None:
    """Multiply the rows of `left` at `left_offsets` by `right` into the rows of `output` at `output_offsets`.

    Offsets count elements, and `left_step` is the distance between the elements of a left row. `right` comes from
    `allocate_padded`, with a multiple of VECTOR_WIDTH columns. With `add`, the products are added to `output`.
    """
    depth, right_step = right.shape
    column, width, row_count = 0, right_step - CACHE_LINE_FLOATS, len(left_offsets)
    while column < width:
        is_wide = HAS_AVX512 and column + 2 * VECTOR_WIDTH <= width
        for row in range(0, row_count, TILE_ROWS):
            operands = (
                left.ctypes.data,
                left_offsets.ctypes.data + 8 * row,
                left_step,
                right.ctypes.data + 4 * column,
                right_step,
                depth,
                output.ctypes.data + 4 * column,
                output_offsets.ctypes.data + 8 * row,
                row_count - row,
                add,
            )
            if is_wide:
                multiply_wide_tile(*operands)
            else:
                multiply_tile(*operands)
        column += VECTOR_WIDTH * (1 + is_wide)
