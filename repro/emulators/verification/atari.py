"""Certify the compiled Atari by frame-by-frame comparison with ALE, from reset to deep states.

A search on the compiled emulator alone first builds a tree of trajectories from the start state. Both emulators then
follow trajectories of that tree in lockstep, and continue with random actions from their ends.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from ale_py import ALEInterface, LoggerMode, roms
from numpy.typing import NDArray

from repro.emulators import vcs
from repro.emulators.compiled_atari import get_compiled_game
from repro.emulators.games import read_rom
from repro.emulators.verification.atari_search import (
    FRAMES_PER_STEP,
    RAM_ADDRESSES,
    SEGMENT_STEPS,
    Segment,
    sample_actions,
    sample_segment,
    search_trajectories,
)

_SEARCH_ENV_COUNT = 32
_SEARCH_FRAMES_PER_COMPARED_FRAME = 6
_PRIMING_FRAMES = 8
"""ALE's saved states omit its two screen buffers, so this many frames are replayed after each restore."""


@dataclass
class Difference:
    """The first mismatch between the emulators, described in `what`.

    The field names are keys of `verification.json`.
    """

    frame: int
    """The frame index along the trajectory, counted from reset."""
    what: str


@dataclass
class Report:
    """The coverage and outcome of a comparison.

    The field names are keys of `certified.json` and `verification.json`.
    """

    rom: str
    frames: int = 0
    deaths: int = 0
    game_overs: int = 0
    places: int = 0
    """The number of distinct rooms, levels or screens compared; 1 if the game's room address is unknown."""
    best_score: int = 0
    longest_route_frames: int = 0
    difference: Difference | None = None

    @property
    def exact(self) -> bool:
        """Whether no difference was found."""
        return self.difference is None

    def to_json(self) -> str:
        """Return the content of `verification.json`."""
        return json.dumps(asdict(self), indent=1) + "\n"

    def __str__(self) -> str:
        outcome = "no difference"
        if self.difference:
            outcome = f"frame {self.difference.frame:,} after reset differs in {self.difference.what}"
        return (
            f"{self.rom}: {outcome}. Compared {self.frames:,} frames with {self.deaths:,} deaths, {self.game_overs:,} "
            f"game overs and {self.places} rooms; best score {self.best_score:,}; longest trajectory "
            f"{self.longest_route_frames:,} frames."
        )


