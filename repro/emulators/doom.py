"""ViZDoom's My Way Home as in Pathak et al. 2017: a reward of 1 for reaching the vest, and no living reward.

A frame is one tic. The paper's sparse maps are ViZDoom's map with a fixed start, so the player is teleported there.
"""

import os
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from itertools import groupby
from pathlib import Path

import numpy as np
import vizdoom
from vizdoom import Button, GameVariable

from repro.arrays import Uint8Array
from repro.emulators.single import Emulator, Screen

FIXED_STARTS = {"sparse": (240, -176, 0), "very_sparse": (544, -672, 180)}
"""The player's x, y and angle in degrees, by task."""
_BUTTONS = [Button.MOVE_FORWARD, Button.TURN_RIGHT, Button.TURN_LEFT, Button.TURN_LEFT_RIGHT_DELTA]
_ACTIONS = np.eye(4, k=-1).tolist()  # no-op, forward, right, left
_MAP_MIN_X, _MAP_MAX_Y, _UNITS_PER_BYTE = 128, 160, 8
_NOISY_SCREEN_SIZE, _VISIBLE_ROW_COUNT = 168, 100
_START_TICS, _SETTLING_TICS = 10, 2


class DoomEmulator(Emulator):
    """One ViZDoom process. Its RAM is the player's x and y, measured from the top left of the map.

    `start` is a key of `FIXED_STARTS`, or None for a random start. With `noisy`, uniform noise surrounds the screen.
    """

    num_actions, ram_bytes, has_snapshots = len(_ACTIONS), 2, False

    def __init__(self, start: str | None, noisy: bool) -> None:
        self._start, self._noisy = FIXED_STARTS[start] if start else None, noisy
        self._vizdoom = game = vizdoom.DoomGame()
        game.load_config(str(Path(vizdoom.scenarios_path, "my_way_home.cfg")))
        game.set_doom_config_path(os.devnull)
        game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
        game.set_screen_format(vizdoom.ScreenFormat.RGB24)
        game.set_render_hud(True)
        game.set_window_visible(False)
        game.add_game_args("+sv_cheats 1")  # enables the warp command
        game.set_available_buttons(_BUTTONS)
        game.set_living_reward(0)
        game.set_episode_timeout(0)
        game.set_episode_start_time(_START_TICS - _SETTLING_TICS)
        self._ram = np.zeros(self.ram_bytes, np.uint8)

    def step(self, actions: Sequence[int], screen_count: int) -> tuple[int, list[Screen]]:
        # Each call is a round trip to the ViZDoom process, so unobserved tics with the same action share a call.
        unobserved_count = max(len(actions) - max(screen_count, 1), 0)
        calls = [(action, len(list(group))) for action, group in groupby(actions[:unobserved_count])]
        reward, screens = 0, []
        if calls and calls[-1][0] == actions[unobserved_count]:
            calls[-1] = (actions[unobserved_count], calls[-1][1] + 1)
            unobserved_count += 1
        calls += [(action, 1) for action in actions[unobserved_count:]]
        for offset_from_end, (action, tic_count) in enumerate(calls, -len(calls)):
            if not self._vizdoom.is_episode_finished():
                reward += round(self._vizdoom.make_action(_ACTIONS[action], tic_count))
            if -offset_from_end <= screen_count:
                screens.append(self.get_screen())
        return reward, screens

    def get_screen(self) -> Screen:
        if state := self._vizdoom.get_state():
            self._screen = np.asarray(state.screen_buffer)
        if not self._noisy:
            return self._screen
        random_words = self._rng.bit_generator.random_raw(3 * _NOISY_SCREEN_SIZE**2 // 8)
        noisy_screen = random_words.view(np.uint8).reshape(_NOISY_SCREEN_SIZE, -1, 3)
        noisy_screen[:_VISIBLE_ROW_COUNT, : self._screen.shape[1]] = self._screen[:_VISIBLE_ROW_COUNT]
        return noisy_screen

    def get_status(self) -> tuple[Uint8Array, int, bool]:
        x, y = map(self._vizdoom.get_game_variable, (GameVariable.POSITION_X, GameVariable.POSITION_Y))
        self._ram[:] = (x - _MAP_MIN_X) // _UNITS_PER_BYTE, (_MAP_MAX_Y - y) // _UNITS_PER_BYTE
        return self._ram, 1, self._vizdoom.is_episode_finished()

    def reset(self, seed: int) -> None:
        game = self._vizdoom
        if not game.is_running():
            with tempfile.TemporaryDirectory() as directory, chdir(directory):  # ViZDoom creates a subdirectory
                game.init()
        self._rng = np.random.default_rng(seed % 2**64)
        game.set_seed(int(self._rng.integers(2**31)))
        game.new_episode()
        turn_degrees = 0.0
        if self._start:
            x, y, angle = self._start
            game.send_game_command(f"warp {x} {y}")
            turn_degrees = (game.get_game_variable(GameVariable.ANGLE) - angle + 180) % 360 - 180
        game.make_action([0, 0, 0, turn_degrees])
        game.make_action(_ACTIONS[0], _SETTLING_TICS - 1)

    def close(self) -> None:
        self._vizdoom.close()
