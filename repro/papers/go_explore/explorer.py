"""Go-Explore's iteration: select cells, restore their snapshots, act at random, and update the archive."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.emulators.base import VectorEmulator
from repro.emulators.image import ImageSpec
from repro.envs.ram_maps import get_ram_map
from repro.envs.rng import CheckpointableGenerator
from repro.papers.go_explore.action_tree import ROOT, ActionTree
from repro.papers.go_explore.archive import DONE_KEY, Archive, compute_rank_key
from repro.papers.go_explore.cells import CellRepresentation, DomainCell, DomainCells
from repro.papers.go_explore.rollouts import RandomRolloutCollector, RolloutBatch, sample_random_actions
from repro.papers.go_explore.selection import CellSampler, SelectionWeights
from repro.papers.go_explore.sweep import SweepSampler
from repro.validation import Fraction, PositiveInt, Skip

EmulatorFactory = Callable[[int, ImageSpec | None], VectorEmulator]
"""Builds a vector emulator from the number of environments and the image specification."""
_MAX_TRANSITION_FRAMES = 2000


@dataclass(frozen=True)
class SearchSettings:
    """The `search.*` settings: `batch` rollouts per iteration, in episodes of at most `max_frames`."""

    batch: PositiveInt
    rollout_steps: PositiveInt
    repeat_probability: Fraction
    skip: Skip
    max_frames: PositiveInt


class Explorer:
    """Explores `game` with a fixed cell representation, starting from an archive that holds only the reset state."""

    stores_previous_snapshot = False

    def __init__(
        self,
        game: str,
        settings: SearchSettings,
        cells: CellRepresentation,
        weights: SelectionWeights,
        make_emulator: EmulatorFactory,
        seed: int,
    ) -> None:
        self.settings, self.weights, self._make_emulator = settings, weights, make_emulator
        self.ram_map = ram_map = get_ram_map(game)
        self.generator = CheckpointableGenerator(seed)
        self.tree = ActionTree(settings.rollout_steps)
        self.room_ids: set[int] = set()
        self._set_cells(cells)
        self._first_level = int(ram_map.locate_player(self.emulator.buffers.ram[0].numpy()).level) if ram_map else 0
        self.archive = Archive(self.emulator.snapshot(np.zeros(1, np.int64)).shape[1], self.stores_previous_snapshot)
        self._add_reset_cell()
        self._build_sampler()

    def run_iteration(self) -> int:
        """Collect one batch of rollouts and merge it into the archive. Return the number of emulated frames."""
        settings, archive = self.settings, self.archive
        start_rows = self.sampler.sample_rows(settings.batch, self.generator)
        actions = sample_random_actions(
            self.generator,
            settings.rollout_steps,
            settings.batch,
            self.emulator.num_actions,
            settings.repeat_probability,
        )
        remaining_steps = -(-settings.max_frames // settings.skip) - archive["length"][start_rows]
        batch = self._collector.collect_rollouts(archive["snapshot"][start_rows], actions, remaining_steps)
        self.merge_rollouts(start_rows, batch)
        return int(batch.valid_mask.sum()) * settings.skip

    def merge_rollouts(self, start_rows: Int64Array, batch: RolloutBatch) -> None:
        """Update the archive with `batch`, which began in `start_rows` [B], as if its rollouts were merged in order."""
        archive, batch_size = self.archive, len(start_rows)
        start = {name: archive[name][start_rows] for name in ("key", "score", "length", "node", "node_steps")}
        keys = np.where(batch.done, DONE_KEY, self.cells.compute_keys(start["key"], batch.ram, batch.images))
        scores = start["score"] + batch.raw_reward.cumsum(0)
        lengths = start["length"] + np.arange(1, len(keys) + 1)[:, None]

        visit_mask = batch.valid_mask.copy()
        if self.ram_map:
            visit_mask &= ~np.logical_or.accumulate(self.ram_map.is_exploit_state(batch.ram))
        # A step that changes neither cell nor score only lengthens the trajectory, so it cannot improve the archive.
        visit_mask[1:] &= (keys[1:] != keys[:-1]) | (batch.raw_reward[1:] != 0)
        rollout, t = np.nonzero(visit_mask.T)
        rows = archive.get_or_add_rows(keys[t, rollout])
        rank_keys = compute_rank_key(scores[t, rollout], lengths[t, rollout])
        best_visits, improving_visits = self._find_improving_visits(rows, rank_keys)

        # A rollout counts once for each cell that it visits, including its start cell.
        row_rollout_pairs = np.append(rows * batch_size + rollout, start_rows * batch_size + np.arange(batch_size))
        seen_rows = np.unique(row_rollout_pairs) // batch_size
        np.add.at(archive["seen"], seen_rows, 1)
        np.add.at(archive["chosen"], start_rows, 1)
        np.add.at(archive["chosen_since_new"], start_rows, 1)
        archive["chosen_since_new"][start_rows[rollout[improving_visits]]] = 0

        rows, t, rollout = rows[best_visits], t[best_visits], rollout[best_visits]
        stored, node_indices = np.unique(rollout, return_inverse=True)
        nodes = self.tree.append(
            len(stored),
            parent=start["node"][stored],
            parent_steps=start["node_steps"][stored],
            actions=batch.actions.T[stored],
        )
        columns = {"score": scores[t, rollout], "length": lengths[t, rollout], "node": nodes[node_indices]}
        columns |= {"node_steps": t + 1, "snapshot": batch.snapshots[t + 1, rollout]}
        if self.stores_previous_snapshot:
            columns["previous"] = batch.snapshots[t, rollout]
        self._store_cells(rows, columns | dict.fromkeys(self.weights.reset_on_improvement, 0), batch.ram[t, rollout])
        self.sampler.update(np.unique(seen_rows))

    def find_best_row(self, row_mask: BoolArray | None = None) -> int:
        """Return the row within `row_mask` (default: all) with the highest score, and then the shortest trajectory."""
        rows = np.arange(len(self.archive)) if row_mask is None else np.flatnonzero(row_mask)
        return int(rows[self.archive.get_rank_keys(rows).argmax()])

    def get_actions(self, row: int) -> Uint8Array:
        """Return the actions from reset to the cell in archive row `row`."""
        return self.tree.get_actions(self.archive["node"][row], self.archive["node_steps"][row])

    def complete_trajectory(self, row: int) -> tuple[list[int], int]:
        """Return the actions and the score of archive row `row`, extended by no-ops until the game accepts input.

        A trajectory that has just finished a level thus ends in the next, which makes that its goal in training.
        """
        actions, score = self.get_actions(row).tolist(), int(self.archive["score"][row])
        if self.ram_map and self.archive["key"][row] != DONE_KEY:
            emulator, first_env, added_score = self.emulator, np.zeros(1, np.int64), 0
            emulator.restore(first_env, self.archive["snapshot"][[row]])
            for noop_count in range(_MAX_TRANSITION_FRAMES // self.settings.skip):
                if not self.ram_map.is_uncontrolled(emulator.buffers.ram[0].numpy()):
                    return actions + [0] * noop_count, score + added_score
                emulator.step_subset(first_env, np.zeros((1, self.settings.skip), np.int64))
                added_score += int(emulator.buffers.raw_reward[0])
        return actions, score

    def get_metrics(self) -> dict[str, Any]:
        """Return archive statistics. `score_finished`, of the best complete episode, is the Nature paper's score."""
        archive, done_row = self.archive, int(self.archive.find_rows(DONE_KEY))
        return {
            "cells": len(archive) - (done_row >= 0),
            "score_best": int(archive["score"].max()),
            "score_finished": int(archive["score"][done_row]) if done_row >= 0 else None,
            "rooms": len(self.room_ids) if self.ram_map else None,
            "levels_finished": max(self.room_ids) // 256 if self.ram_map else None,
        }

    def get_components(self) -> dict[str, Any]:
        """Return the stateful components by checkpoint name, in load order: the explorer's state needs the archive."""
        return {"archive": self.archive, "tree": self.tree, "generator": self.generator, "explorer": self}

    def prune_tree(self) -> None:
        """Free the actions that no stored trajectory uses."""
        self.tree.prune_nodes(self.archive["node"])

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state that no other component of `get_components` holds."""
        return {"room_ids": torch.tensor(sorted(self.room_ids), dtype=torch.int64)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restore `state`, and rebuild the sampler from the already restored archive."""
        self.room_ids = set(state["room_ids"].tolist())
        self._build_sampler()

    def close(self) -> None:
        """Close the emulator."""
        self.emulator.close()

    def _build_sampler(self) -> None:
        self.sampler = (SweepSampler if self.weights.is_sweep else CellSampler)(self.archive, self.cells, self.weights)

    def _set_cells(self, cells: CellRepresentation) -> None:
        """Switch to `cells`, with a new emulator that renders the images they need."""
        settings, self.cells = self.settings, cells
        self.emulator = self._make_emulator(settings.batch, cells.image_spec)
        self._collector = RandomRolloutCollector(
            self.emulator, self.ram_map, settings.rollout_steps, settings.skip, cells.ends_at_life_loss
        )

    def _add_reset_cell(self) -> None:
        """Store the reset state, unless its cell already has a trajectory with a positive score."""
        emulator, zero = self.emulator, np.zeros(1, np.int64)
        emulator.reset(torch.arange(emulator.num_envs) == 0, torch.zeros(emulator.num_envs, dtype=torch.int64))
        ram, image = emulator.buffers.ram[:1].numpy(), emulator.buffers.image[:1].numpy()
        row = self.archive.get_or_add_rows(self.cells.compute_keys(zero, ram[None], image[None])[0])
        if self.archive.get_rank_keys(row) < 0:
            columns = {"score": 0, "length": 0, "node": ROOT, "node_steps": 0, "snapshot": emulator.snapshot(zero)}
            self._store_cells(row, columns, ram)

    def _find_improving_visits(self, rows: Int64Array, rank_keys: Int64Array) -> tuple[Int64Array, list[int]]:
        """Apply the update rule to visits of `rows` [N] with `rank_keys` [N], in order.

        Return the index of the best visit to each improved row, and of every visit that was the best at its time.
        """
        best_by_row: dict[int, tuple[int, int]] = {}
        improving_visits = []
        candidates = np.flatnonzero(rank_keys > self.archive.get_rank_keys(rows))
        for visit, row, rank_key in np.stack([candidates, rows[candidates], rank_keys[candidates]], 1).tolist():
            if row not in best_by_row or rank_key > best_by_row[row][0]:
                best_by_row[row] = rank_key, visit
                improving_visits.append(visit)
        return np.array([visit for _, visit in best_by_row.values()], np.int64), improving_visits

    def _store_cells(self, rows: Int64Array, columns: dict[str, Any], ram: Uint8Array) -> None:
        """Write `columns` to `rows` [N], with the player's position from `ram` [N, bytes]."""
        for name, values in columns.items():
            self.archive[name][rows] = values
        if self.ram_map:
            position, keys = self.ram_map.locate_player(ram), self.archive["key"][rows]
            level = position.level
            if isinstance(self.cells, DomainCells):
                level = np.where(keys == DONE_KEY, level, DomainCell.unpack(keys).level)
            position = replace(position, level=level - self._first_level)
            self.archive["place"][rows] = np.stack(astuple(position), 1)
            self.room_ids.update(position.room_id[position.room < len(self.ram_map.layout)].tolist())
