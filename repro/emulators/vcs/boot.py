"""ALE's start sequence, from power-on to the state that `reset_game` returns."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from repro.emulators.vcs.cartridge import Cartridge
from repro.emulators.vcs.games import Game
from repro.emulators.vcs.paddle import PADDLE_CENTER
from repro.emulators.vcs.state import UNREACHABLE_CYCLE, Control

_SYSTEM_RANDOM_SEED = 4753849  # ALE's default for the setting of that name, which `random_seed` does not affect
_WARM_UP_CONTROLS = (Control.NOOP,) * 60
_RESET_CONTROLS = (Control.RESET,) * 4


def boot_console(
    game: Game, cartridge: Cartridge, snapshot: NDArray[np.void], step_frame: Callable[[int], None]
) -> None:
    """Start `game` twice, as `loadROM` and then `reset_game` do, leaving the result in `snapshot`.

    `step_frame(controls)` must advance `snapshot` by one frame.
    """
    console = snapshot["current"]
    random_words = np.random.RandomState(_SYSTEM_RANDOM_SEED).randint(0, 1 << 32, 133, dtype=np.uint32)
    console["ram"] = random_words[:128] & 0xFF
    timer_starts = 25 + random_words[128:] % 75
    # ALE first runs the cartridge to detect NTSC or PAL, and does not clear RAM afterwards.
    _power_on(game, cartridge, snapshot, timer_starts[1])
    for controls in _WARM_UP_CONTROLS:
        step_frame(controls)
    for timer_start in timer_starts[3:]:
        _power_on(game, cartridge, snapshot, timer_start)
        for controls in (*_WARM_UP_CONTROLS, *_RESET_CONTROLS * (game.reset_count - 1)):
            step_frame(controls)
        console["lives"], console["rule_state"] = game.initial_lives, 0
        for controls in (*_RESET_CONTROLS, *game.start_actions):
            step_frame(controls)


def _power_on(game: Game, cartridge: Cartridge, snapshot: NDArray[np.void], timer_start: int) -> None:
    """Reset all of `snapshot` except its RAM and tag."""
    console = snapshot["current"]
    initial = np.zeros_like(console)
    initial["tag"], initial["ram"] = console["tag"], console["ram"]
    initial["pc"], initial["s"], initial["z"] = cartridge.reset_vector, 0xFF, 1
    initial["banks"][:, : len(cartridge.banks_at_reset)] = cartridge.banks_at_reset
    initial["timer_start"], initial["timer_shift"] = timer_start, 6
    initial["vsync_complete_cycle"], initial["hmove_cycle"] = UNREACHABLE_CYCLE, -UNREACHABLE_CYCLE
    if game.paddle_port is not None:
        initial["paddle_port"], initial["paddle_resistance"] = game.paddle_port, PADDLE_CENTER
    snapshot["current"], snapshot["buffers"] = initial, 0
