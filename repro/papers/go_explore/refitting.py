"""The Nature paper's dynamic cell representation: exploration that periodically refits its downscaling."""

import zlib
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor

from repro.allocation import require_memory
from repro.arrays import Int64Array, Uint8Array
from repro.column_store import ColumnStore
from repro.emulators.base import VectorEmulator
from repro.papers.go_explore.action_tree import ROOT
from repro.papers.go_explore.archive import DONE_KEY, compute_rank_key, define_columns
from repro.papers.go_explore.downscaling import SCREEN_SPEC, SINGLE_CELL_SCALE, Downscale, DownscaledCells, fit_scale
from repro.papers.go_explore.explorer import EmulatorFactory, Explorer, SearchSettings
from repro.papers.go_explore.rollouts import RolloutBatch
from repro.papers.go_explore.selection import SelectionWeights
from repro.validation import Fraction, PositiveInt

_BYTES_PER_SAMPLED_SCREEN = 5 * SCREEN_SPEC.height * SCREEN_SPEC.width
"""A uint8 screen and its float32 integral image."""


@dataclass(frozen=True)
class RefitSettings:
    """The `refitting.*` settings: when to refit, how to sample screens, and how many downscalings to try."""

    first_steps: PositiveInt
    every_steps: PositiveInt
    max_cells: PositiveInt
    sample_probability: Fraction
    sample_size: PositiveInt
    proposals: Annotated[int, Interval(ge=1, le=100_000)]


