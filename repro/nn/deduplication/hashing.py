"""Kernels that assign ids to the distinct windows of a batch, in order of first appearance.

A hash only chooses where to look: two windows get the same id if and only if their contents are equal. Most windows
equal the one at the same position in the preceding sample, and take its id without a lookup.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from repro.nn.intrinsics import load_word

Indices = NDArray[np.int32]

WORD_BYTES = 8
_EMPTY = -1
_EXEMPT_IMAGES = 3
"""The first images of a batch hold its backgrounds, so this many may be entirely distinct."""
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=64) | 1


@njit(inline="always")
def intern_key(keys: NDArray, slots: Indices, candidate: int) -> int:
    """Return the id of the stored key that equals `keys[candidate]`, which is stored if there is none."""
    digest, mask, row = 0, len(slots) - 1, np.uint64(candidate)
    for column in range(keys.shape[1]):
        word = np.int64(keys[row, column])
        digest += (word ^ (word >> 32)) * _MULTIPLIERS[column & 63]
    slot = ((digest ^ (digest >> 32)) * _MULTIPLIERS[0] >> 32) & mask
    while slots[slot] != _EMPTY:
        stored, difference = slots[slot], 0
        for column in range(keys.shape[1]):
            difference |= keys[np.uint64(stored), column] ^ keys[row, column]
        if difference == 0:
            return stored
        slot = (slot + 1) & mask
    slots[slot] = candidate
    return candidate


@njit(nogil=True, cache=True)
def grow_table(keys: NDArray, count: int, min_capacity: int) -> tuple[NDArray, Indices]:
    """Return larger keys and slots that hold the first `count` of `keys`."""
    capacity = 1024
    while capacity < 2 * min_capacity:
        capacity *= 2
    grown, slots = np.empty((capacity, keys.shape[1]), keys.dtype), np.full(2 * capacity, _EMPTY, np.int32)
    for key in range(count):
        for column in range(keys.shape[1]):
            grown[key, column] = keys[key, column]
        intern_key(grown, slots, key)
    return grown, slots


@njit(nogil=True, cache=True)
def _find_changed_words(plane: int, lag: int, width: int, changed_words: NDArray[np.int64]) -> None:
    """For each row at address `plane`, set bit i % 64 if its word i differs from the one `lag` bytes earlier."""
    word_count = width // WORD_BYTES
    for y in range(len(changed_words)):
        line = plane + y * width
        tail = line + width - WORD_BYTES
        changed = np.int64(load_word(tail) != load_word(tail - lag)) << (word_count & 63)
        for word in range(word_count):
            address = line + word * WORD_BYTES
            changed |= np.int64(load_word(address) != load_word(address - lag)) << (word & 63)
        changed_words[y] = changed


@njit(nogil=True, cache=True, error_model="numpy")
def _enumerate_changed_patches(
    plane: int,
    lag: int,
    is_first: bool,
    geometry: tuple[int, int, int, int, int],
    changed_words: NDArray[np.int64],
    keys: NDArray[np.int64],
    slots: Indices,
    count: int,
    ids: Indices,
) -> int:
    """Update `ids` for the patches of one channel that differ from the preceding image's. Returns the new `count`."""
    channel, channels, width, stride, position_factor = geometry
    kernel, height = keys.shape[1] - 1, len(changed_words)
    mask = -1 if kernel == WORD_BYTES else (1 << 8 * kernel) - 1
    for row in range(len(ids)):
        top, changed = row * stride, 0
        for y in range(kernel):
            changed |= changed_words[np.uint64(top + y)]
        for column in range(ids.shape[1] // channels if changed else 0):
            left = column * stride
            if not (changed >> (left // WORD_BYTES & 63) | changed >> ((left + kernel - 1) // WORD_BYTES & 63)) & 1:
                continue
            x = min(left, width - WORD_BYTES)  # no load passes the end of the row
            corner, shift, difference, key = plane + top * width + x, 8 * (left - x), 0, np.uint64(count)
            for y in range(WORD_BYTES):  # a constant bound, so that the loop is unrolled
                if y < kernel:
                    word = load_word(corner + y * width)
                    difference |= word ^ load_word(corner + y * width - lag)
                    keys[key, y] = (word >> shift) & mask
            if (difference >> shift) & mask or is_first:
                keys[key, np.uint64(kernel)] = channel * height * width + (top * width + left) * position_factor
                ids[row, np.uint64(column * channels + channel)] = patch_id = intern_key(keys, slots, count)
                count += patch_id == count
    return count


@njit(nogil=True, cache=True)
def enumerate_patches(
    pixels: NDArray[np.uint8],
    starts: NDArray[np.int64],
    shape: tuple[int, int, int],
    kernel: int,
    stride: int,
    by_position: bool,
    max_fraction: float,
) -> tuple[Indices, NDArray[np.int64]]:
    """Assign ids to the `kernel` x `kernel` patches of each channel of the images of `shape` at `starts` in `pixels`.

    Returns the ids [images, rows, columns * channels] and the distinct patches [count, kernel + 1]: one word of pixels
    for each row, then the flat index of the patch's corner if `by_position`, or else of its channel's. `kernel` is at
    most WORD_BYTES, and the width at least that. Both are empty once more than `max_fraction` are distinct.
    """
    channels, height, width = shape
    rows, columns = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    per_image, count = channels * rows * columns, 0
    ids = np.empty((len(starts), rows, columns * channels), np.int32)
    keys, slots = grow_table(np.empty((0, kernel + 1), np.int64), 0, per_image)
    flat_ids, changed_words = ids.reshape(len(starts), -1), np.full(height, -1)
    for image in range(len(starts)):
        if count > per_image * (_EXEMPT_IMAGES + max_fraction * image):
            return ids[:0], keys[:0]
        if count + per_image > len(keys):
            keys, slots = grow_table(keys, count, count + per_image)
        for index in range(per_image if image else 0):
            flat_ids[image, index] = flat_ids[image - 1, index]
        lag = starts[image] - starts[max(image - 1, 0)]
        for channel in range(channels):
            plane = np.int64(pixels.ctypes.data) + starts[image] + channel * height * width
            if image:
                _find_changed_words(plane, lag, width, changed_words)
            geometry = channel, channels, width, stride, int(by_position)
            count = _enumerate_changed_patches(
                plane, lag, image == 0, geometry, changed_words, keys, slots, count, ids[image]
            )
    return ids, keys[:count]


@njit(nogil=True, cache=True)
def enumerate_windows(grid: Indices, kernel: tuple[int, int], stride: tuple[int, int]) -> tuple[Indices, Indices]:
    """Return the window ids [samples, rows, columns] of `grid` [samples, H, W], and the distinct ones [count, taps]."""
    sample_count, height, width = grid.shape
    rows, columns = (height - kernel[0]) // stride[0] + 1, (width - kernel[1]) // stride[1] + 1
    ids, count = np.empty((sample_count, rows, columns), np.int32), 0
    keys, slots = np.empty((0, kernel[0] * kernel[1]), np.int32), np.empty(0, np.int32)
    values, changed = grid.reshape(sample_count, -1), np.ones(width, np.int32)
    tap_offsets = np.array([y * width + x for y in range(kernel[0]) for x in range(kernel[1])], np.uint32)
    for sample in range(sample_count):
        if count + rows * columns > len(keys):
            keys, slots = grow_table(keys, count, count + rows * columns)
        for row in range(rows):
            if sample:
                changed[:] = 0
                for y in range(row * stride[0], row * stride[0] + kernel[0]):
                    for x in range(width):
                        changed[x] |= grid[sample, y, x] ^ grid[sample - 1, y, x]
            for column in range(columns):
                difference = 0
                for x in range(kernel[1]):
                    difference |= changed[np.uint64(column * stride[1] + x)]
                if difference == 0:
                    ids[sample, row, column] = ids[sample - 1, row, column]
                    continue
                corner = np.uint64(row * stride[0] * width + column * stride[1])
                for tap in range(len(tap_offsets)):
                    keys[np.uint64(count), tap] = values[sample, corner + tap_offsets[tap]]
                window_id = intern_key(keys, slots, count)
                ids[sample, row, column] = window_id
                count += window_id == count
    return ids, keys[:count]


@njit(nogil=True, cache=True)
def enumerate_products(windows: Indices, input_count: int) -> tuple[Indices, Indices, Indices]:
    """Assign ids to the distinct inputs of each tap of `windows` [count, taps], as `kernels.run_forward` takes them."""
    count, tap_count = windows.shape
    sources, tap_starts = np.empty(windows.size + 1, np.int32), np.zeros(tap_count + 1, np.int32)
    products, latest, total = np.empty((tap_count, count), np.int32), np.full(input_count, _EMPTY, np.int32), 0
    for window in range(count):
        for tap in range(tap_count):
            products[tap, window] = windows[window, tap]
    for tap in range(tap_count):
        start = total
        for window in range(count):
            source = np.uint32(products[tap, window])
            is_new = latest[source] < start
            product = total if is_new else latest[source]
            latest[source], sources[total], products[tap, window] = product, source, product - start
            total += is_new
        tap_starts[tap + 1] = total
    return sources[:total], tap_starts, products
