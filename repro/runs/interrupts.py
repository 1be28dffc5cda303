"""Defers SIGINT, SIGTERM, SIGHUP and Slurm's timeout warning until the run can save a checkpoint."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_REQUEUE_SIGNAL = signal.SIGUSR2
"""The signal that submitit requests from Slurm before a timeout. A subsequent SIGTERM must not overwrite it."""


@dataclass
class StopRequest:
    """True once a signal has been received."""

    signal_number: int | None = None

    def __bool__(self) -> bool:
        return self.signal_number is not None


@contextmanager
def defer_interrupts() -> Iterator[StopRequest]:
    """Yield a `StopRequest` that records termination signals instead of exiting.

    A second SIGINT raises `KeyboardInterrupt`. A second SIGTERM does not, because `make` and schedulers forward theirs.
    """
    request = StopRequest()

    def handle_signal(signal_number: int, _: object) -> None:
        if request and signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        if request.signal_number != _REQUEUE_SIGNAL:
            request.signal_number = signal_number

    signal_numbers = [signal.SIGINT, signal.SIGTERM, _REQUEUE_SIGNAL]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it
        signal_numbers.append(signal.SIGHUP)
    previous_handlers = {signal_number: signal.signal(signal_number, handle_signal) for signal_number in signal_numbers}
    try:
        yield request
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
