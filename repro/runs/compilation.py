"""The time that Numba spends compiling kernels on their first use, which is not training time."""

from numba.core import event

from repro.runs.display import log_info


class CompilationTimer(event.TimingListener):
    """A listener for "numba:compile" that announces the first compilation. Cached kernels raise no event."""

    _has_announced = False

    def on_start(self, start_event: event.Event) -> None:
        if not self._has_announced:
            self._has_announced = True
            log_info("Compiling the CPU kernels. This is done once, within a minute, and is counted as warm-up.")
        super().on_start(start_event)

    @property
    def total_seconds(self) -> float:
        """The compilation time so far."""
        return float(self.duration) if self.done else 0.0
