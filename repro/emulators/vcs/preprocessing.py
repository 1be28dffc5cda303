"""Convert screens of palette indices to the output image, bit-identical to OpenCV's greyscale and INTER_AREA.

Few pixels change between steps, so the work is incremental. Each environment's frame cache holds the screens of its
last image. Only the pixels that differ are pooled again, and only the output pixels that depend on them are resized
again. The cache is always self-consistent, so a reset or restore need not invalidate it.
"""

import json
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from repro.emulators.mos6502.ir import (
    Value,
    Variable,
    as_value,
    count_trailing_zeros,
    else_,
    for_range,
    if_,
    maximum,
    round_to_even,
    while_,
)
from repro.emulators.mos6502.memory import Array, Record, copy_memory, subroutine
from repro.emulators.vcs.beam import get_line_chunks
from repro.emulators.vcs.image_format import SCREEN
from repro.emulators.vcs.state import HEIGHT

_GREY_WEIGHTS, _GREY_SHIFT = (9798, 19235, 3735), 15


@cache
def load_palette() -> NDArray[np.uint8]:
    """Return the RGB colour of each palette index [256, 3], as measured from ALE. Screens hold only even indices."""
    colors = bytes.fromhex("".join(json.loads(files("repro.emulators.vcs").joinpath("palette.json").read_text())))
    return np.frombuffer(colors, np.uint8).reshape(128, 3).repeat(2, axis=0)


@subroutine
def preprocess_screens(
    resize_plan: Record, screens_address: Value, frame_cache_address: Value, image_address: Value
) -> None:
    """Pool and resize the screens at `screens_address` into `image_address`, and update the frame cache."""
    screens, cached_screens = (
        Array.from_address(screens_address, SCREEN),
        Array.from_address(frame_cache_address, SCREEN),
    )
    planes = cached_screens.offset_by(resize_plan.pooled_frames)
    image = Array(planes.offset_by(resize_plan.channels).pointer, np.uint8)
    changes = Array.allocate(HEIGHT, (np.uint64, (len(get_line_chunks()),)))
    for y in for_range(0, HEIGHT):
        _pool_row(resize_plan, screens, cached_screens, planes, y, changes[y])
    for y in for_range(0, resize_plan.height):
        _resize_row(resize_plan, planes, changes, image, y)
    copy_memory(
        Array.from_address(image_address, np.uint8),
        image,
        resize_plan.channels * resize_plan.height * resize_plan.width,
    )


def _pool_row(
    resize_plan: Record, screens: Array, cached_screens: Array, planes: Array, y: Value, changes: Array
) -> None:
    """Update row `y` of `cached_screens` and `planes`, and set a bit in `changes` for each pixel that changed."""
    changed_masks = [Variable(as_value(0, "i64")) for _ in get_line_chunks()]
    for frame in for_range(0, resize_plan.pooled_frames):
        for bits, (x, length) in zip(changed_masks, get_line_chunks(), strict=True):
            new, old = (source[frame][y].offset_by(x).load_vector(length) for source in (screens, cached_screens))
            bits.set(bits.get() | (new != old).view(f"i{length}").to("i64"))
    for chunk, (bits, (x, length)) in enumerate(zip(changed_masks, get_line_chunks(), strict=True)):
        changes[chunk] = bits.get()
        with if_(bits.get()):
            for frame in for_range(0, resize_plan.pooled_frames):
                cached_screens[frame][y].offset_by(x).store_vector(screens[frame][y].offset_by(x).load_vector(length))
            with while_(bits.get):
                _pool_pixel(resize_plan, screens, planes, y, x + _pop_lowest_bit(bits))


def _pop_lowest_bit(bits: Variable) -> Value:
    value = bits.get()
    bits.set(value & (value - 1))
    return count_trailing_zeros(value)


def _pool_pixel(resize_plan: Record, screens: Array, planes: Array, y: Value, x: Value) -> None:
    colors = Array.from_constant(np.pad(load_palette(), ((0, 0), (0, 1))).astype(np.int32))
    max_rgb = Variable(as_value(0, "<4 x i32>"))
    for frame in for_range(0, resize_plan.pooled_frames):
        max_rgb.set(maximum(max_rgb.get(), colors[screens[frame][y][x]].load_vector(4)))
    rgb = [max_rgb.get().extract_lane(channel) for channel in range(3)]
    with if_(resize_plan.channels == 1):
        weighted = sum(intensity * weight for intensity, weight in zip(rgb, _GREY_WEIGHTS, strict=True))
        planes[0][y][x] = (weighted + (1 << _GREY_SHIFT - 1)) >> _GREY_SHIFT
    with else_():
        for channel, intensity in enumerate(rgb):
            planes[channel][y][x] = intensity


def _resize_row(resize_plan: Record, planes: Array, changes: Array, image: Array, y: Value) -> None:
    rows, columns = resize_plan.rows, resize_plan.columns
    next_output = Variable(0)
    for chunk, (left, _) in enumerate(get_line_chunks()):
        bits = Variable(as_value(0, "i64"))
        for tap in for_range(0, rows.tap_count[y]):
            bits.set(bits.get() | changes[rows.first_source[y] + tap][chunk])
        with while_(bits.get):
            source = left + _pop_lowest_bit(bits)
            for x in for_range(maximum(next_output.get(), columns.first_output[source]), columns.end_output[source]):
                for channel in for_range(0, resize_plan.channels):
                    intensity = _compute_area_mean(resize_plan, planes[channel], y, x)
                    image[(channel * resize_plan.height + y) * resize_plan.width + x] = intensity
            next_output.set(columns.end_output[source])


def _compute_area_mean(resize_plan: Record, plane: Array, y: Value, x: Value) -> Value:
    """Return output pixel (`y`, `x`). It sums in float32 and in OpenCV's order, which determines how ties round."""
    rows, columns = resize_plan.rows, resize_plan.columns
    total = Variable(as_value(0, "float"))
    for row in for_range(0, rows.tap_count[y]):
        pixels = plane[rows.first_source[y] + row].offset_by(columns.first_source[x])
        row_sum = Variable(as_value(0, "float"))
        for column in for_range(0, columns.tap_count[x]):
            row_sum.set(row_sum.get() + pixels[column].to("float") * columns.weights[x][column])
        total.set(total.get() + row_sum.get() * rows.weights[y][row])
    return round_to_even(total.get() * resize_plan.scale + resize_plan.bias)