def verify(
    rom: str,
    frames: int = 1_000_000,
    seed: int = 0,
    translate: bool = True,
    demonstration_actions: Sequence[int] = (),
    report_progress: Callable[[float, str], None] = lambda fraction, status: None,
) -> Report:
    """Compare RAM, screen, reward, lives and game over on at least `frames` frames, or up to the first difference.

    `rom` is a ROM id, and `translate=False` checks the interpreter alone. `demonstration_actions`, one action per frame
    from reset, seeds the search with deep states. `report_progress` receives the completed fraction and a status text.
    """
    rng = np.random.default_rng(seed)
    search_batch = vcs.Batch(get_compiled_game(rom), read_rom(rom), _SEARCH_ENV_COUNT, translate=translate)
    segments_by_room = search_trajectories(
        search_batch, frames * _SEARCH_FRAMES_PER_COMPARED_FRAME, rng, demonstration_actions
    )
    comparator = LockstepComparator(rom, translate)
    comparator.compare_frame(reward=0)
    while comparator.report.exact and comparator.report.frames < frames:
        comparator.follow_trajectory(sample_segment(rng, segments_by_room))
        # Heavy-tailed rollout lengths: most are short, and a few are long enough to reach game over.
        steps = min(int(SEGMENT_STEPS / rng.uniform(0.005, 1)), frames // FRAMES_PER_STEP + 1)
        comparator.run_actions(sample_actions(rng, 1, steps, len(search_batch.game.actions))[0])
        report_progress(comparator.report.frames / frames, f"{comparator.report.frames:,} frames")
    return comparator.report


class LockstepComparator:
    """Runs the ROM id `rom` on ALE and on the compiled Atari in lockstep, and accumulates `report`."""

    def __init__(self, rom: str, translate: bool) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.rom_path = str(roms.get_rom_path(rom))
        self.restart_ale()
        self.action_codes = self.ale.getMinimalActionSet()
        self.compiled = vcs.Batch(vcs.GAMES[rom], read_rom(rom), 1, vcs.ImageFormat(color=False), translate=translate)
        self.compiled.reset(np.ones(1, bool), np.zeros(1, int))
        self.screen = self.compiled.get_last_screen(0)
        self.env_indices = np.zeros(1, np.int64)
        self.report = Report(rom)
        self.room_addresses = RAM_ADDRESSES[rom].room
        self.rooms: set[tuple[int, ...]] = set()
        self.score = self.trajectory_frames = 0

    def restart_ale(self) -> None:
        """Put ALE into the start state of a new instance."""
        self.ale.loadROM(self.rom_path)
        self.ale.reset_game()

    def follow_trajectory(self, last_segment: Segment) -> None:
        """Advance to the end of `last_segment`, comparing every frame on the way that has not been compared before."""
        pending = [last_segment]
        while pending[-1].ale_state is None and pending[-1].parent:
            pending.append(pending[-1].parent)
        visited = pending.pop()
        if visited.ale_state is None:
            self.restart_ale()
        else:
            self.ale.restoreState(visited.ale_state)
            for action in visited.actions[-_PRIMING_FRAMES:]:
                self.ale.act(self.action_codes[action])
        self.compiled.restore(self.env_indices, visited.snapshot[None])
        self.score, self.trajectory_frames = visited.score, visited.frames
        for segment in reversed(pending):
            if segment.ram_patch:
                self.ale.setRAM(*segment.ram_patch)
                self.compiled.write_ram(0, *segment.ram_patch)
            self.run_actions(segment.actions[:-_PRIMING_FRAMES])
            segment.ale_state = self.ale.cloneState()
            self.run_actions(segment.actions[-_PRIMING_FRAMES:])
            if self.report.exact and not np.array_equal(self.compiled.snapshot(self.env_indices)[0], segment.snapshot):
                self.report.difference = Difference(
                    self.trajectory_frames, "the state after running with and without rendering"
                )

    def run_actions(self, actions: NDArray[np.int64]) -> None:
        """Run and compare one frame for each of `actions`, stopping at a difference or at game over."""
        report, compiled = self.report, self.compiled
        for action in actions.reshape(-1, 1, 1):
            if not report.exact or compiled.game_over[0]:
                break
            lives = compiled.lives[0]
            reward = self.ale.act(self.action_codes[action.item()])
            compiled.step(action)
            self.trajectory_frames += 1
            self.compare_frame(reward)
            self.score += reward
            report.frames += 1
            report.deaths += bool(compiled.lives[0] < lives)
            report.game_overs += bool(compiled.game_over[0])
        report.places = len(self.rooms)
        report.best_score = max(report.best_score, self.score)
        report.longest_route_frames = max(report.longest_route_frames, self.trajectory_frames)

    def compare_frame(self, reward: int) -> None:
        """Compare the emulators' current outputs, given ALE's `reward`, and record any difference."""
        ale, compiled = self.ale, self.compiled
        ram = compiled.ram[0].tobytes()
        self.rooms.add(tuple(ram[address] for address in self.room_addresses))
        expected = (ale.getRAM().tobytes(), ale.getScreen().tobytes(), reward, ale.lives(), ale.game_over())
        actual = (ram, self.screen.tobytes(), compiled.raw_reward[0], compiled.lives[0], compiled.game_over[0])
        if expected != actual:
            self.report.difference = Difference(self.trajectory_frames, self._describe_difference(reward))

    def _describe_difference(self, reward: int) -> str:
        ale, compiled = self.ale, self.compiled
        descriptions = []
        for name, expected, actual in (
            ("RAM", ale.getRAM(), compiled.ram[0]),
            ("screen", ale.getScreen(), self.screen),
            ("reward", np.array(reward), compiled.raw_reward[0]),
            ("lives", np.array(ale.lives()), compiled.lives[0]),
            ("game over", np.array(ale.game_over()), compiled.game_over[0]),
        ):
            if len(mismatches := np.argwhere(expected != actual)):
                first_index = tuple(mismatches[0])
                location = f"{len(mismatches)} values, first at {mismatches[0].tolist()}: " if first_index else ""
                descriptions.append(
                    f"{name} ({location}ALE has {expected[first_index]}, vcs has {actual[first_index]})"
                )
        return " and ".join(descriptions)
