"""The supported games: bank-switching scheme, action set, and the rules that read score, lives and game over from RAM.

Addresses index the 128 bytes of RAM. Rules run inside the kernel, after every frame.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from repro.emulators.mos6502.cpu import decode_bcd
from repro.emulators.mos6502.ir import Int, Value, as_value, bool_to_int, select
from repro.emulators.mos6502.memory import Array, Record
from repro.emulators.vcs.state import Control

NOOP, FIRE, RESET, SELECT = Control.NOOP, Control.FIRE, Control.RESET, Control.SELECT
UP, DOWN, LEFT, RIGHT = Control.UP, Control.DOWN, Control.LEFT, Control.RIGHT
_DIRECTIONS = (UP, RIGHT, LEFT, DOWN, UP | RIGHT, UP | LEFT, DOWN | RIGHT, DOWN | LEFT)
ALL_ACTIONS = (NOOP, FIRE, *_DIRECTIONS, *(direction | FIRE for direction in _DIRECTIONS))
"""The full action set, in ALE's order."""


class GameStatus(NamedTuple):
    """What a game's rules read from RAM after a frame."""

    score: Int
    lives: Int
    game_over: Int
    raw_reward: Int | None = None
    """The frame's reward, if it differs from the change in score."""


@dataclass(frozen=True)
class Game:
    """One title: its ROM id `name`, its bank-switching `scheme`, and `rules(ram, vcs)`, which emits its status."""

    name: str
    scheme: str
    rules: Callable[[Array, Record], GameStatus]
    actions: tuple[Control, ...] = ALL_ACTIONS
    """ALE's minimal action set."""
    reset_count: int = 2
    """How many times ALE presses RESET when it starts the game."""
    start_actions: tuple[Control, ...] = ()
    """The controls that ALE applies after the last RESET, one per frame."""
    paddle_port: int | None = None
    initial_lives: int = 0
    """For rules that count lives rather than read them."""
    first_line: int = 34
    """The scan line at the top of ALE's screen."""

    def __str__(self) -> str:
        return self.name


def _read_bcd(ram: Array, *addresses: int) -> Value:
    """Return the binary-coded decimal number at `addresses`, most significant byte first."""
    total = as_value(0)
    for address in addresses:
        total = total * 100 + decode_bcd(ram[address])
    return total


def _read_montezuma_revenge_status(ram: Array, vcs: Record) -> GameStatus:
    return GameStatus(_read_bcd(ram, 19, 20, 21), (ram[58] & 7) + 1, (ram[58] == 0) & (ram[126] == 0x60))


def _read_pitfall_status(ram: Array, vcs: Record) -> GameStatus:
    life_icons = ram[0] >> 4
    lives = select(life_icons == 0xA, 3, select(life_icons == 0x8, 2, 1))
    return GameStatus(_read_bcd(ram, 85, 86, 87), lives, (life_icons == 0) & (ram[30] != 0))


def _read_venture_status(ram: Array, vcs: Record) -> GameStatus:
    game_over = (ram[70] == 0) & (ram[77] == 0xFF) & (ram[63] >= 0x80)
    return GameStatus(_read_bcd(ram, 71, 72) * 100, (ram[70] & 7) + 1, game_over)


def _read_private_eye_status(ram: Array, vcs: Record) -> GameStatus:
    return GameStatus(_read_bcd(ram, 72, 73, 74), 0, ram[66] > 1)


def _read_gravitar_status(ram: Array, vcs: Record) -> GameStatus:
    return GameStatus(_read_bcd(ram, 7, 8, 9), select(ram[1] == 0, 6, ram[4] + 1), ram[1] == 1)


def _read_freeway_status(ram: Array, vcs: Record) -> GameStatus:
    score = _read_bcd(ram, 103)
    return GameStatus(score, 0, ram[22] == 1, raw_reward=bool_to_int(score > vcs.score))


def _read_solaris_status(ram: Array, vcs: Record) -> GameStatus:
    return GameStatus(_read_bcd(ram, 94, 93, 92) * 10, ram[89] & 15, ram[89] == 0)


def _read_frostbite_status(ram: Array, vcs: Record) -> GameStatus:
    spare_lives = ram[76] & 15
    return GameStatus(_read_bcd(ram, 72, 73, 74), spare_lives + 1, (spare_lives == 0) & (ram[113] >= 0x80))


def _read_hero_status(ram: Array, vcs: Record) -> GameStatus:
    return GameStatus(_read_bcd(ram, 55, 56, 57), ram[51], ram[51] == 0)


def _read_qbert_status(ram: Array, vcs: Record) -> GameStatus:
    """The life counter runs from 2 down to -2, and the game clears the score at game over.

    Extra lives are not counted.
    """
    counter, previous = ram[8], vcs.rule_state
    vcs.rule_state = counter
    game_over = (counter == 0xFE) | (counter == 2) & (previous == 0xFF)
    lives = vcs.lives - bool_to_int(counter == (previous - 1) & 0xFF)
    return GameStatus(select(game_over, vcs.score, _read_bcd(ram, 89, 90, 91)), lives, game_over)


def _read_seaquest_status(ram: Array, vcs: Record) -> GameStatus:
    return GameStatus(_read_bcd(ram, 56, 57, 58), ram[59] + 1, ram[35] != 0)


def _read_breakout_status(ram: Array, vcs: Record) -> GameStatus:
    vcs.rule_state |= bool_to_int(ram[57] == 5)  # the episode has started
    return GameStatus(_read_bcd(ram, 77) + 100 * (ram[76] & 15), ram[57], (vcs.rule_state != 0) & (ram[57] == 0))


def _read_pong_status(ram: Array, vcs: Record) -> GameStatus:
    return GameStatus(ram[14] - ram[13], 0, (ram[13] == 21) | (ram[14] == 21))


GAMES = {
    game.name: game
    for game in (
        Game("montezuma_revenge", "E0", _read_montezuma_revenge_status),
        Game("pitfall", "4K", _read_pitfall_status, start_actions=(UP,)),
        Game("venture", "4K", _read_venture_status),
        Game("private_eye", "F8", _read_private_eye_status, reset_count=3, start_actions=(UP,)),
        Game("gravitar", "F8", _read_gravitar_status, reset_count=3, start_actions=(FIRE,) * 16),
        Game("freeway", "4K", _read_freeway_status, reset_count=3, actions=(NOOP, UP, DOWN)),
        Game("solaris", "F6", _read_solaris_status),
        Game("frostbite", "4K", _read_frostbite_status, reset_count=3),
        Game("hero", "F8", _read_hero_status, reset_count=3),
        Game("qbert", "4K", _read_qbert_status, actions=ALL_ACTIONS[:6], first_line=40, initial_lives=4),
        Game("seaquest", "4K", _read_seaquest_status),
        Game("breakout", "4K", _read_breakout_status, actions=(NOOP, FIRE, RIGHT, LEFT), reset_count=3, paddle_port=0),
        Game(
            "pong",
            "4K",
            _read_pong_status,
            actions=(NOOP, FIRE, RIGHT, LEFT, RIGHT | FIRE, LEFT | FIRE),
            reset_count=3,
            paddle_port=1,
        ),
    )
}