class RefittingExplorer(Explorer):
    """An explorer that refits its downscaling on recent screens, and then recomputes the key of every trajectory.

    It stores no screens. It stores the snapshot one step earlier, which is far smaller, and repeats that step.
    """

    stores_previous_snapshot = True
    cells: DownscaledCells

    def __init__(
        self,
        game: str,
        settings: SearchSettings,
        refit: RefitSettings,
        weights: SelectionWeights,
        make_emulator: EmulatorFactory,
        seed: int,
    ) -> None:
        require_memory(
            {
                f"refitting.sample_size={refit.sample_size}": refit.sample_size * _BYTES_PER_SAMPLED_SCREEN,
                f"the screens of search.batch={settings.batch}": settings.batch * _BYTES_PER_SAMPLED_SCREEN,
            }
        )
        super().__init__(game, settings, DownscaledCells(SINGLE_CELL_SCALE), weights, make_emulator, seed)
        self._refit_settings, self._steps_to_refit = refit, refit.first_steps
        self._screen_emulator = make_emulator(settings.batch, SCREEN_SPEC)
        snapshot_bytes = self.archive["snapshot"].shape[1]
        self._sample = ColumnStore(previous=(np.uint8, snapshot_bytes), action=np.int64, screen_key=np.int64)
        self._history = ColumnStore(**define_columns(snapshot_bytes, stores_previous_snapshot=True))
        """Every trajectory that was archived at any refit, so that a coarse downscaling loses none permanently."""

    def run_iteration(self) -> int:
        frame_count = super().run_iteration()
        self._steps_to_refit -= frame_count // self.settings.skip
        if (self._steps_to_refit < 0 or len(self.archive) > self._refit_settings.max_cells) and len(self._sample):
            self.refit_cells()
        return frame_count

    def merge_rollouts(self, start_rows: Int64Array, batch: RolloutBatch) -> None:
        """Update the archive, and add a random subset of the distinct screens in `batch` to the sample."""
        super().merge_rollouts(start_rows, batch)
        sample, sample_size = self._sample, self._refit_settings.sample_size
        sample_mask = self.generator.random(batch.valid_mask.shape) < self._refit_settings.sample_probability
        t, rollout = np.nonzero(sample_mask & batch.valid_mask & ~batch.done)
        previous, actions = batch.snapshots[t, rollout], batch.actions[t, rollout]
        screens = self._render_images(self._screen_emulator, previous, actions)
        keys = np.array([_hash_screen(screen) for screen in screens], np.int64)
        distinct = np.sort(np.unique(keys, return_index=True)[1])
        new = distinct[~np.isin(keys[distinct], sample["screen_key"][-sample_size:])]
        sample.append(len(new), previous=previous[new], action=actions[new], screen_key=keys[new])
        if len(sample) > 2 * sample_size:
            sample.replace(sample.take(slice(-sample_size, None)))

    def refit_cells(self) -> None:
        """Fit a downscaling to the sampled screens, empty the sample, and rebuild the archive with the new cells."""
        recent = self._sample.take(slice(-self._refit_settings.sample_size, None))
        screens = self._render_images(self._screen_emulator, recent["previous"], recent["action"])[:, 0]
        scale = fit_scale(screens, self._refit_settings.proposals, self.generator)
        self._sample.replace(self._sample.take(np.zeros(0, np.int64)))
        self._steps_to_refit = self._refit_settings.every_steps
        if self.cells.scale != SINGLE_CELL_SCALE:
            self._add_archive_to_history()
        self._set_scale(scale)
        self._rebuild_archive()

    def get_metrics(self) -> dict[str, Any]:
        return super().get_metrics() | {f"cell_{name}": size for name, size in self.cells.scale._asdict().items()}

    def get_components(self) -> dict[str, Any]:
        return super().get_components() | {"sample": self._sample, "earlier_archives": self._history}

    def prune_tree(self) -> None:
        self.tree.prune_nodes(self.archive["node"], self._history["node"])

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {"refit": torch.tensor([self._steps_to_refit, *self.cells.scale])}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._steps_to_refit, *scale = state["refit"].tolist()
        self._set_scale(Downscale(*scale))
        super().load_state_dict(state)

    def close(self) -> None:
        super().close()
        self._screen_emulator.close()

    def _set_scale(self, scale: Downscale) -> None:
        self.emulator.close()
        self._set_cells(DownscaledCells(scale))

    def _add_archive_to_history(self) -> None:
        """Prepend the archive's trajectories to the history, and remove their older copies."""
        newest, older = self.archive.take(self.archive["node"] != ROOT), self._history.take()
        ids = [
            columns["node"] * (self.settings.rollout_steps + 1) + columns["node_steps"] for columns in (older, newest)
        ]
        keep_mask = ~np.isin(*ids)
        self._history.replace({name: np.concatenate([newest[name], older[name][keep_mask]]) for name in newest})

    def _rebuild_archive(self) -> None:
        """Replace the archive with the best trajectory of the history for each key under the current cells."""
        history, batch_size = self._history, self.settings.batch
        last_actions = self.tree["actions"][history["node"], history["node_steps"] - 1]
        keys = history["key"].copy()
        for start in range(0, len(history), batch_size):
            chunk = slice(start, start + batch_size)
            images = self._render_images(self.emulator, history["previous"][chunk], last_actions[chunk])
            keys[chunk] = self.cells.hash_images(images)
        keys[history["key"] == DONE_KEY] = DONE_KEY
        rank_order = np.argsort(-compute_rank_key(history["score"], history["length"]), kind="stable")
        best_indices = rank_order[np.unique(keys[rank_order], return_index=True)[1]]
        self.archive.clear()
        rows = self.archive.get_or_add_rows(keys[best_indices])
        for name, column in (history.take(best_indices) | {"key": keys[best_indices]}).items():
            self.archive[name][rows] = column
        self._add_reset_cell()
        self._build_sampler()

    def _render_images(self, emulator: VectorEmulator, snapshots: Uint8Array, actions: Int64Array) -> Uint8Array:
        """Return the images [N, C, H, W] of `emulator` after one step of `actions` [N] from `snapshots` [N, bytes]."""
        images = np.zeros((len(actions), *emulator.buffers.image.shape[1:]), np.uint8)
        for start in range(0, len(actions), emulator.num_envs):
            count = min(emulator.num_envs, len(actions) - start)
            env_indices, chunk = np.arange(count), slice(start, start + count)
            emulator.restore(env_indices, snapshots[chunk])
            emulator.step_subset(env_indices, actions[chunk, None].repeat(self.settings.skip, 1))
            images[chunk] = emulator.buffers.image[:count].numpy()
        return images


def _hash_screen(screen: Uint8Array) -> int:
    return zlib.crc32(screen.data) << 31 ^ zlib.adler32(screen.data)
