"""An oracle baseline for Mario: the reward is the player's horizontal displacement in pixels, read from RAM."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.envs.ram_maps import require_ram_map
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.validation import PositiveInt


@dataclass(frozen=True)
class XPositionSettings:
    """The settings of `bonus=x_position`."""

    name: Literal["x_position"]
    longest_move: PositiveInt
    """The maximum displacement per step, in pixels. A larger one is a pipe or a respawn, and has reward 0."""

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return XPosition(self, spaces, accelerator)


class XPosition(Bonus):
    """Rewards the displacement within a room. The reward is 0 on a room change and at the end of an episode."""

    def __init__(self, settings: XPositionSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._max_displacement, self._ram_map = settings.longest_move, require_ram_map(spaces.game, "bonus=x_position")

    def novelty(self, transitions: Transitions) -> Tensor:
        position = self._ram_map.locate_player(transitions.ram.numpy())
        displacement = np.diff(position.x, axis=0)
        is_continuous = (np.diff(position.room_id, axis=0) == 0) & (abs(displacement) <= self._max_displacement)
        return torch.from_numpy(displacement * is_continuous).float().to(self.accelerator.device) * ~transitions.ended
