"""Where the waypoint curriculum starts its episodes: the saved states, and how often episodes from them fail."""

import numpy as np

from repro.allocation import require_memory
from repro.arrays import Int64Array, Uint8Array
from repro.components import ArrayState
from repro.papers.robustify.waypoints import WaypointGraph


class StartStatePool(ArrayState):
    """For each distance from the goal, 1 + `states_per_waypoint` snapshots, each with the next step's `skip` actions.

    Initially all are the demonstration's. All but the first are replaced by states that the policies reach, so that
    training covers every phase of the hazards and every number of lives.
    """

    def __init__(self, graph: WaypointGraph, states_per_waypoint: int, skip: int) -> None:
        trace, slot_count = graph.trace, states_per_waypoint + 1
        frames = graph.last_frame_at[: graph.length + 1].clip(skip, max(len(trace) - 1, skip)) - skip
        total_bytes = len(frames) * slot_count * (trace.get_snapshot(0).nbytes + 8 * skip)
        require_memory({f"fast.practice.states_per_waypoint={states_per_waypoint}": total_bytes})
        self.states: Uint8Array = np.stack([trace.get_snapshot(frame) for frame in frames])[:, None].repeat(
            slot_count, 1
        )
        actions = trace.actions.take(frames[:, None] + np.arange(skip), mode="clip")
        self.frame_actions: Int64Array = actions[:, None].repeat(slot_count, 1)

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {"states": self.states, "frames": self.frame_actions}


class FailureBuffer(ArrayState):
    """The latest states that preceded a failure, in the format of `pool`, each with its distance from the goal."""

    CAPACITY = 1024

    def __init__(self, pool: StartStatePool) -> None:
        self.states = np.zeros((self.CAPACITY, pool.states.shape[2]), np.uint8)
        self.frame_actions = np.zeros((self.CAPACITY, pool.frame_actions.shape[2]), np.int64)
        self.distances, self._added_count = np.zeros(self.CAPACITY, np.int64), np.zeros(1, np.int64)

    def __len__(self) -> int:
        return min(int(self._added_count[0]), self.CAPACITY)

    def add_states(self, states: Uint8Array, frame_actions: Int64Array, distances: Int64Array) -> None:
        """Store the K rows of each argument in place of the oldest."""
        rows = (self._added_count + np.arange(len(states))) % self.CAPACITY
        self.states[rows], self.frame_actions[rows], self.distances[rows] = states, frame_actions, distances
        self._added_count += len(states)

    def get_arrays(self) -> dict[str, np.ndarray]:
        counters = {"distances": self.distances, "added_count": self._added_count}
        return {"states": self.states, "frame_actions": self.frame_actions, **counters}


class CurriculumStatistics(ArrayState):
    """The moving average of the failure rate by start distance, and the last score of each full-episode environment."""

    def __init__(self, max_distance: int, full_episode_count: int) -> None:
        self.failure_rates = np.ones(max_distance + 1)
        self.scores = np.zeros(full_episode_count, np.int64)

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {"failure_rates": self.failure_rates, "scores": self.scores}
