"""Worker failures in `SubprocessVectorEmulator`."""

import signal

import pytest
import torch

from repro.emulators import subprocesses
from repro.emulators.backends import make_emulator
from repro.errors import ReproError

NOOP_ACTIONS = torch.zeros(2, 4, dtype=torch.int64)


def test_killed_worker_is_reported_and_all_workers_exit():
    with make_emulator("pitfall", 2, None, "ale", threads=2) as emulator:
        emulator.workers[1].process.kill()
        with pytest.raises(ReproError, match=r"worker 1 .* died: killed by SIGKILL"):
            emulator.step(NOOP_ACTIONS)
    assert all(worker.process.poll() is not None for worker in emulator.workers)


def test_unresponsive_worker_times_out(monkeypatch):
    with make_emulator("pitfall", 1, None, "ale", threads=1) as emulator:
        monkeypatch.setattr(subprocesses, "RESPONSE_TIMEOUT_SECONDS", 0.0)
        monkeypatch.setattr(subprocesses, "SHUTDOWN_TIMEOUT_SECONDS", 0.0)
        emulator.workers[0].process.send_signal(signal.SIGSTOP)
        with pytest.raises(ReproError, match=r"worker 0 .* timed out"):
            emulator.step(NOOP_ACTIONS[:1])
