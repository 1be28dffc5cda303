"""Search for Atari trajectories that reach deep states, by restoring snapshots and taking random actions."""

from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
from ale_py import ALEState
from numpy.typing import NDArray

from repro.emulators import vcs
from repro.emulators.base import IDLE

SEGMENT_STEPS, FRAMES_PER_STEP = 25, 4


@dataclass(frozen=True)
class RamAddresses:
    """The RAM addresses that the search uses for one game."""

    room: tuple[int, ...] = ()
    """The bytes that identify the room, level or screen."""
    position: tuple[int, ...] = ()
    ram_patches: dict[int, range] = field(default_factory=dict)
    """The values that may be written to each address, in both emulators, to reach states beyond a short search."""


RAM_ADDRESSES = {
    "montezuma_revenge": RamAddresses((57, 3), (42, 43), {58: range(6)}),
    "pitfall": RamAddresses((1,), (97, 105), {1: range(1, 256), 88: range(2)}),
    "venture": RamAddresses((62, 90), (85, 26), {62: range(4), 70: range(4)}),
    "private_eye": RamAddresses((92,), (63, 86), {92: range(32), 67: range(3)}),
    "gravitar": RamAddresses((0, 1), (), {4: range(6)}),
    "freeway": RamAddresses((), (14,)),
    "solaris": RamAddresses((), (), {89: range(1, 4)}),
    "frostbite": RamAddresses((), (102, 100), {76: range(4)}),
    "hero": RamAddresses((117, 28), (27, 31), {117: range(20), 51: range(1, 5)}),
    "qbert": RamAddresses((), (43, 67)),
    "seaquest": RamAddresses((), (70, 97), {62: range(7), 59: range(4)}),
    "breakout": RamAddresses((), (72,), {57: range(1, 6)}),
    "pong": RamAddresses((), (51,), {13: range(21), 14: range(21)}),
}


@dataclass(eq=False)
class Segment:
    """A node of the trajectory tree: `actions` [frames] after `parent`, and the state at their end.

    `score` and `frames` are totals since reset.
    """

    parent: "Segment | None"
    ram_patch: tuple[int, int] | None
    """An (address, value) to write to RAM before the actions."""
    actions: NDArray[np.int64]
    snapshot: NDArray[np.uint8]
    score: int = 0
    frames: int = 0
    ale_state: ALEState | None = None
    """ALE's state `_PRIMING_FRAMES` (see `atari.py`) before the end. None until ALE has run this segment."""


def search_trajectories(
    batch: vcs.Batch, frames: int, rng: np.random.Generator, demonstration_actions: Sequence[int] = ()
) -> list[list[Segment]]:
    """Explore for about `frames` frames with `batch`, from reset and from states along `demonstration_actions`.

    `demonstration_actions` has one action per frame. Returns one list per room, with the segments that end in a new
    cell of that room, in ascending order of score.
    """
    addresses, env_indices = RAM_ADDRESSES[batch.game.name], np.arange(len(batch))
    batch.reset(np.ones(len(batch), bool), np.zeros(len(batch), int))
    start = Segment(None, None, np.zeros(0, np.int64), batch.snapshot(env_indices)[0])
    segments_by_room, seen_cells = {batch.ram[0, list(addresses.room)].tobytes(): [start]}, set()
    segment, segment_frames = start, SEGMENT_STEPS * FRAMES_PER_STEP
    for start_frame in range(0, len(demonstration_actions) - segment_frames, segment_frames):
        actions = np.full((len(batch), segment_frames), IDLE)
        actions[0] = demonstration_actions[start_frame : start_frame + segment_frames]
        batch.step(actions)
        snapshot, score = batch.snapshot(env_indices)[0].copy(), segment.score + int(batch.raw_reward[0])
        segment = Segment(segment, None, actions[0].copy(), snapshot, score, segment.frames + segment_frames)
        segments_by_room.setdefault(batch.ram[0, list(addresses.room)].tobytes(), []).append(segment)
    for _ in range(frames // (len(batch) * SEGMENT_STEPS * FRAMES_PER_STEP) + 1):
        rooms = list(segments_by_room.values())
        origins = [sample_segment(rng, rooms) for _ in env_indices]
        batch.restore(env_indices, np.stack([origin.snapshot for origin in origins]))
        ram_patches = [_sample_ram_patch(rng, addresses) for _ in env_indices]
        for env_index, ram_patch in enumerate(ram_patches):
            if ram_patch:
                batch.write_ram(env_index, *ram_patch)
        actions = sample_actions(rng, len(batch), SEGMENT_STEPS, len(batch.game.actions))
        batch.step(actions)
        for env_index in np.flatnonzero(~batch.game_over).tolist():
            origin, ram = origins[env_index], batch.ram[env_index]
            score, frame_count = origin.score + int(batch.raw_reward[env_index]), origin.frames + actions.shape[1]
            room = ram[list(addresses.room)].tobytes()
            coarse_position = (ram[list(addresses.position)] // 16).tobytes()
            cell = (room, coarse_position, max(score, 0), int(batch.lives[env_index]), frame_count // 500)
            if cell not in seen_cells:
                seen_cells.add(cell)
                snapshot = batch.snapshot(env_indices)[env_index].copy()
                segment = Segment(origin, ram_patches[env_index], actions[env_index], snapshot, score, frame_count)
                insort(segments_by_room.setdefault(room, []), segment, key=attrgetter("score", "frames"))
    return list(segments_by_room.values())


def sample_segment(rng: np.random.Generator, segments_by_room: list[list[Segment]]) -> Segment:
    """Sample a room uniformly, then one of its segments with a bias toward high scores."""
    segments = segments_by_room[rng.integers(len(segments_by_room))]
    return segments[-1 - int(len(segments) * rng.random() ** 4)]


def _sample_ram_patch(rng: np.random.Generator, addresses: RamAddresses) -> tuple[int, int] | None:
    if not addresses.ram_patches or rng.random() > 0.05:
        return None
    address = int(rng.choice(list(addresses.ram_patches)))
    return address, int(rng.choice(addresses.ram_patches[address]))


def sample_actions(rng: np.random.Generator, num_envs: int, steps: int, num_actions: int) -> NDArray[np.int64]:
    """Return random actions [num_envs, steps * FRAMES_PER_STEP], each repeated for about 12 frames."""
    shape = (num_envs, steps * FRAMES_PER_STEP)
    run_indices = (rng.random(shape) < 0.08).cumsum(axis=1)
    return np.take_along_axis(rng.integers(num_actions, size=(num_envs, shape[1] + 1)), run_indices, axis=1)
