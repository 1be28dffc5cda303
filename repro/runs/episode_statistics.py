"""Episode scores and lengths, visited rooms and positions, and the best episode of a run."""

from collections import deque
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from repro.arrays import Int64Array
from repro.envs.ram_maps import RamMap, get_ram_map
from repro.envs.replay import Episode
from repro.envs.step_result import StepResult

RECENT_EPISODES = 100
UNRECORDED_ROOMS = -2
"""Among the room ids of an episode, it marks one that began before they were recorded. Its count is not logged."""
_OFF_MAP = -1


class VisitMap:
    """Visit counts [room, y, x], summed over levels. A bin is `bin_scale` times as wide as the RAM map's grid cell."""

    def __init__(self, ram_map: RamMap | None, bin_scale: int = 1) -> None:
        width, height = ram_map.room_size if ram_map else (0, 0)
        self._bin_size = ram_map.map_cell_size * bin_scale if ram_map and ram_map.map_cell_size > 1 else 1
        shape = (len(ram_map.layout) if ram_map else 0, height // self._bin_size, width // self._bin_size)
        self.counts: Int64Array = np.zeros(shape, np.int64)

    def add(self, room: Int64Array, x: Int64Array, y: Int64Array) -> None:
        """Count one visit for each position. The arrays have one shape, and positions off the map are ignored."""
        room_count, height, width = self.counts.shape
        x, y = x // self._bin_size, y // self._bin_size
        on_map = (room < room_count) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        np.add.at(self.counts, (room[on_map], y[on_map], x[on_map]), 1)


class EpisodeStatistics:
    """Accumulates statistics over `num_envs` environments of `game`. Only episodes that start from reset are scored.

    Means are over the last `window_size` episodes.
    """

    def __init__(self, game: str, num_envs: int, window_size: int = RECENT_EPISODES) -> None:
        self.ram_map = get_ram_map(game)
        self.episodes = 0
        self.recent_scores: deque[float] = deque(maxlen=window_size)
        self._recent_step_counts: deque[int] = deque(maxlen=window_size)
        self.recent_room_counts: deque[int] = deque(maxlen=window_size)
        self.max_mean_score: float | None = None
        """The highest mean of a full `recent_scores` window, for papers that report the maximum over training."""
        self.best: Episode | None = None
        self._room_ids: set[int] = set()
        self._actions = [bytearray() for _ in range(num_envs)]
        self._episode_room_ids: list[set[int]] = [set() for _ in range(num_envs)]
        self.visits = VisitMap(self.ram_map)

    def update(self, steps: StepResult, actions: Tensor) -> list[Episode]:
        """Add `steps` and `actions` [T, N]. Return the episodes from reset that ended in them, in time order."""
        scores, seeds, from_reset = (
            field.cpu().numpy() for field in (steps.score, steps.episode_seed, steps.from_reset)
        )
        if self.ram_map:
            position = self.ram_map.locate_player(steps.ram.cpu().numpy())
            self._record_rooms(np.where(position.room < len(self.ram_map.layout), position.room_id, _OFF_MAP), steps)
            self.visits.add(position.room, position.x, position.y)
        env_actions = actions.numpy().T.astype(np.uint8)
        finished, start_steps = [], [0] * len(env_actions)
        for t, env_index in steps.ended.nonzero().tolist():
            if from_reset[t, env_index]:
                episode_actions = (
                    bytes(self._actions[env_index]) + env_actions[env_index, start_steps[env_index] : t + 1].tobytes()
                )
                finished.append(Episode(int(seeds[t, env_index]), episode_actions, scores[t, env_index].item()))
            self._actions[env_index].clear()
            start_steps[env_index] = t + 1
        for pending_actions, row, start in zip(self._actions, env_actions, start_steps, strict=True):
            pending_actions += row[start:].tobytes()
        for episode in finished:
            self.episodes += 1
            self.recent_scores.append(episode.score)
            self._recent_step_counts.append(len(episode.actions))
            if len(self.recent_scores) == self.recent_scores.maxlen:
                mean = sum(self.recent_scores) / len(self.recent_scores)
                self.max_mean_score = mean if self.max_mean_score is None else max(mean, self.max_mean_score)
            if self.best is None or episode.score > self.best.score:
                self.best = episode
        return finished

    def _record_rooms(self, room_ids: Int64Array, steps: StepResult) -> None:
        """Add `room_ids` [T, N] to the rooms of the run and of each episode, and count those of the ended episodes."""
        from_reset = steps.from_reset.cpu().numpy()
        self._room_ids.update(room_ids[(room_ids != _OFF_MAP) & from_reset].tolist())
        rows, start_steps = room_ids.T.tolist(), [0] * len(self._episode_room_ids)
        for t, env_index in steps.ended.nonzero().tolist():
            visited = self._episode_room_ids[env_index].union(rows[env_index][start_steps[env_index] : t + 1])
            if from_reset[t, env_index] and UNRECORDED_ROOMS not in visited:
                self.recent_room_counts.append(len(visited - {_OFF_MAP}))
            self._episode_room_ids[env_index].clear()
            start_steps[env_index] = t + 1
        for visited, row, start in zip(self._episode_room_ids, rows, start_steps, strict=True):
            visited.update(row[start:])

    def discard_episodes_in_progress(self) -> None:
        """Discard the recorded actions and rooms of unfinished episodes, after the environments have been reset."""
        for actions, room_ids in zip(self._actions, self._episode_room_ids, strict=True):
            actions.clear()
            room_ids.clear()

    def get_metrics(self) -> dict[str, float | None]:
        """Return the logged metrics. Means are None until an episode ends, and room counts without a RAM map."""
        return {
            "episodes": self.episodes,
            "score_mean": _compute_mean(self.recent_scores),
            "score_best": self.best.score if self.best else None,
            "rooms": len(self._room_ids) if self.ram_map else None,
            "episode_steps_mean": _compute_mean(self._recent_step_counts),
            "episode_rooms_mean": _compute_mean(self.recent_room_counts),
        }

    def state_dict(self) -> dict[str, Tensor]:
        """Return the statistics, and the actions of the best episode and of those in progress."""
        best = self.best or Episode(0, b"", 0)
        has_float_scores = isinstance(best.score, float)
        integers = {
            "counts": [self.episodes, best.seed, 0 if has_float_scores else best.score],
            "recent_scores": [] if has_float_scores else list(self.recent_scores),
            "room_ids": sorted(self._room_ids),
            "recent_step_counts": list(self._recent_step_counts),
            "recent_room_counts": list(self.recent_room_counts),
            "episode_room_ids": [room_id for room_ids in self._episode_room_ids for room_id in sorted(room_ids)],
            "episode_room_counts": [len(room_ids) for room_ids in self._episode_room_ids],
            "lengths": [len(actions) for actions in (best.actions, *self._actions)],
        }
        state = {name: torch.tensor(values, dtype=torch.int64) for name, values in integers.items()}
        if has_float_scores:
            state["float_scores"] = torch.tensor([best.score, *self.recent_scores], dtype=torch.float64)
        return state | {
            "actions": torch.tensor(np.frombuffer(b"".join([best.actions, *self._actions]), np.uint8)),
            "highest_mean": torch.tensor(
                [] if self.max_mean_score is None else [self.max_mean_score], dtype=torch.float64
            ),
            "visits": torch.from_numpy(self.visits.counts),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restore the result of `state_dict`."""
        self.episodes, best_seed, best_score = state["counts"].tolist()
        recent_scores = state["recent_scores"].tolist()
        if "float_scores" in state:
            best_score, *recent_scores = state["float_scores"].tolist()
        self.recent_scores = deque(recent_scores, self.recent_scores.maxlen)
        self._recent_step_counts = deque(state["recent_step_counts"].tolist(), self.recent_scores.maxlen)
        self.recent_room_counts = deque(state["recent_room_counts"].tolist(), self.recent_scores.maxlen)
        room_id_chunks = state["episode_room_ids"].split(state["episode_room_counts"].tolist())
        self._episode_room_ids = [set(chunk.tolist()) for chunk in room_id_chunks]
        self.max_mean_score = max(state["highest_mean"].tolist(), default=None)
        self._room_ids = set(state["room_ids"].tolist())
        best, *self._actions = (bytearray(chunk.numpy()) for chunk in state["actions"].split(state["lengths"].tolist()))
        self.best = Episode(best_seed, bytes(best), best_score) if best else None
        self.visits.counts[:] = state["visits"].numpy()


def _compute_mean(values: Collection[float]) -> float | None:
    return sum(values) / len(values) if values else None
