"""The worker process of a `SubprocessVectorEmulator`. It does not import torch, so that it starts quickly."""

import mmap
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import cv2
import numpy as np

from repro.arrays import Uint8Array
from repro.emulators.image import ImageSpec, make_image
from repro.emulators.single import Emulator, Screen

MAX_FRAMES_PER_STEP = 64


def make_record_dtype(image_spec: ImageSpec | None, prototype: Emulator) -> np.dtype:
    """Return the dtype of one environment's record in shared memory: its inputs and its `EmulatorBuffers` fields."""
    fields = [
        ("seed", np.int64),
        ("raw_reward", prototype.reward_dtype),
        ("lives", np.int32),
        ("noops", np.int32),
        ("actions", np.int16, MAX_FRAMES_PER_STEP),
        ("ram", np.uint8, prototype.ram_bytes),
        ("image", np.uint8, image_spec.shape if image_spec else (0, 0, 0)),
        ("game_over", np.bool_),
        ("truncated", np.bool_),
    ]
    return np.dtype(fields, align=True)


@dataclass(frozen=True)
class WorkerSpec:
    """The first message to a worker: how to construct its emulators, and which environments they are."""

    make_emulator: Callable[[], Emulator]
    image_spec: ImageSpec | None
    record_dtype: np.dtype
    env_indices: range


class Worker:
    """Executes the `VectorEmulator` methods of the same names on a shard of the environments.

    The parent process sends a method's name as a command. `env_indices` index the whole batch, not the shard.
    """

    def __init__(self, spec: WorkerSpec, shared_memory: mmap.mmap) -> None:
        self._image_spec = image_spec = spec.image_spec
        self._emulators = {index: spec.make_emulator() for index in spec.env_indices}
        records = np.frombuffer(shared_memory, spec.record_dtype)
        self._carried_frames = image_spec.carried_frames if image_spec else 0
        self._screens_per_step = image_spec.pooled_frames - self._carried_frames if image_spec else 0
        self._carried_screens: dict[int, Uint8Array] = {}
        self._last_screens: dict[int, Screen] | None = None
        self._shared = {name: records[name] for name in spec.record_dtype.names or ()}

    def step(self, env_indices: Sequence[int], frame_count: int) -> None:
        """Execute the first `frame_count` actions in each environment's record."""
        for index in env_indices:
            actions = self._shared["actions"][index, :frame_count].tolist()
            self._write_outputs(index, *self._emulators[index].step(actions, self._screens_per_step))

    def reset(self, env_indices: Sequence[int]) -> None:
        """Reset each environment with the seed and the no-op count in its record."""
        for index in env_indices:
            emulator = self._emulators[index]
            emulator.reset(int(self._shared["seed"][index]))
            if noops := self._shared["noops"][index]:
                emulator.step([0] * noops, 0)
            screen = emulator.get_screen()
            if self._carried_frames:
                self._carried_screens[index] = np.zeros((self._carried_frames, *screen.shape), np.uint8)
            self._write_outputs(index, 0, [screen])

    def snapshot(self, env_indices: Sequence[int]) -> list[bytes]:
        """Return each environment's state."""
        return [self._emulators[index].snapshot() for index in env_indices]

    def restore(self, env_indices: Sequence[int], snapshots: Sequence[bytes]) -> None:
        """Load one of `snapshots` into each environment, and clear its carried screens."""
        for index, snapshot in zip(env_indices, snapshots, strict=True):
            self._emulators[index].restore(snapshot)
            if self._carried_frames:
                self._carried_screens[index][:] = 0
            self._write_outputs(index, 0, [])

    def get_carried_screens(self, env_indices: Sequence[int]) -> list[bytes]:
        """Return each environment's carried screens."""
        return [self._carried_screens[index].tobytes() for index in env_indices]

    def set_carried_screens(self, env_indices: Sequence[int], rows: Sequence[bytes]) -> None:
        """Load one of `rows` as each environment's carried screens."""
        for index, row in zip(env_indices, rows, strict=True):
            self._carried_screens[index].reshape(-1)[:] = np.frombuffer(row, np.uint8)

    def enable_rendering(self, env_indices: Sequence[int]) -> None:
        """Retain each environment's last screen. A second `get_screen` would advance Doom's noise generator."""
        self._last_screens = {}

    def render(self, env_indices: Sequence[int]) -> list[Screen]:
        """Return each environment's retained screen."""
        assert self._last_screens is not None
        return [self._last_screens[index] for index in env_indices]

    def close(self) -> None:
        """Close every emulator."""
        for emulator in self._emulators.values():
            emulator.close()

    def _write_outputs(self, index: int, reward: float, screens: Sequence[Screen]) -> None:
        shared, emulator = self._shared, self._emulators[index]
        shared["raw_reward"][index], shared["truncated"][index] = reward, emulator.is_truncated
        shared["ram"][index], shared["lives"][index], shared["game_over"][index] = emulator.get_status()
        if self._image_spec and screens:
            if self._last_screens is not None:
                self._last_screens[index] = screens[-1]
            if self._carried_frames:
                screens = self._prepend_carried_screens(index, screens)
            shared["image"][index] = make_image(screens, self._image_spec)

    def _prepend_carried_screens(self, index: int, screens: Sequence[Screen]) -> list[Screen]:
        """Return all `pooled_frames` screens of the image, and store the newest ones for the next step."""
        padding = [screens[-1]] * (self._screens_per_step - len(screens))
        window = [*self._carried_screens[index], *screens, *padding]
        self._carried_screens[index] = np.stack(window[self._screens_per_step :])
        return window


def serve_commands(connection: Connection, shared_memory: mmap.mmap) -> None:
    """Reply to each command with (succeeded, result), until the parent sends None or `connection` closes.

    The connection also closes if the parent is killed, so a worker never outlives it.
    """
    try:
        with closing(Worker(connection.recv(), shared_memory)) as worker:
            connection.send((True, None))
            for command, *arguments in iter(connection.recv, None):
                connection.send((True, getattr(worker, command)(*arguments)))
    except Exception as error:
        with suppress(OSError):
            connection.send((False, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    # A job scheduler signals every process of a job. Workers must survive until the parent has saved their state.
    for signal_number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(signal_number, signal.SIG_IGN)
    cv2.setNumThreads(1)
    # Freeing a large block raises glibc's mmap and trim thresholds, which avoids page faults on every step's screens.
    np.empty(2**23, np.uint8)
    serve_commands(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 0))
