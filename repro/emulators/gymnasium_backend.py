"""Adapts a Gymnasium environment with discrete actions and image observations to the `Emulator` interface."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import cv2
import gymnasium
import numpy as np
from gymnasium import spaces

from repro.arrays import Uint8Array
from repro.emulators.gymnasium_loader import make_gymnasium_env
from repro.emulators.single import Emulator, Screen
from repro.errors import ReproError, SettingError

MAX_ACTION_COUNT = 256
"""A recorded episode stores one byte per action."""
_IMAGE_KEYS = ("image", "pixels", "rgb", "screen")
"""In order of priority, the keys that select among several images of a `Dict` observation."""
_MINIGRID_MAXIMA = (10, 5, 3)
"""The largest object, color and state codes of a MiniGrid cell. Its observation space declares 255 for each."""
_NO_RAM = np.zeros(0, np.uint8)


@dataclass(frozen=True)
class ImageLayout:
    """Where the image is in an observation, and how its axes and values convert to a `Screen`."""

    key: str | None
    """The entry of a `Dict` observation."""
    height: int
    width: int
    channels: int
    is_channels_first: bool
    low: float
    high: tuple[float, ...]
    """The values that become 0 and 255. `high` has one value, or one per channel."""

    def scale_values(self, image: np.ndarray) -> Uint8Array:
        """Map the values of `image` [H, W] or [H, W, C] from [`low`, `high`] to bytes."""
        scaled = (image - self.low) * (255 / (np.array(self.high) - self.low))
        return (scaled + 0.5).clip(0, 255).astype(np.uint8, order="C")


@dataclass(frozen=True)
class EnvDescription:
    """The spaces of a Gymnasium environment, and the action repeat that it applies itself."""

    layout: ImageLayout
    num_actions: int
    first_action: int
    frame_skip: int
    """The emulator frames in one call of `step`."""
    has_sticky_actions: bool
    is_atari: bool


def describe_env(name: str) -> EnvDescription:
    """Create the environment `name` and return its description. Raise `SettingError` for an unsupported space."""
    with closing(make_gymnasium_env(name)) as env:
        actions = env.action_space
        if not isinstance(actions, spaces.Discrete) or actions.n > MAX_ACTION_COUNT:
            raise SettingError(
                f"env={name} has the action space {actions}. Only Discrete, with at most {MAX_ACTION_COUNT} actions, "
                "is supported."
            )
        ale = getattr(env.unwrapped, "ale", None)
        frame_skip, has_sticky_actions = 1, False
        if ale is not None:
            own_skip = getattr(env.unwrapped, "_frameskip", 1)
            # A pair is the half-open range of a random frame skip, which counts as its mean.
            frame_skip = (sum(own_skip) - 1) // 2 if isinstance(own_skip, tuple) else own_skip
            has_sticky_actions = ale.getFloat("repeat_action_probability") > 0
        wrapper = env
        while isinstance(wrapper, gymnasium.Wrapper):
            if isinstance(wrapper, gymnasium.wrappers.AtariPreprocessing):
                frame_skip *= wrapper.frame_skip
            elif isinstance(wrapper, gymnasium.wrappers.MaxAndSkipObservation):
                frame_skip *= wrapper._skip
            has_sticky_actions |= isinstance(wrapper, gymnasium.wrappers.StickyAction)
            wrapper = wrapper.env
        layout = _find_image_layout(env, name)
    return EnvDescription(layout, int(actions.n), int(actions.start), frame_skip, has_sticky_actions, ale is not None)


def _find_image_layout(env: gymnasium.Env, name: str) -> ImageLayout:
    space = env.observation_space
    entries: Any = space.spaces if isinstance(space, spaces.Dict) else {None: space}
    keys = [key for key, entry in entries.items() if _is_image_space(entry)]
    if len(keys) > 1:
        keys = [key for key in _IMAGE_KEYS if key in keys][:1]
    if not keys:
        raise SettingError(
            f"env={name} has the observation space {space}. Expected an image: a Box with finite bounds and the shape "
            "[H, W], [H, W, C] or [C, H, W], where C is 1 or 3. A Dict must have one image, or one with a key in "
            f"{_IMAGE_KEYS}. To convert the space, apply a wrapper in env=FILE.py."
        )
    box = entries[keys[0]]
    is_channels_first = len(box.shape) == 3 and box.shape[2] not in (1, 3)
    height, width, channels = (*box.shape[1:], box.shape[0]) if is_channels_first else (*box.shape, 1)[:3]
    high = _MINIGRID_MAXIMA if _has_minigrid_codes(env, (height, width, channels)) else (float(box.high.max()),)
    return ImageLayout(keys[0], height, width, channels, is_channels_first, float(box.low.min()), high)


def _is_image_space(space: gymnasium.Space) -> bool:
    if not isinstance(space, spaces.Box) or not space.is_bounded() or space.low.min() == space.high.max():
        return False
    return len(space.shape) == 2 or (len(space.shape) == 3 and bool({space.shape[0], space.shape[2]} & {1, 3}))


def _has_minigrid_codes(env: gymnasium.Env, shape: tuple[int, int, int]) -> bool:
    """Return whether an image of `shape` has one pixel per cell of a MiniGrid view or grid, unlike a rendered one."""
    base: Any = env.unwrapped
    if not any(cls.__name__ == "MiniGridEnv" for cls in type(base).__mro__):
        return False
    view_size = env.get_wrapper_attr("agent_view_size")
    return shape in ((view_size, view_size, 3), (base.width, base.height, 3))


class GymnasiumEmulator(Emulator):
    """One instance of the environment `name`, which is created by the first `reset`. It has no RAM and no snapshots.

    With `render`, screens come from the environment's `render` if it has one, and otherwise from its observations.
    """

    ram_bytes, has_snapshots, reward_dtype = 0, False, np.float64
    is_third_party = True

    def __init__(self, name: str, description: EnvDescription, render: bool) -> None:
        self._name, self._description, self._render = name, description, render
        self.num_actions, self.frame_skip = description.num_actions, description.frame_skip
        self.has_sticky_actions = description.has_sticky_actions
        layout = description.layout
        self._is_full_range = (layout.low, layout.high) == (0, (255,))
        self._scaled_bytes = layout.scale_values(np.arange(256)[:, None, None])
        """A lookup table, which is several times faster than scaling a small image."""
        self._env: Any = None

    def reset(self, seed: int) -> None:
        if self._env is None:
            self._env = make_gymnasium_env(self._name, self._render)
        # Many environments pass the seed to a generator that accepts only a non-negative int32.
        self._observation, self._info = self._env.reset(seed=seed % 2**31)
        self._is_terminated = self.is_truncated = False

    def step(self, actions: Sequence[int], screen_count: int) -> tuple[float, list[Screen]]:
        """Call the environment's `step` once for each `frame_skip` of `actions`, until its episode ends."""
        actions, total_reward, screens = actions[:: self.frame_skip], 0.0, []
        for offset_from_end, action in enumerate(actions, -len(actions)):
            if not (self._is_terminated or self.is_truncated):
                result = self._env.step(self._description.first_action + action)
                self._observation, reward, self._is_terminated, self.is_truncated, self._info = result
                total_reward += float(reward)
            if -offset_from_end <= screen_count:
                screens.append(self.get_screen())
        if not math.isfinite(total_reward):
            raise ReproError(f"env={self._name} returned the reward {total_reward}.")
        return total_reward, screens

    def get_screen(self) -> Screen:
        if self._render and self._env.render_mode == "rgb_array":
            return np.array(self._env.render(), np.uint8)
        layout = self._description.layout
        image = np.asarray(self._observation if layout.key is None else self._observation[layout.key])
        if layout.is_channels_first:
            image = image.transpose(1, 2, 0)
        screen: Any  # always a copy, because an environment may reuse its array
        if self._is_full_range:
            screen = image.astype(np.uint8, order="C")
        else:
            screen = cv2.LUT(image, self._scaled_bytes) if image.dtype == np.uint8 else layout.scale_values(image)
        return screen if layout.channels == 3 else cv2.cvtColor(screen, cv2.COLOR_GRAY2RGB)

    def get_status(self) -> tuple[Uint8Array, int, bool]:
        return _NO_RAM, self._info.get("lives", 1) if self._description.is_atari else 1, self._is_terminated

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
            self._env = None  # ale-py reports a leak for each environment that is still referenced at exit
