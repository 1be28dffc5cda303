"""The Python interface to a batch of Atari consoles that run the same game."""

import hashlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repro.emulators.vcs.boot import boot_console
from repro.emulators.vcs.cartridge import Cartridge
from repro.emulators.vcs.compiler import load_kernel
from repro.emulators.vcs.games import Game
from repro.emulators.vcs.image_format import SCREEN, ImageFormat
from repro.emulators.vcs.kernel import JOB
from repro.emulators.vcs.state import HEIGHT, SNAPSHOT, SNAPSHOT_VERSION, WIDTH
from repro.emulators.vcs.workers import WorkerThreads, allocate_aligned
from repro.uncopyable import Uncopyable

IDLE = -1


class Batch(Uncopyable):
    """`num_envs` consoles that run `rom` under the rules of `game`, stepped on up to `threads` threads.

    A console is inactive until `reset` or `restore`. Each step overwrites `images` [N, channels, height, width], `ram`
    [N, 128], `raw_reward`, `lives` and `game_over` [N]. Without `image_format`, nothing is rendered. With
    `translate=False`, all code is interpreted.
    """

    def __init__(
        self,
        game: Game,
        rom: bytes,
        num_envs: int,
        image_format: ImageFormat | None = None,
        threads: int = 1,
        translate: bool = True,
    ) -> None:
        self.game = game
        self.images = np.zeros((num_envs, *(image_format.shape if image_format else (0, 0, 0))), np.uint8)
        self.ram = np.zeros((num_envs, 128), np.uint8)
        self.raw_reward = np.zeros(num_envs, np.int32)
        self.lives = np.zeros(num_envs, np.int32)
        self.game_over = np.zeros(num_envs, bool)
        self.interpreted_count = np.zeros(num_envs, np.int64)
        """The cumulative number of instructions that each environment has interpreted."""

        self._rom, self._translate = rom, translate
        self._tag = bytes([SNAPSHOT_VERSION]) + hashlib.sha256(rom).digest()[:3]
        self._snapshots = np.zeros((num_envs, SNAPSHOT.itemsize), np.uint8)
        self._consoles = self._snapshots.view(SNAPSHOT)["current"][:, 0]
        self._consoles["tag"], self._consoles["game_over"] = int.from_bytes(self._tag, "little"), 1
        self._reset_state: tuple[NDArray[np.uint8], NDArray[np.uint8]] | None = None
        self._pooled_frames = image_format.pooled_frames if image_format else 0
        self._carried_frames = image_format.carried_frames if image_format else 0
        self.carried_screens = np.zeros((num_envs, self._carried_frames * SCREEN.itemsize), np.uint8)
        """The palette indices of the screens that the next step pools with its own. Index 0 is black."""

        self._job = np.zeros(1, JOB)
        self._job_fields = {name: self._job[name] for name in JOB.names or ()}
        self._job_arrays: dict[str, NDArray[Any]] = {}
        self._bind_arrays(
            snapshots=self._snapshots, actions=np.zeros((num_envs, 1), np.int8), frames=np.zeros(num_envs, "i4")
        )
        self._bind_arrays(images=self.images, ram=self.ram, raw_reward=self.raw_reward, lives=self.lives)
        self._bind_arrays(
            game_over=self.game_over, interpreted_count=self.interpreted_count, carried_screens=self.carried_screens
        )
        self._job["num_envs"], self._job["max_frames"] = num_envs, 1
        self._job["controls"][0, : len(game.actions)] = game.actions
        if image_format:
            size = self._job["frame_cache_size"] = image_format.frame_cache_size
            self._bind_arrays(
                resize_plan=image_format.build_resize_plan(), frame_caches=allocate_aligned(num_envs * size)
            )
        self._workers = WorkerThreads(load_kernel(game, rom, translate), self._job, threads, self._pooled_frames)
        # The finalizer holds the arrays, so that they outlive a step that is still running.
        self._finalizer = weakref.finalize(
            self, lambda workers, arrays: workers.close(), self._workers, self._job_arrays
        )

    def __len__(self) -> int:
        return len(self._snapshots)

    def step_async(self, actions: NDArray[np.integer]) -> None:
        """Start a step without blocking.

        `actions` [N, frames] index `game.actions`, and a row of IDLE skips the step.
        """
        self._prepare_job(actions, actions.shape[1], self._pooled_frames - self._carried_frames)
        self._workers.start_job(len(self))

    def step_wait(self) -> None:
        """Block until the step that `step_async` started is complete."""
        self._workers.finish_job()

    def step(self, actions: NDArray[np.integer]) -> None:
        """Run `actions` [N, frames] and block until the outputs are ready."""
        self.step_async(actions)
        self.step_wait()

    def reset(self, env_mask: NDArray[np.bool_], noops: NDArray[np.integer]) -> None:
        """Reset the environments in `env_mask` [N] to ALE's start state, then run `noops` [N] frames of action 0."""
        self._workers.finish_job()
        if self._reset_state is None:
            self._reset_state = self._compute_reset_state()
            self._bind_arrays(reset_screen=self._reset_state[1])
        self._snapshots[env_mask] = self._reset_state[0]
        self._clear_carried_screens(env_mask)
        actions = np.where(env_mask, 0, IDLE)[:, None].repeat(max(int(noops[env_mask].max(initial=0)), 1), axis=1)
        raw_reward = np.where(env_mask, 0, self.raw_reward)
        self._prepare_job(actions, noops, min(self._pooled_frames, 1))
        self._workers.start_job(int(env_mask.sum()))
        self._workers.finish_job()
        self.raw_reward[:] = raw_reward

    def snapshot(self, env_indices: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Return one row of bytes in the `SNAPSHOT` layout for each of `env_indices`."""
        self._workers.finish_job()
        return self._snapshots.take(env_indices, axis=0)

    def restore(self, env_indices: NDArray[np.integer], snapshots: NDArray[np.uint8]) -> None:
        """Load `snapshots`, one row for each of `env_indices`. `images` is not updated until the next step."""
        self._workers.finish_job()
        row_count = len(env_indices)
        if snapshots.shape != (row_count, SNAPSHOT.itemsize) or snapshots[:, :4].tobytes() != self._tag * row_count:
            raise ValueError(
                f"snapshots of shape {list(snapshots.shape)} are not {row_count} snapshots of {self.game} "
                f"in layout version {SNAPSHOT_VERSION}."
            )
        self._snapshots[env_indices] = snapshots
        self._clear_carried_screens(env_indices)
        consoles = np.ascontiguousarray(snapshots, np.uint8).view(SNAPSHOT)["current"][:, 0]
        self.ram[env_indices], self.lives[env_indices] = consoles["ram"], consoles["lives"]
        self.game_over[env_indices] = consoles["game_over"]

    def get_last_screen(self, env_index: int) -> NDArray[np.uint8]:
        """Return the palette indices [210, 160] of the last rendered frame, as a view that steps overwrite."""
        frame_cache = self._job_arrays["frame_caches"].reshape(len(self), -1)[env_index]
        return frame_cache[(self._pooled_frames - 1) * SCREEN.itemsize :][: SCREEN.itemsize].reshape(HEIGHT, WIDTH)

    def write_ram(self, env_index: int, address: int, value: int) -> None:
        """Write the byte `value` to `address` in the RAM of environment `env_index`."""
        self._workers.finish_job()
        self._consoles["ram"][env_index, address] = self.ram[env_index, address] = value

    def record_jump_targets(self) -> NDArray[np.uint8]:
        """Return a table [bank, address] in which the interpreter marks the target of every later computed jump."""
        self._bind_arrays(jump_targets=np.zeros((Cartridge(self._rom, self.game.scheme).num_banks, 0x10000), np.uint8))
        return self._job_arrays["jump_targets"]

    def close(self) -> None:
        """Stop the worker threads. A later step restarts them."""
        self._workers.close()

    def _clear_carried_screens(self, env_selection: NDArray[Any]) -> None:
        if self._carried_frames:
            self.carried_screens[env_selection] = 0

    def _bind_arrays(self, **arrays: NDArray[Any]) -> None:
        """Store the address of each array in the job field of the same name, and keep the array alive."""
        for name, array in arrays.items():
            self._job_arrays[name] = array
            self._job[name] = array.ctypes.data

    def _prepare_job(self, actions: NDArray[np.integer], frames: NDArray[np.integer] | int, pooled_frames: int) -> None:
        self._workers.finish_job()
        if actions.ndim != 2 or len(actions) != len(self) or not actions.shape[1]:
            raise ValueError(f"actions must have shape [{len(self)}, frames], not {list(actions.shape)}.")
        if actions.shape[1] > self._job_arrays["actions"].shape[1]:
            self._bind_arrays(actions=np.zeros(actions.shape, np.int8))
            self._job["max_frames"] = actions.shape[1]
        self._job_arrays["actions"][:, : actions.shape[1]] = actions
        self._job_arrays["frames"][:] = frames
        self._job_fields["pooled_frames"][0] = pooled_frames
        self._job_fields["next_env_index"][0, 0] = 0

    def _compute_reset_state(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the snapshot and the screen of a new ALE after `loadROM` and `reset_game`."""
        boot_batch = Batch(self.game, self._rom, 1, ImageFormat(color=False), translate=self._translate)
        if "jump_targets" in self._job_arrays:
            boot_batch._bind_arrays(jump_targets=self._job_arrays["jump_targets"])

        def step_frame(controls: int) -> None:
            boot_batch._consoles["game_over"], boot_batch._job["controls"] = 0, controls
            boot_batch.step(np.zeros((1, 1), np.int8))

        boot_console(
            self.game, Cartridge(self._rom, self.game.scheme), boot_batch._snapshots.view(SNAPSHOT)[0], step_frame
        )
        return boot_batch._snapshots[0], boot_batch.get_last_screen(0)
