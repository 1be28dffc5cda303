"""The reference Atari emulator: the Arcade Learning Environment (ALE), with its built-in preprocessing disabled."""

from functools import cache
from typing import cast

from ale_py import ALEInterface, ALEState, LoggerMode, roms

from repro.arrays import Uint8Array
from repro.emulators.single import FrameEmulator, Screen
from repro.errors import SettingError


class AleEmulator(FrameEmulator):
    """One environment of the game with the ale-py ROM id `rom_id`, with its minimal or full action set."""

    ram_bytes = 128

    def __init__(self, rom_id: str, full_action_space: bool = False) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        path = roms.get_rom_path(rom_id)
        if path is None or ALEInterface.isSupportedROM(path) is None:
            # loadROM would terminate the process.
            raise SettingError(f"ale-py includes the ROM '{rom_id}', but ALE cannot run it as a one-player game.")
        self._ale = ale = ALEInterface()
        ale.setInt("random_seed", 0)
        ale.setInt("frame_skip", 1)
        ale.setInt("max_num_frames_per_episode", 0)
        ale.setFloat("repeat_action_probability", 0.0)  # ALE's snapshots omit the action that would repeat
        ale.setBool("color_averaging", False)
        ale.loadROM(path)
        # In some games `reset_game` depends on earlier episodes. Starting every episode from the state after the first
        # reset makes it a function of its actions alone, as replay and exact resume require.
        ale.reset_game()
        self._start_state = ale.cloneState()
        self._start_snapshot = self.snapshot()
        self._start_screen = ale.getScreenRGB()
        self._at_start = True
        self._actions = ale.getLegalActionSet() if full_action_space else ale.getMinimalActionSet()
        self.action_meanings = tuple(action.name for action in self._actions)
        self.num_actions = len(self._actions)

    def act(self, action: int) -> int:
        self._at_start = False
        return self._ale.act(self._actions[action])

    def get_screen(self) -> Screen:
        # Restoring a state does not restore the screen.
        return self._start_screen if self._at_start else self._ale.getScreenRGB()

    def get_status(self) -> tuple[Uint8Array, int, bool]:
        return self._ale.getRAM(), self._ale.lives(), self._ale.game_over()

    def reset(self, seed: int = 0) -> None:
        # ALE's state omits whether a frame is partially rendered, as at the start of Qbert. `reset_game` sets that.
        self._ale.reset_game()
        self._ale.restoreState(self._start_state)
        self._at_start = True

    def snapshot(self) -> bytes:
        return cast(bytes, self._ale.cloneState().__getstate__())

    def restore(self, snapshot: bytes) -> None:
        if snapshot == self._start_snapshot:
            self.reset()
            return
        if self._at_start:
            self.act(0)  # completes the partially rendered frame
        state = ALEState.__new__(ALEState)
        state.__setstate__(cast(tuple, snapshot))  # ale-py's stubs declare the wrong type
        self._ale.restoreState(state)


@cache
def read_action_meanings(rom_id: str, full_action_space: bool) -> tuple[str, ...]:
    """Return ALE's name of each action in the minimal or full action set of `rom_id`."""
    return AleEmulator(rom_id, full_action_space).action_meanings
