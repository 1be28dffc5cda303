"""Worker threads that block inside the native kernel, so that starting a step costs one write to a pipe."""

import os
import threading

import numpy as np
from numpy.typing import NDArray

from repro.emulators.vcs.compiler import Kernel
from repro.emulators.vcs.image_format import SCREEN
from repro.emulators.vcs.kernel import STEP_COMMAND, STOP_COMMAND


def allocate_aligned(size: int) -> NDArray[np.uint8]:
    """Return `size` zero bytes that start on a cache line."""
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class WorkerThreads:
    """Up to `thread_count` threads, the caller included, that step the environments of `job` with `kernel`.

    Each thread has a scratch buffer of `screen_count` screens. The threads start on first use.
    """

    def __init__(self, kernel: Kernel, job: NDArray[np.void], thread_count: int, screen_count: int) -> None:
        self._kernel = kernel
        self._job = job
        self._job_address = job.ctypes.data
        self._thread_count = thread_count
        self._screens = [allocate_aligned(max(screen_count, 1) * SCREEN.itemsize) for _ in range(thread_count)]
        self._caller_screens_address = self._screens[-1].ctypes.data
        self._threads: list[threading.Thread] = []
        self._descriptors: list[int] = []
        self._owner_pid = os.getpid()
        self._busy_count, self._started = 0, False

    def start_job(self, max_threads: int) -> None:
        """Start the job on up to `max_threads` threads. The caller counts as one, and works in `finish_job`."""
        self._wake_workers(min(max_threads, self._thread_count) - 1)
        self._started = True

    def finish_job(self) -> None:
        """Step the remaining environments on the calling thread, then wait for the workers."""
        if self._started:
            self._started = False
            self._kernel.run_job(self._job_address, self._caller_screens_address)
        while self._busy_count:
            self._busy_count -= len(os.read(self._descriptors[2], self._busy_count))

    def close(self) -> None:
        """Stop the threads and close their pipes. The next `start_job` recreates them."""
        if self._threads and self._owner_pid == os.getpid():
            os.write(self._descriptors[1], STOP_COMMAND * len(self._threads))
            for thread in self._threads:
                thread.join()
        for descriptor in self._descriptors:
            os.close(descriptor)
        self._threads, self._descriptors, self._busy_count = [], [], 0

    def _wake_workers(self, worker_count: int) -> None:
        if worker_count <= 0:
            return
        if not self._threads or self._owner_pid != os.getpid():  # a forked process inherits pipes but no threads
            self._start_threads()
        self._busy_count = worker_count
        os.write(self._descriptors[1], STEP_COMMAND * worker_count)

    def _start_threads(self) -> None:
        self.close()
        self._owner_pid = os.getpid()
        self._descriptors = [*os.pipe(), *os.pipe()]
        for screens in self._screens[:-1]:
            self._threads.append(threading.Thread(target=self._run_worker, args=(screens,), name="vcs", daemon=True))
            self._threads[-1].start()

    def _run_worker(self, screens: NDArray[np.uint8]) -> None:
        command_fd, _, _, completion_fd = self._descriptors
        while not self._kernel.run_worker(self._job_address, screens.ctypes.data, command_fd, completion_fd):
            pass
