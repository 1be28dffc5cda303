"""A vector emulator that runs single-environment emulators in worker processes, over shared memory."""

import mmap
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.emulators.base import IDLE, EmulatorBuffers, VectorEmulator
from repro.emulators.image import ImageSpec
from repro.emulators.single import Emulator
from repro.emulators.worker import Worker, WorkerSpec, make_record_dtype
from repro.errors import ReproError, SettingError

RESPONSE_TIMEOUT_SECONDS = 30.0
"""The time that a worker has to respond to a command, in addition to a time for each of its environments."""
SECONDS_PER_ENV, SECONDS_PER_THIRD_PARTY_ENV = 1.0, 60.0
SHUTDOWN_TIMEOUT_SECONDS = 5.0


class WorkerProcess:
    """The parent's handle on one worker.

    It uses `subprocess`, because `multiprocessing` would import the user's script again in every worker.
    """

    def __init__(self, worker_index: int, spec: WorkerSpec, memory_descriptor: int, seconds_per_env: float) -> None:
        self._name = f"Emulator worker {worker_index}"
        self._env_timeout_seconds = seconds_per_env * len(spec.env_indices)
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptors = (child_connection.fileno(), memory_descriptor)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "repro.emulators.worker", *map(str, descriptors)],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C must reach only the parent, which needs its workers for a checkpoint
            )
        self.send(spec)

    def send(self, message: object) -> None:
        """Send `message`. Raise `ReproError` if the worker has exited."""
        try:
            self._connection.send(message)
        except OSError:
            raise self._make_exit_error() from None

    def receive(self) -> Any:
        """Return the result of the last command. Raise `ReproError` if the worker failed, exited or timed out."""
        timeout_seconds = RESPONSE_TIMEOUT_SECONDS + self._env_timeout_seconds
        try:
            if not self._connection.poll(timeout_seconds):
                raise ReproError(
                    f"{self._name} (pid {self.process.pid}) timed out: no response within {timeout_seconds:.0f} s."
                )
            succeeded, result = self._connection.recv()
        except (EOFError, OSError):
            raise self._make_exit_error() from None
        if not succeeded:
            raise ReproError(f"{self._name} failed: {result}")
        return result

    def close(self) -> None:
        """Request an exit, then kill the worker after a timeout. ViZDoom needs a clean exit to free shared memory."""
        with suppress(OSError):
            self._connection.send(None)  # closing is not enough while a forked process holds a duplicate descriptor
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(SHUTDOWN_TIMEOUT_SECONDS)
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def _make_exit_error(self) -> ReproError:
        status = self.process.wait()
        cause = f"killed by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
        return ReproError(f"{self._name} (pid {self.process.pid}) died: {cause}.")


class InlineWorker:
    """The interface of `WorkerProcess` for a worker in this process, whose exceptions keep their tracebacks."""

    def __init__(self, spec: WorkerSpec, shared_memory: mmap.mmap) -> None:
        self._worker, self._result = Worker(spec, shared_memory), None

    def send(self, message: tuple) -> None:
        """Execute `message`, which is a command and its arguments."""
        self._result = getattr(self._worker, message[0])(*message[1:])

    def receive(self) -> Any:
        """Return the result of the last command."""
        return self._result

    def close(self) -> None:
        """Close the worker's emulators."""
        self._worker.close()


