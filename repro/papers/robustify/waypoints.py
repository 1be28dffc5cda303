"""A demonstration as a graph of waypoints, each with its distance from the goal.

A waypoint is a grid cell of a room in one stage, and a stage is one value of the game's achievement bytes. Distances
are shortest paths over the demonstration's transitions, so a policy need not repeat its loops, detours or timing.
"""

import numpy as np
import scipy  # submodules load on first use
from numpy.typing import NDArray

from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.demonstrations.trace import DemonstrationTrace
from repro.emulators.games import get_family
from repro.envs.ram_maps import RAM_MAPS, PlayerPosition
from repro.papers.robustify.privileged_features import FEATURE_SPECS

LOOKAHEAD_WAYPOINTS = (1, 3, 6)
HAZARD_PHASE_COUNT = 4
_HASH_MULTIPLIERS = np.random.RandomState(0).randint(1, 2**31, 16, np.int64)


class KeyIndex:
    """Maps each distinct value of `keys` to its rank, and any other value to -1."""

    def __init__(self, keys: Int64Array) -> None:
        self._keys = np.unique(keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, keys: Int64Array) -> Int64Array:
        indices = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[indices] == keys, indices, -1)


class WaypointGraph:
    """The waypoints that `trace` visits every `skip` frames. `length` is the distance from the first to the goal.

    With `prune_route`, a repeated level contributes only its shortest pass, and stale positions are omitted.
    `coarse_cell` is a width and a height that replace the game's square cells.
    """

    def __init__(
        self, trace: DemonstrationTrace, skip: int, prune_route: bool = True, coarse_cell: tuple[int, int] | None = None
    ) -> None:
        game = get_family(trace.game)
        self.trace, self.spec, self.ram_map = trace, FEATURE_SPECS[game], RAM_MAPS[game]
        self._cell_shape = np.array(coarse_cell or (self.spec.cell_size,) * 2)
        frames = np.append(np.arange(0, len(trace), skip), len(trace))
        frames = frames[~self.ram_map.is_uncontrolled(trace.ram[frames])]
        if prune_route:
            frames = self._drop_repeated_levels(self._drop_stale_positions(frames))
        # The goal is the last stage that is new.
        frames = frames[: np.unique(self._hash_achievements(trace.ram[frames]), return_index=True)[1].max() + 1]
        position, achievements = (
            self.ram_map.locate_player(trace.ram[frames]),
            self._hash_achievements(trace.ram[frames]),
        )
        self._stages = KeyIndex(achievements)
        stages = self._stages[achievements]
        self._last_stage = stages[-1]
        self._stage_bytes = np.zeros((len(self._stages), len(self.spec.achievement_addresses)), np.uint8)
        self._stage_bytes[stages] = trace.ram[frames][:, self.spec.achievement_addresses]
        self._waypoints = KeyIndex(keys := self._compute_keys(stages, position))
        visited = self._waypoints[keys]
        self.num_waypoints = count = len(self._waypoints)

        reversed_edges = scipy.sparse.coo_array(
            (np.ones(len(visited) - 1), (visited[1:], visited[:-1])), (count, count)
        )
        distances, successors = scipy.sparse.csgraph.shortest_path(
            reversed_edges.tocsr(), unweighted=True, indices=visited[-1], return_predecessors=True
        )
        self.distances: Int64Array = distances.astype(np.int64)
        self.first_waypoint, self.length = int(visited[0]), int(self.distances[visited[0]])
        self.last_frame_at = np.zeros(self.distances.max() + 1, np.int64)
        """By distance: the last frame at which the demonstration was that far from the goal."""
        np.maximum.at(self.last_frame_at, self.distances[visited], frames)
        self.last_waypoint_at: Int64Array = visited[np.searchsorted(frames, self.last_frame_at)]

        (self._rooms, sections), coordinates = np.zeros((2, count), np.int64), np.zeros((count, 2), np.int64)
        self._rooms[visited], sections[visited] = position.room, stages * 256 + position.room
        coordinates[visited] = np.stack([position.x, position.y], 1)
        if coarse_cell:  # where the demonstration was within a large cell is noise
            coordinates += self._cell_shape // 2 - coordinates % self._cell_shape
        self.sections: Int64Array = KeyIndex(sections)[sections]
        """By waypoint: the index of its pair of stage and room."""
        self.room_types: Int64Array = np.zeros(self.sections.max() + 1, np.int64)
        """By section: the byte at the game's `room_type_address`."""
        self.room_types[self.sections[visited]] = trace.ram[frames, self.spec.room_type_address]
        self._targets = _compute_targets(np.where(successors < 0, visited[-1], successors), self._rooms, coordinates)

    def is_in_timed_room(self, waypoints: Int64Array) -> BoolArray:
        """Return whether each of `waypoints` [N] is in the room that the player leaves when a timer expires."""
        return self._rooms[waypoints] == self.spec.timed_room

    def is_position_stale(self, is_entry: BoolArray) -> BoolArray:
        """Return where the position may be that in the previous room, given where the room has just changed."""
        return is_entry & self.spec.has_stale_entry_position

    def locate_waypoints(self, ram: Uint8Array) -> tuple[Int64Array, Int64Array]:
        """Return the waypoint [N] and the stage [N] of `ram` [N, bytes]. Each is -1 if it is not in the graph."""
        stages = self._stages[self._hash_achievements(ram)]
        if self.spec.has_removable_objects:
            stages[stages < 0] = self._find_closest_stages(ram[stages < 0])
        waypoints = self._waypoints[self._compute_keys(stages, self.ram_map.locate_player(ram))]
        return np.where(self.ram_map.is_uncontrolled(ram), -1, waypoints), stages

    def compute_features(self, ram: Uint8Array, waypoints: Int64Array, hazard_age: Int64Array) -> Int64Array:
        """Return the teacher's input [N, count]: the last visited of `waypoints` [N], its section, and then bytes."""
        spec, offsets = self.spec, self._compute_offsets(ram, waypoints)
        target_offsets = (offsets.reshape(len(ram), -1) * 16 // spec.cell_size).clip(-100, 100) & 255
        ram_features = [ram[:, spec.observed_addresses], *spec.derive_features(ram)]
        hazard_features = [80 * spec.get_hazard_phase(ram), 10 * hazard_age]
        return np.column_stack([waypoints, self.sections[waypoints], *ram_features, *hazard_features, target_offsets])

    def compute_item_distance(self, ram: Uint8Array, waypoints: Int64Array) -> NDArray[np.float64]:
        """Return the horizontal distance [N] in cells to the timed room's item, or 0 for `waypoints` in other rooms."""
        if self.spec.timed_room is None:
            return np.zeros(len(ram))
        distance = np.abs(self.spec.locate_item(ram)[:, 0] - self.ram_map.locate_player(ram).x) / self.spec.cell_size
        return distance * self.is_in_timed_room(waypoints)

    def compute_hazard_key(self, ram: Uint8Array) -> Int64Array:
        """Return HAZARD_PHASE_COUNT times the room plus the phase of its periodic hazards, [N]."""
        return self.ram_map.locate_player(ram).room * HAZARD_PHASE_COUNT + self.spec.get_hazard_phase(ram)

    def _drop_stale_positions(self, frames: Int64Array) -> Int64Array:
        """Return `frames` without those whose stale position would link a room's entrance to its exit."""
        rooms = self.ram_map.locate_player(self.trace.ram).room
        is_entry = np.append(False, rooms[1:] != rooms[:-1])
        return frames[~self.is_position_stale(is_entry[frames])]

    def _drop_repeated_levels(self, frames: Int64Array) -> Int64Array:
        """Return `frames` with only the shortest complete pass through a last level that restarts after the timed room.

        A second pass would add waypoints next to the first's that are a whole level farther from the goal.
        """
        position = self.ram_map.locate_player(self.trace.ram[frames])
        is_timed = position.room == self.spec.timed_room
        starts = 1 + np.flatnonzero(is_timed[:-1] & ~is_timed[1:] & (position.level[1:] == position.level.max()))
        if len(starts) < 2:
            return frames
        shortest = np.diff(starts).argmin()
        return np.append(frames[: starts[0]], frames[starts[shortest] : starts[shortest + 1]])

    def _find_closest_stages(self, ram: Uint8Array) -> Int64Array:
        """Return the stage [N] that differs from `ram` [N, bytes] by the fewest removed objects, or -1.

        A collision removes the enemy, so the route must also continue in stages that the demonstration never had.
        """
        actual, expected = ram[:, None, self.spec.achievement_addresses], self._stage_bytes
        is_match = (actual[..., 0] == expected[:, 0]) & ~(actual & ~expected).any(-1)
        removed_counts = np.where(is_match, np.bitwise_count(actual ^ expected).sum(-1), np.inf)
        return np.where(is_match.any(1), removed_counts.argmin(1), -1)

    def _compute_offsets(self, ram: Uint8Array, waypoints: Int64Array) -> Int64Array:
        """Return the offsets [N, lookaheads, 2] from the player to later waypoints, or to the timed room's item."""
        position, is_timed = self.ram_map.locate_player(ram), self.is_in_timed_room(waypoints)
        targets = np.where(is_timed[:, None, None], self.spec.locate_item(ram)[:, None], self._targets[waypoints])
        return targets - np.stack([position.x, position.y], 1)[:, None]

    def _hash_achievements(self, ram: Uint8Array) -> Int64Array:
        addresses = self.spec.achievement_addresses
        return ram[:, addresses] @ _HASH_MULTIPLIERS[: len(addresses)]

    def _compute_keys(self, stages: Int64Array, position: PlayerPosition) -> Int64Array:
        cell = position.y // self._cell_shape[1] << 8 | position.x // self._cell_shape[0]
        cell = np.where(position.room == self.spec.timed_room, 0, cell)
        # The last stage is the goal, at any position.
        return stages << 24 | np.where(stages == self._last_stage, 0, position.room << 16 | cell)


def _compute_targets(successors: Int64Array, rooms: Int64Array, coordinates: Int64Array) -> Int64Array:
    """Return the coordinates [waypoints, lookaheads, 2] of later waypoints. A change of room counts as no movement."""
    displacements = (coordinates[successors] - coordinates) * (rooms[successors] == rooms)[:, None]
    current, target, targets = np.arange(len(successors)), coordinates, []
    for distance in range(1, max(LOOKAHEAD_WAYPOINTS) + 1):
        current, target = successors[current], target + displacements[current]
        targets += [target] * (distance in LOOKAHEAD_WAYPOINTS)
    return np.stack(targets, 1)
