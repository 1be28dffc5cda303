"""Interleaved throughput measurement."""

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter

Workload = Callable[[], int]
"""Runs one unit of work and returns the number of frames processed."""


def measure_throughput(workloads: Mapping[str, Workload], seconds: float, rounds: int = 3) -> dict[str, float]:
    """Return the frames per second of each of `workloads`, as the median of `rounds` interleaved rounds.

    Each workload is called once to warm up, and then timed for `seconds` in total.
    """
    throughputs: dict[str, list[float]] = {name: [] for name in workloads}
    for workload in workloads.values():
        workload()
    for _ in range(rounds):
        for name, workload in workloads.items():
            start_time, frame_count = perf_counter(), workload()
            while perf_counter() - start_time < seconds / rounds:
                frame_count += workload()
            throughputs[name].append(frame_count / (perf_counter() - start_time))
    return {name: median(values) for name, values in throughputs.items()}
