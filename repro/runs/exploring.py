"""The runner of Go-Explore's exploration phase: logging, checkpoints and the export of demonstrations."""

import math
from contextlib import ExitStack
from time import perf_counter
from typing import Any

import numpy as np
from torch import Tensor

from repro.demonstrations import demonstration
from repro.emulators.backends import make_emulator
from repro.emulators.base import VectorEmulator
from repro.emulators.games import get_family
from repro.emulators.image import ImageSpec
from repro.errors import SettingError
from repro.papers.go_explore.archive import DONE_KEY
from repro.papers.go_explore.cells import DOMAIN_CELLS, CellRepresentation
from repro.papers.go_explore.downscaling import FIXED_SCALE, DownscaledCells
from repro.papers.go_explore.explorer import Explorer
from repro.papers.go_explore.refitting import RefittingExplorer
from repro.papers.go_explore.selection import SELECTION_WEIGHTS
from repro.papers.go_explore.sweep import SweepCells
from repro.runs import images
from repro.runs.display import format_count, format_score, log_info
from repro.runs.episode_statistics import VisitMap
from repro.runs.interrupts import StopRequest
from repro.runs.runner import Runner
from repro.runs.settings import ExploreSettings


def make_explorer(settings: ExploreSettings, backend: str) -> Explorer:
    """Build the explorer that `settings` describe, on the emulator backend `backend`."""

    def emulator_factory(num_envs: int, image_spec: ImageSpec | None) -> VectorEmulator:
        return make_emulator(settings.env, num_envs, image_spec, backend, settings.threads)

    game, uses_domain_cells = settings.env, settings.cells == "domain"
    weights = SELECTION_WEIGHTS[str(settings.weights), get_family(game) if uses_domain_cells else "downscaled"]
    if settings.refit and not uses_domain_cells:
        return RefittingExplorer(game, settings.search, settings.refitting, weights, emulator_factory, settings.seed)
    cells: CellRepresentation = DOMAIN_CELLS[get_family(game)]() if uses_domain_cells else DownscaledCells(FIXED_SCALE)
    return Explorer(
        game, settings.search, SweepCells() if weights.is_sweep else cells, weights, emulator_factory, settings.seed
    )


class ExplorationRunner(Runner[ExploreSettings]):
    """Runs `repro explore`, and exports the best trajectory as a demonstration when the run stops."""

    command, activity = "explore", "Exploring"

    def __init__(self, settings: ExploreSettings, resources: ExitStack) -> None:
        super().__init__(settings, resources)
        self.explorer = make_explorer(settings, self.requested_backend)
        resources.callback(self.explorer.close)
        self.backend, self.components = self.explorer.emulator.backend, self.explorer.get_components()
        if saved := self.resumed_from:
            if saved.metadata["backend"] != self.backend:
                raise SettingError(
                    f"The archive holds snapshots of backend={saved.metadata['backend']}, so it cannot resume "
                    f"on {self.backend}. Set backend={saved.metadata['backend']}."
                )
            for name, component in self.components.items():
                component.load_state_dict(saved.read(name))
        self._metrics = self.explorer.get_metrics()
        self._demonstration_path, self._exported = self.directory.path / demonstration.FILE_NAME, False
        if self._demonstration_path.exists() and not self.resumed_from:
            raise SettingError(f"A new exploration would overwrite {self._demonstration_path}. Choose another out=.")
        self.outputs.require_writable(demonstration.FILE_NAME, *[demonstration.VIDEO_NAME] * settings.video)
        self._last_logged = (self.progress.frames, self.progress.seconds)
        self.start_logging(f"{settings.env} on {self.backend}, with {settings.cells} cells")

    def run_loop(self, stop: StopRequest) -> None:
        super().run_loop(stop)
        self._export_demonstration()

    def run_iteration(self) -> None:
        start_time, progress, room_count = perf_counter(), self.progress, len(self.explorer.room_ids)
        progress.frames += self.explorer.run_iteration()
        progress.seconds += perf_counter() - start_time
        # Also log whenever a room is discovered, so that progress.csv records the frame count of each discovery.
        if (
            progress.frames - self._last_logged[0] >= self.settings.log_frames
            or len(self.explorer.room_ids) > room_count
        ):
            self.log_metrics()

    def log_metrics(self) -> None:
        (frames, seconds), progress = self._last_logged, self.progress
        if progress.frames > frames:
            self._metrics, self._last_logged = self.explorer.get_metrics(), (progress.frames, progress.seconds)
            rate = (progress.frames - frames) / (progress.seconds - seconds)
            self.logger.add_row(
                progress.frames, {"seconds": progress.seconds, "frames_per_second": rate} | self._metrics
            )

    def has_reached_goal(self) -> bool:
        return self.settings.levels is not None and (self._metrics["levels_finished"] or 0) >= self.settings.levels

    def format_status(self) -> str:
        rooms = "" if self._metrics["rooms"] is None else f"  rooms {self._metrics['rooms']}"
        return (
            f"cells {format_count(self._metrics['cells'])}  "
            f"best score {format_score(self._metrics['score_best'])}{rooms}"
        )

    def build_summary(self) -> dict[str, Any]:
        archive_bytes = self.explorer.archive.nbytes + self.explorer.tree.nbytes
        exported_path = str(self._demonstration_path) if self._exported else None
        return (
            super().build_summary()
            | self._metrics
            | {"protocol": "deterministic", "archive_bytes": archive_bytes, "demonstration": exported_path}
        )

    def gather_states(self) -> dict[str, dict[str, Tensor]]:
        self.explorer.prune_tree()
        return super().gather_states()

    def log_images(self) -> None:
        archive, ram_map = self.explorer.archive, self.explorer.ram_map
        if ram_map:
            visit_map = VisitMap(ram_map, bin_scale=2)
            visit_map.add(*archive["place"][archive["key"] != DONE_KEY, 1:].T.astype(np.int64))
            image = images.encode_png(images.draw_map(ram_map, visit_map.counts, "cells"))
            self.logger.add_image(self.progress.frames, "map", "exploration/map_log_cells", image)

    def _export_demonstration(self) -> None:
        """Write the best trajectory within `demo_max_frames`, preferring those that have finished `levels`."""
        explorer, settings = self.explorer, self.settings
        length_mask = explorer.archive["length"] * settings.search.skip <= (settings.demo_max_frames or math.inf)
        finished_mask = length_mask & (explorer.archive["place"][:, 0] >= (settings.levels or 0))
        row = (
            explorer.find_best_row(finished_mask if finished_mask.any() else length_mask) if length_mask.any() else None
        )
        if row is None or explorer.archive["score"][row] <= 0:
            limit = f" within demo_max_frames={settings.demo_max_frames}" if settings.demo_max_frames else ""
            log_info(f"No trajectory has a positive score{limit}, so none is exported.")
            return
        actions, score = explorer.complete_trajectory(row)
        log_info(
            f"Replaying the best trajectory ({format_count(len(actions) * settings.search.skip)} frames)"
            " on the reference emulator."
        )
        best = demonstration.record_demonstration(settings.env, actions, settings.search.skip, score)
        content = best.to_json().encode()
        if not self._demonstration_path.exists() or self._demonstration_path.read_bytes() != content:
            self.outputs.remove(demonstration.VIDEO_NAME)  # it shows the demonstration being replaced
            self.outputs.write(demonstration.FILE_NAME, content)
        self._exported = True
        self.update_summary()
