"""The specification of the image that an emulator outputs, and its reference implementation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import cv2
import numpy as np

from repro.arrays import Uint8Array


@dataclass(frozen=True)
class ImageSpec:
    """How to convert screens to an image: its size, grayscale or RGB, max-pooling and cropping."""

    height: int = 84
    width: int = 84
    color: bool = False
    pooled_frames: int = 2
    """The number of most recent screens whose per-channel maximum forms the image. Pooling removes flicker."""
    cropped_rows: tuple[int, int] = (0, 0)
    """The numbers of rows removed from the top and the bottom of the screen."""
    carried_frames: int = 0
    """How many of the `pooled_frames` come from earlier steps, because a step has fewer frames than are pooled."""
    rendered: bool = False
    """Whether a Gymnasium environment's screen is the result of its `render`, instead of its observation."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The image's (channels, height, width)."""
        return (3 if self.color else 1, self.height, self.width)


def make_image(screens: Sequence[Uint8Array], spec: ImageSpec) -> Uint8Array:
    """Convert RGB `screens`, each [H, W, 3], to an image of `spec.shape`.

    The order is that of the papers' code: crop, max-pool, convert to grayscale, then resize with area interpolation.
    """
    top, bottom = spec.cropped_rows
    image: Any = reduce(np.maximum, (screen[top : len(screen) - bottom] for screen in screens))
    if not spec.color:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if image.shape[:2] != (spec.height, spec.width):
        image = cv2.resize(image, (spec.width, spec.height), interpolation=cv2.INTER_AREA)
    return image.transpose(2, 0, 1) if spec.color else image[None]
