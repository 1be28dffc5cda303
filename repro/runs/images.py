"""Renders and encodes a run's visitation map and episode clip."""

import io
import math
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from repro.arrays import Int64Array
from repro.envs.ram_maps import RamMap

MAP_WIDTH = 1080
CLIP_FRAMES = 600
"""The maximum length of a clip. A longer episode is subsampled."""
_MIN_LEVEL_ASPECT_RATIO = 4
_BACKGROUND_COLOR, _UNVISITED_COLOR, _LABEL_COLOR = (255, 255, 255), (40, 40, 48), (200, 200, 200)
COLOR_BAR_HEIGHT = 70
_COLOR_BAR_MARGIN, _MAX_COLOR_BAR_WIDTH = 56, 560
_COLOR_BAR_KEY = "color_bar"
"""The PNG text chunk that marks a map with a color bar."""


def draw_map(ram_map: RamMap, counts: Int64Array, unit: str) -> Image.Image:
    """Return `counts` [room, y, x] of `unit` as a log-scale heat map in `ram_map.layout`, with a color bar."""
    layout, counts = _crop_to_visited(counts) if ram_map.is_scrolling else (ram_map.layout, counts)
    row_count, column_count = (max(axis) + 1 for axis in zip(*layout.values(), strict=True))
    width = MAP_WIDTH if ram_map.is_scrolling else min(MAP_WIDTH // column_count, max(240, 2 * counts.shape[2]))
    height = width * counts.shape[1] // counts.shape[2]
    max_count = max(int(counts.max()), 1)
    colors = _get_colors(np.log1p(counts) / math.log1p(max_count))
    colors[counts == 0] = _UNVISITED_COLOR
    image = Image.new("RGB", (column_count * width, row_count * height), _BACKGROUND_COLOR)
    for room, (row, column) in layout.items():
        tile = Image.fromarray(colors[room]).resize((width - 2, height - 2), Image.Resampling.NEAREST)
        ImageDraw.Draw(tile).text((3, 1), ram_map.format_room_name(room), _LABEL_COLOR)
        image.paste(tile, (column * width + 1, row * height + 1))
    tick_counts = [max_count, *(10**exponent for exponent in range(len(str(max_count))))]
    ticks = {f"{count:,}": math.log1p(count) / math.log1p(max_count) for count in tick_counts}
    return _add_color_bar(image, f"{unit} (logarithmic)", ticks)


def ensure_color_bar(encoded_map: bytes) -> bytes:
    """Return the PNG `encoded_map` with a color bar. A map stored without one has no counts, so it gets no numbers."""
    image = Image.open(io.BytesIO(encoded_map))
    if _COLOR_BAR_KEY in image.info:
        return encoded_map
    return encode_png(_add_color_bar(image, "visit count (logarithmic)", {"fewest": 0.0, "most": 1.0}))


def _get_colors(intensities: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Return the RGB colors [..., 3] of `intensities` [...] between 0 and 1."""
    return colormaps["inferno"](0.3 + 0.7 * intensities, bytes=True)[..., :3]


def _add_color_bar(image: Image.Image, title: str, ticks: Mapping[str, float]) -> Image.Image:
    """Return `image` above a color bar. `ticks` are intensities by label, and an earlier one wins an overlap."""
    result = Image.new("RGB", (image.width, image.height + COLOR_BAR_HEIGHT), _BACKGROUND_COLOR)
    result.paste(image)
    result.info[_COLOR_BAR_KEY] = title
    width = max(min(image.width - 2 * _COLOR_BAR_MARGIN, _MAX_COLOR_BAR_WIDTH), 1)
    left, top = (image.width - width) // 2, image.height + 28
    result.paste(Image.fromarray(_get_colors(np.tile(np.linspace(0, 1, width), (12, 1)))), (left, top))
    draw, font = ImageDraw.Draw(result), ImageFont.load_default(18)
    draw.text((image.width // 2, top - 4), title, "black", font, anchor="md")
    spans: list[tuple[float, float]] = []
    for label, intensity in ticks.items():
        x, half_width = left + round(intensity * (width - 1)), font.getlength(label) / 2 + 4
        if all(abs(x - other_x) > half_width + other_half_width for other_x, other_half_width in spans):
            spans.append((x, half_width))
            draw.line([(x, top + 12), (x, top + 16)], "black")
            draw.text((x, top + 17), label, "black", font, anchor="ma")
    return result


def _crop_to_visited(counts: Int64Array) -> tuple[Mapping[int, tuple[int, int]], Int64Array]:
    """Return a layout with one row per visited level, and `counts` cropped just past the largest visited x."""
    levels, _, x_positions = counts.nonzero()
    length = max(x_positions.max(initial=0) + 2, _MIN_LEVEL_ASPECT_RATIO * counts.shape[1])
    return {level: (row, 0) for row, level in enumerate(np.unique(levels).tolist() or [0])}, counts[..., :length]


def encode_png(image: Image.Image) -> bytes:
    """Encode `image` as a PNG, which records whether it has a color bar."""
    metadata = PngInfo()
    if _COLOR_BAR_KEY in image.info:
        metadata.add_text(_COLOR_BAR_KEY, image.info[_COLOR_BAR_KEY])
    image.save(file := io.BytesIO(), "PNG", pnginfo=metadata)
    return file.getvalue()


def encode_clip(screens: Iterable[NDArray[np.uint8]]) -> bytes:
    """Encode RGB `screens` [H, W, 3] as a GIF, the only animated format that TensorBoard displays."""
    first, *rest = (Image.fromarray(screen).quantize(method=Image.Quantize.FASTOCTREE) for screen in screens)
    first.save(file := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=60, loop=0)
    return file.getvalue()