class SubprocessVectorEmulator(VectorEmulator):
    """`num_envs` results of `make_emulator`, distributed round-robin over at most `max_workers` processes.

    Third-party environments need a `reset` before their first step, and run in this process if they have one worker.
    """

    def __init__(
        self,
        backend: str,
        make_emulator: Callable[[], Emulator],
        num_envs: int,
        image_spec: ImageSpec | None,
        max_workers: int,
    ) -> None:
        self.backend = backend
        self.image_spec = image_spec
        prototype = make_emulator()
        self.num_actions, self.has_snapshots = prototype.num_actions, prototype.has_snapshots
        self.frame_skip, self.has_sticky_actions = prototype.frame_skip, prototype.has_sticky_actions
        record_dtype = make_record_dtype(image_spec, prototype)
        self.workers: list[WorkerProcess | InlineWorker] = []
        self._owner_pid = os.getpid()
        self._finalizer = weakref.finalize(self, _close_workers, self.workers, self._owner_pid)
        worker_count = min(max_workers, num_envs)
        seconds_per_env = SECONDS_PER_THIRD_PARTY_ENV if prototype.is_third_party else SECONDS_PER_ENV
        # The file is unlinked, so it does not leak even if the processes are killed.
        with tempfile.TemporaryFile() as file:
            file.write(bytes(record_dtype.itemsize * num_envs))
            file.flush()
            self._shared = np.frombuffer(shared_memory := mmap.mmap(file.fileno(), 0), record_dtype)
            for worker_index in range(worker_count):
                spec = WorkerSpec(make_emulator, image_spec, record_dtype, range(worker_index, num_envs, worker_count))
                if prototype.is_third_party and worker_count == 1:
                    self.workers.append(InlineWorker(spec, shared_memory))
                else:
                    self.workers.append(WorkerProcess(worker_index, spec, file.fileno(), seconds_per_env))
        if hasattr(os, "sched_setaffinity") and len(cores := os.sched_getaffinity(0)) == worker_count:
            # Without pinning, workers that wake simultaneously often queue on one core for longer than a step takes.
            for worker, core in zip(self.workers, cores, strict=True):
                if isinstance(worker, WorkerProcess):
                    os.sched_setaffinity(worker.process.pid, {core})
        self.buffers = EmulatorBuffers(
            **{name: torch.from_numpy(self._shared[name]) for name in EmulatorBuffers.__annotations__}
        )
        self._pending_workers = list(self.workers)
        self._gather_results()
        if not prototype.is_third_party:
            self.reset_all()

    def step_async(self, actions: Tensor) -> None:
        self._require_owner()
        frame_count = actions.shape[1]
        self._shared["actions"][:, :frame_count] = actions.numpy()
        self._shared["raw_reward"] = 0
        self._scatter_command("step", np.flatnonzero(self._shared["actions"][:, 0] != IDLE), lambda _: (frame_count,))

    def step_wait(self) -> None:
        self._gather_results()

    def seed(self, env_mask: Tensor, seeds: Tensor) -> None:
        self._require_owner()
        np.copyto(self._shared["seed"], seeds.numpy(), where=env_mask.numpy())

    def reset(self, env_mask: Tensor, noops: Tensor) -> None:
        self._require_owner()
        self._shared["noops"] = noops.numpy()
        self._scatter_command("reset", np.flatnonzero(env_mask.numpy()))
        self._gather_results()

    def snapshot(self, env_indices: Int64Array) -> Uint8Array:
        if not self.has_snapshots:
            raise SettingError(f"This operation requires snapshots, which the {self.backend} backend does not support.")
        return self._fetch_rows("snapshot", env_indices)

    def restore(self, env_indices: Int64Array, snapshots: Uint8Array) -> None:
        self._send_rows("restore", env_indices, snapshots)

    def get_carried_screens(self) -> Uint8Array:
        if not (self.image_spec and self.image_spec.carried_frames):
            return super().get_carried_screens()
        return self._fetch_rows("get_carried_screens", np.arange(self.num_envs))

    def set_carried_screens(self, screens: Uint8Array) -> None:
        self._send_rows("set_carried_screens", np.arange(self.num_envs), screens)

    def enable_rendering(self) -> None:
        self._scatter_command("enable_rendering", np.arange(self.num_envs))
        self._gather_results()

    def render(self) -> Uint8Array:
        return self._fetch_rows("render", np.arange(self.num_envs))

    def close(self) -> None:
        self._finalizer()

    def _require_owner(self) -> None:
        """Raise in a forked process, which shares the workers and their memory with the process that started them."""
        if os.getpid() != self._owner_pid:
            raise ReproError(
                f"This environment's {self.backend} workers belong to process {self._owner_pid}, so a forked process "
                "cannot use them. Create the environment after the fork."
            )

    def _fetch_rows(self, command: str, env_indices: Int64Array) -> Uint8Array:
        """Return the bytes or the array that `command` yields for each of `env_indices`, in that order."""
        self._require_owner()
        self._scatter_command(command, env_indices)
        rows = [np.asarray(memoryview(row)) for result in self._gather_results() for row in result]
        worker_order = np.argsort(env_indices % len(self.workers), kind="stable")
        return np.array(rows, np.uint8)[np.argsort(worker_order)]

    def _send_rows(self, command: str, env_indices: Int64Array, rows: Uint8Array) -> None:
        self._require_owner()
        self._scatter_command(command, env_indices, lambda shard_mask: ([row.tobytes() for row in rows[shard_mask]],))
        self._gather_results()

    def _scatter_command(
        self, command: str, env_indices: Int64Array, make_arguments: Callable[[BoolArray], tuple] = lambda _: ()
    ) -> None:
        """Send each worker `command`, its shard of `env_indices`, and `make_arguments(shard_mask)`."""
        worker_indices = env_indices % len(self.workers)
        for worker_index, worker in enumerate(self.workers):
            if (shard_mask := worker_indices == worker_index).any():
                worker.send((command, env_indices[shard_mask].tolist(), *make_arguments(shard_mask)))
                self._pending_workers.append(worker)

    def _gather_results(self) -> list[Any]:
        pending_workers, self._pending_workers = self._pending_workers, []
        return [worker.receive() for worker in pending_workers]


def _close_workers(workers: Iterable[WorkerProcess | InlineWorker], owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        for worker in workers:
            worker.close()
