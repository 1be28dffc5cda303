"""The format of the output image, and the resize tables that the kernel reads to produce it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from repro.emulators.vcs.state import HEIGHT, WIDTH

SCREEN = np.dtype((np.uint8, (HEIGHT, WIDTH)))

_AXIS_PLAN = np.dtype(
    [
        ("first_source", "i4", (HEIGHT,)),  # per output pixel: its first source pixel
        ("tap_count", "i4", (HEIGHT,)),  # per output pixel: the number of source pixels
        ("weights", "f4", (HEIGHT, 256)),  # per output pixel: the weights of its source pixels
        ("first_output", "i4", (HEIGHT,)),  # per source pixel: the range of output pixels that depend on it
        ("end_output", "i4", (HEIGHT,)),
    ]
)
RESIZE_PLAN = np.dtype(
    [
        *[(name, "i4") for name in ("channels", "height", "width", "pooled_frames", "carried_frames")],
        *[(name, "f4") for name in ("scale", "bias")],
        *[(name, _AXIS_PLAN) for name in ("rows", "columns")],
    ]
)


@dataclass(frozen=True)
class ImageFormat:
    """The per-channel maximum of the last `pooled_frames` screens, greyscale unless `color`, downscaled by area."""

    height: int = HEIGHT
    width: int = WIDTH
    color: bool = True
    pooled_frames: int = 1
    carried_frames: int = 0
    """How many of the `pooled_frames` come from earlier steps."""
    cropped_rows: tuple[int, int] = (0, 0)
    """The numbers of rows removed from the top and the bottom of the screen."""

    def __post_init__(self) -> None:
        rows = self.source_rows
        if not (0 < self.height <= rows and 0 < self.width <= WIDTH and self.pooled_frames > self.carried_frames >= 0):
            raise ValueError(f"{self} must be from 1x1 to {rows}x{WIDTH}, with pooled_frames > carried_frames >= 0.")

    @property
    def source_rows(self) -> int:
        """The height of the cropped screen."""
        return HEIGHT - sum(self.cropped_rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The image's (channels, height, width)."""
        return (3 if self.color else 1, self.height, self.width)

    @property
    def frame_cache_size(self) -> int:
        """The bytes cached per environment: its last screens, their pooled planes and its image. Zeros are black."""
        size = (self.pooled_frames + self.shape[0]) * SCREEN.itemsize + math.prod(self.shape)
        return size + -size % 64

    def build_resize_plan(self) -> NDArray[np.void]:
        """Return the `RESIZE_PLAN` record [1] for this format."""
        resize_plan = np.zeros(1, RESIZE_PLAN)
        resize_plan["channels"], resize_plan["height"], resize_plan["width"] = self.shape
        resize_plan["pooled_frames"], resize_plan["carried_frames"] = self.pooled_frames, self.carried_frames
        # At integer ratios OpenCV sums first and scales once. It rounds halves up only at a ratio of 2x2.
        rows = self.source_rows
        integer_ratio = rows % self.height == 0 and WIDTH % self.width == 0
        source_pixel_count = rows // self.height * (WIDTH // self.width) if integer_ratio else 1
        resize_plan["scale"] = np.float32(1) / np.float32(source_pixel_count)
        resize_plan["bias"] = 0.125 if (2 * self.height, 2 * self.width) == (rows, WIDTH) else 0
        _plan_axis(resize_plan["rows"][0], rows, self.height, integer_ratio)
        resize_plan["rows"]["first_source"] += self.cropped_rows[0]
        _plan_axis(resize_plan["columns"][0], WIDTH, self.width, integer_ratio)
        return resize_plan


def _plan_axis(axis: np.void, source_size: int, target_size: int, integer_ratio: bool) -> None:
    """Fill `axis` with OpenCV's INTER_AREA weights for resizing `source_size` pixels to `target_size`."""
    ratio = 1 / (target_size / source_size)
    axis["first_output"] = target_size
    for output in range(target_size):
        start = output * ratio
        end = start + ratio
        extent = min(ratio, source_size - start)
        overlaps = {pixel: min(pixel + 1, end) - max(pixel, start) for pixel in range(int(start), math.ceil(end))}
        pixels = [pixel for pixel, overlap in overlaps.items() if overlap > 1e-3 and pixel < source_size]
        axis["first_source"][output], axis["tap_count"][output] = pixels[0], len(pixels)
        axis["weights"][output, : len(pixels)] = [1 if integer_ratio else overlaps[pixel] / extent for pixel in pixels]
        axis["first_output"][pixels] = np.minimum(axis["first_output"][pixels], output)
        axis["end_output"][pixels] = output + 1
