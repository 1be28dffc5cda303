"""The compiled Atari emulator behind the `VectorEmulator` interface."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.emulators import vcs
from repro.emulators.base import EmulatorBuffers, VectorEmulator
from repro.emulators.games import read_rom
from repro.emulators.image import ImageSpec
from repro.emulators.vcs.games import ALL_ACTIONS
from repro.emulators.vcs.preprocessing import load_palette
from repro.emulators.vcs.state import HEIGHT, WIDTH
from repro.errors import ReproError, SettingError


def get_compiled_game(rom: str) -> vcs.Game:
    """Return the definition of the ROM id `rom`. Raise `SettingError` if the compiled emulator does not support it."""
    if rom not in vcs.GAMES:
        raise SettingError(f"The compiled Atari does not support '{rom}'. Supported ROMs: {', '.join(vcs.GAMES)}.")
    return vcs.GAMES[rom]


def is_certified(rom: str) -> bool:
    """Return whether the installed ROM with id `rom` is the one that passed the full comparison with ALE."""
    return rom in vcs.GAMES and vcs.is_certified(rom, read_rom(rom))


class CompiledAtariEmulator(VectorEmulator):
    """`num_envs` environments of the ROM id `rom` on up to `threads` threads. `image_spec=None` disables rendering.

    The action set is the game's minimal one, unless `full_action_space`.
    """

    backend = "vcs"

    def __init__(
        self, rom: str, num_envs: int, image_spec: ImageSpec | None, threads: int, full_action_space: bool = False
    ) -> None:
        game, rom_bytes = get_compiled_game(rom), read_rom(rom)
        if full_action_space:
            game = replace(game, actions=ALL_ACTIONS)  # the kernel reads actions from a table, so it is not recompiled
        self.image_spec = spec = image_spec
        rows = HEIGHT - sum(spec.cropped_rows) if spec else HEIGHT
        # The kernel only downscales. An image larger than the screen is rendered at screen size and upscaled by OpenCV.
        self._needs_upscaling = spec is not None and (spec.height > rows or spec.width > WIDTH)
        image_format = None
        if spec is not None:
            height, width = (rows, WIDTH) if self._needs_upscaling else (spec.height, spec.width)
            image_format = vcs.ImageFormat(
                height, width, spec.color, spec.pooled_frames, spec.carried_frames, spec.cropped_rows
            )
        self._batch = batch = vcs.Batch(game, rom_bytes, num_envs, image_format, min(threads, num_envs))
        self._images = np.zeros((num_envs, *spec.shape), np.uint8) if spec and self._needs_upscaling else batch.images
        self.num_actions = len(batch.game.actions)
        self.buffers = EmulatorBuffers(
            *map(torch.from_numpy, (self._images, batch.ram, batch.raw_reward, batch.lives, batch.game_over))
        )
        self.reset_all()

    def step_async(self, actions: Tensor) -> None:
        self._batch.step_async(actions.numpy())

    def step_wait(self) -> None:
        self._batch.step_wait()
        self._upscale_images()

    def reset(self, env_mask: Tensor, noops: Tensor) -> None:
        self._batch.reset(env_mask.numpy(), noops.numpy())
        self._upscale_images()

    def snapshot(self, env_indices: NDArray[np.int64]) -> NDArray[np.uint8]:
        return self._batch.snapshot(env_indices)

    def restore(self, env_indices: NDArray[np.int64], snapshots: NDArray[np.uint8]) -> None:
        try:
            self._batch.restore(env_indices, snapshots)
        except ValueError as error:
            raise ReproError(f"{error} They come from another game, backend or version.") from error

    def get_carried_screens(self) -> NDArray[np.uint8]:
        return self._batch.carried_screens.copy()

    def set_carried_screens(self, screens: NDArray[np.uint8]) -> None:
        self._batch.carried_screens[:] = screens

    def render(self) -> NDArray[np.uint8]:
        screens = np.concatenate([self._batch.get_last_screen(index) for index in range(self.num_envs)])
        return np.asarray(cv2.applyColorMap(screens, load_palette()[:, None]), np.uint8).reshape(-1, HEIGHT, WIDTH, 3)

    def close(self) -> None:
        self._batch.close()

    def _upscale_images(self) -> None:
        if self._needs_upscaling:
            for source, target in zip(self._batch.images, self._images, strict=True):
                image = cv2.resize(source.transpose(1, 2, 0), target.shape[:0:-1], interpolation=cv2.INTER_AREA)
                target[:] = np.atleast_3d(image).transpose(2, 0, 1)
