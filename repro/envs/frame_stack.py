"""The frame stack: the most recent images of each environment."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


class FrameStack:
    """A uint8 buffer of `shape` on `device`. `observation` is its view as [N, stack * channels, height, width].

    On a CPU it copies with NumPy. Torch would wake its thread pool, which then spins on the emulator's cores.
    """

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.slots = torch.zeros(shape, dtype=torch.uint8, device=device)
        """[N, stack, channels, height, width], with the newest image last."""
        self.observation = self.slots.flatten(1, 2)
        self._slot_views: Any = list(self.slots.numpy().swapaxes(0, 1)) if self.slots.is_cpu else self.slots.unbind(1)

    def push(self, images: Tensor) -> None:
        """Append `images` [N, channels, height, width] and drop the oldest ones."""
        if self.slots.is_cpu:
            for slot, newer_image in zip(self._slot_views, [*self._slot_views[1:], images.numpy()], strict=True):
                slot[:] = newer_image
        else:
            device_images = images.to(self.slots.device, non_blocking=True)
            self.slots.copy_(torch.stack([*self._slot_views[1:], device_images], 1))

    def reset(self, images: Tensor, env_mask: Tensor, fill: bool) -> None:
        """Start a new stack from `images` [N, channels, height, width] where `env_mask` [N] is True.

        The older slots are copies of the image if `fill`, and otherwise zeros.
        """
        env_indices = env_mask.numpy().nonzero()[0]
        initial_stacks = np.zeros((len(env_indices), *self.slots.shape[1:]), np.uint8)
        initial_stacks[:, 0 if fill else -1 :] = images.numpy()[env_indices, None]
        if self.slots.is_cpu:
            self.slots.numpy()[env_indices] = initial_stacks
        else:
            self.slots[torch.from_numpy(env_indices)] = torch.from_numpy(initial_stacks).to(self.slots.device)

    def copy(self) -> Tensor:
        """Return a copy of `observation`."""
        return torch.from_numpy(self.observation.numpy().copy()) if self.slots.is_cpu else self.observation.clone()
