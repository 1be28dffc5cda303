"""Wall-clock time per phase of a training iteration."""

from collections import defaultdict
from time import perf_counter

PHASES = ("emulation", "acting", "bonus", "update")


class PhaseTimer:
    """Accumulates `seconds` by phase, so that the phases sum to the total time since construction."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._last_time = perf_counter()

    def record_phase(self, phase: str) -> None:
        """Add the time since the previous call to `phase`."""
        now = perf_counter()
        self.seconds[phase] += now - self._last_time
        self._last_time = now
