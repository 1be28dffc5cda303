"""The host's memory and CPU limits, and the check that rejects an oversized allocation before it is attempted."""

import math
import os
import resource
from collections.abc import Mapping
from pathlib import Path

from repro.errors import SettingError

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def get_host_memory_bytes() -> int:
    """Return the physical memory, or the lowest limit that a cgroup or `ulimit -v` sets on this process."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(address_space)
    for directory in _list_cgroup_directories("memory"):
        files = (directory / name for name in ("memory.max", "memory.limit_in_bytes"))
        limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()) != "max"]
    return min(limits)


def get_cpu_quota() -> float:
    """Return the lowest CPU quota that a cgroup sets on this process, in cores, or infinity if there is none."""
    quotas = [math.inf]
    for directory in _list_cgroup_directories("cpu"):
        # cgroup v2 has "QUOTA PERIOD" in one file, and v1 a file for each.
        files = (directory / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        fields = [field for file in files if file.exists() for field in file.read_text().split()]
        if len(fields) == 2 and fields[0] not in ("max", "-1"):
            quotas.append(int(fields[0]) / int(fields[1]))
    return min(quotas)


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Return this process's cgroups and their ancestors, in the v2 hierarchy and in `controller`'s v1 hierarchy."""
    directories = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            cgroup = Path(path.lstrip("/"))
            directories += [_CGROUPS / controllers / group for group in (cgroup, *cgroup.parents)]
    return directories


def require_memory(sizes: Mapping[str, float], available_bytes: int | None = None, location: str = "the host") -> None:
    """Raise unless `sizes`, in bytes by description, fit in `available_bytes` (default: the host's limit)."""
    available_bytes = get_host_memory_bytes() if available_bytes is None else available_bytes
    if (total := sum(sizes.values())) > available_bytes:
        largest_first = sorted(sizes.items(), key=lambda item: -item[1])
        lines = "".join(f"\n  {size / 1e9:,.1f} GB for {name}" for name, size in largest_first if size >= 5e7)
        raise SettingError(
            f"This run needs about {total / 1e9:,.1f} GB, and {location} has {available_bytes / 1e9:,.1f} GB:{lines}"
        )


def is_allocation_failure(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation. PyTorch's CPU allocator raises a plain RuntimeError."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error))
