"""Certify the compiled NES by running Super Mario Bros. on two consoles and comparing all RAM and every pixel."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from random import Random

import numpy as np

from repro.emulators import mario, nes
from repro.emulators.games import MARIO, MARIO_LEVELS
from repro.emulators.mario import DOWN, LEFT, MODE, PLAYER_STATE, RIGHT, START, UP, A, B
from repro.emulators.mario_emulator import Console, boot_to_level
from repro.emulators.mario_rom import read_mario_rom
from repro.errors import require_extra

ProgressCallback = Callable[[float, str], None]

_ACTION_WEIGHTS = {UP: 1, DOWN: 4} | {
    direction | buttons: weight for direction, weight in ((0, 1), (LEFT, 1), (RIGHT, 8)) for buttons in (0, A, B, A | B)
}
_MAX_REPEAT_FRAMES = 24
_TITLE_FRAMES = 40
_EPISODE_FRAMES, _SEGMENT_FRAMES = 6250, 25
_RETRY_PROBABILITY = 0.95

_FRAME_COUNTER, _IS_SMALL, _INJURY_TIMER = 0x09, 0x754, 0x79E
_SKY_Y, _PIT_Y = 0x20, 0xC0
_EVENTS = {
    "deaths": (PLAYER_STATE, mario.DEAD),
    "side pipes": (PLAYER_STATE, 2),
    "down pipes": (PLAYER_STATE, mario.ENTERING_PIPE),
    "flagpoles": (PLAYER_STATE, 4),
    "castles won": (MODE, mario.CASTLE_WON),
    "game overs": (MODE, 3),
}


@dataclass
class Report:
    """The coverage and outcome of a comparison. The field names are keys of `verification.json`."""

    frames: int = 0
    levels: set[int] = field(default_factory=set)
    """The zero-based indices of the levels that were compared."""
    lag_frames: int = 0
    """The number of in-level frames that the game skipped because it was still processing the previous one."""
    events: Counter[str] = field(default_factory=Counter)
    first_difference: str | None = None

    @property
    def exact(self) -> bool:
        """Whether no difference was found."""
        return self.first_difference is None

    def to_json(self) -> str:
        """Return the content of `verification.json`."""
        return json.dumps(vars(self) | {"levels": sorted(self.levels)}, indent=1) + "\n"

    def __str__(self) -> str:
        counts = {"levels": len(self.levels), "lag frames": self.lag_frames} | self.events
        coverage = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        outcome = "no difference" if self.exact else f"a difference on {self.first_difference}"
        return f"{MARIO}: {outcome}. Compared {self.frames:,} frames with {coverage}."


class _MismatchError(Exception):
    """Raised at the first frame on which the consoles differ."""


class LockstepComparator:
    """Applies each operation to both `reference` and `console`, compares them after each step, and accumulates
    `report`.
    """

    def __init__(self, reference: Console, console: Console) -> None:
        self.consoles = reference, console
        self.report = Report()
        self.ram = reference.ram.tobytes()

    def poke(self, values: dict[int, int]) -> None:
        """Write `values`, a mapping from address to byte, to the RAM of both consoles."""
        for console, (address, value) in product(self.consoles, values.items()):
            console.poke(address, value)

    def snapshot(self) -> list[bytes]:
        """Return one snapshot per console."""
        return [console.snapshot() for console in self.consoles]

    def restore(self, snapshots: list[bytes]) -> None:
        """Load `snapshots`, one per console."""
        for console, snapshot in zip(self.consoles, snapshots, strict=True):
            console.restore(snapshot)
        self.ram = self.consoles[0].ram.tobytes()

    def step(self, buttons: int) -> None:
        """Run one frame with `buttons` held. Raise `_MismatchError` if the screens or the RAM differ."""
        outputs = []
        for console in self.consoles:
            console.step(buttons)
            outputs.append((console.get_screen(), console.ram))
        self.report.frames += 1
        for name, expected, actual in zip(("screen", "RAM"), *outputs, strict=True):
            if not np.array_equal(expected, actual):
                mismatches = np.argwhere(expected != actual)
                raise _MismatchError(
                    f"frame {self.report.frames}: {len(mismatches)} bytes of {name}, from {mismatches[0].tolist()}"
                )
        before, self.ram = self.ram, outputs[0][1].tobytes()
        self._count_events(before, self.ram)

    def _count_events(self, before: bytes, after: bytes) -> None:
        if all((ram[MODE], ram[mario.TASK]) == (mario.PLAYING, mario.RUNNING) for ram in (before, after)):
            self.report.levels.add(4 * after[mario.WORLD] + after[mario.STAGE])
            self.report.lag_frames += before[_FRAME_COUNTER] == after[_FRAME_COUNTER]
        for name, (address, value) in _EVENTS.items():
            if before[MODE] == mario.PLAYING and before[address] != after[address] == value:
                self.report.events[name] += 1


def verify(game: str, frames: int, seed: int, actions: Sequence[int], report_progress: ProgressCallback) -> Report:
    """Compare the compiled NES with the reference emulator on `frames` frames of random actions.

    `game` names one level, except that `mario` selects all. `actions`, one per frame, are run from 1-1 first.
    `report_progress` receives the completed fraction and a status text.
    """
    require_extra("mario", "stable-retro", f"repro verify env={game}")
    from repro.emulators.retro import RetroConsole

    rom = read_mario_rom()
    start_buttons = boot_to_level(nes.Console(rom), 0) if actions else []
    button_sequence = start_buttons + [mario.ACTIONS[action] for action in actions]
    levels = range(mario.LEVEL_COUNT) if game == MARIO else [MARIO_LEVELS.index(game)]
    return compare_consoles(RetroConsole(rom), nes.Console(rom), frames, seed, button_sequence, levels, report_progress)


def compare_consoles(
    reference: Console,
    console: Console,
    frames: int,
    seed: int,
    button_sequence: Iterable[int] = (),
    levels: Sequence[int] = range(mario.LEVEL_COUNT),
    report_progress: ProgressCallback = lambda fraction, status: None,
) -> Report:
    """Run `button_sequence` from power-on, then divide `frames` frames of random actions among `levels`.

    `reference` and `console` must be newly created. The comparison stops at the first difference.
    """
    comparator, rng = LockstepComparator(reference, console), Random(seed)
    power_on = comparator.snapshot()
    try:
        for buttons in button_sequence:
            comparator.step(buttons)
        comparator.restore(power_on)
        for _ in range(_TITLE_FRAMES):
            comparator.step(0)
        title_snapshots, frames_before = comparator.snapshot(), comparator.report.frames
        for level in levels:
            for episode, length in enumerate(_split_frames(-(-frames // len(levels)), _EPISODE_FRAMES)):
                comparator.restore(title_snapshots)
                # The game loads the area's data on the same frame on which it reads START.
                comparator.poke(mario.get_level_ram_patches(level))
                comparator.step(START)
                _run_random_episode(comparator, rng, length, assisted=episode % 2 == 0)
                report_progress(
                    (comparator.report.frames - frames_before) / frames, f"{comparator.report.frames:,} frames"
                )
    except _MismatchError as error:
        comparator.report.first_difference = str(error)
    return comparator.report


def _split_frames(frames: int, max_length: int) -> list[int]:
    return [min(max_length, frames - start) for start in range(0, frames, max_length)]


def _run_random_episode(comparator: LockstepComparator, rng: Random, frames: int, assisted: bool) -> None:
    """Run `frames` frames of random actions, patching RAM if `assisted`.

    Lag frames are rare and depend on exact cycle counts, so a segment that contains one is usually retried with other
    actions.
    """
    for length in _split_frames(frames, _SEGMENT_FRAMES):
        start, lag_before = comparator.snapshot(), comparator.report.lag_frames
        for buttons in islice(_sample_repeated_buttons(rng), length):
            if assisted and comparator.ram[PLAYER_STATE] == mario.IN_CONTROL:
                _patch_ram(comparator, rng)
            comparator.step(START if comparator.ram[MODE] == mario.TITLE and buttons == DOWN else buttons)
        if comparator.report.lag_frames > lag_before and rng.random() < _RETRY_PROBABILITY:
            comparator.restore(start)


def _sample_repeated_buttons(rng: Random) -> Iterator[int]:
    while True:
        (buttons,) = rng.choices(list(_ACTION_WEIGHTS), list(_ACTION_WEIGHTS.values()))
        yield from [buttons] * rng.randint(1, _MAX_REPEAT_FRAMES)


def _patch_ram(comparator: LockstepComparator, rng: Random) -> None:
    """Make Mario invulnerable, armed and mobile. Fireballs and surviving enemies add the CPU load that causes lag."""
    ram = comparator.ram
    if ram[_INJURY_TIMER] == 0:
        comparator.poke({_INJURY_TIMER: 8, mario.SIZE: 2, _IS_SMALL: 0})
    falling = ram[mario.Y_PAGE] == 1 and ram[mario.Y] > _PIT_Y
    stuck = ram[mario.X_SPEED] == 0 and rng.random() < 0.05
    if falling or stuck:
        comparator.poke({mario.Y: rng.randrange(_SKY_Y, _PIT_Y - _SKY_Y), mario.Y_SPEED: 0})
