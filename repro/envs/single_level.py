"""Mario's episodes in the ICM paper: one life on one level, scored by Mario's x position."""

import numpy as np

from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.emulators import mario

_ADDRESSES = (mario.AREA_TYPE, mario.TASK, mario.X_PAGE, mario.X, mario.PLAYER_STATE, mario.MODE)


class SingleLevelRule:
    """The reward and termination of `protocol.one_level`. `initial_ram` [bytes] identifies the level's main area."""

    def __init__(self, initial_ram: Uint8Array) -> None:
        self._area_type = int(initial_ram[mario.AREA_TYPE])

    def apply(self, ram: Uint8Array, score: Int64Array, active_mask: BoolArray) -> tuple[Int64Array, BoolArray]:
        """Return the reward [N] that makes `score` equal to x, and whether the level is won [N].

        An area under a pipe has its own x coordinate, so the reward there is 0. A level is won at its flagpole's base.
        """
        byte = {address: ram[:, address].astype(np.int64) for address in _ADDRESSES}
        in_main_area = (byte[mario.AREA_TYPE] == self._area_type) & (byte[mario.TASK] == mario.RUNNING) & active_mask
        reward = (256 * byte[mario.X_PAGE] + byte[mario.X] - score) * in_main_area
        is_won = (byte[mario.PLAYER_STATE] == mario.LEVEL_WON) | (byte[mario.MODE] == mario.CASTLE_WON)
        return reward.astype(np.int32), is_won
