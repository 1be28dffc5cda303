"""The process's compute threads, each of which evaluates whole chunks of a batch on a CPU.

Torch's intra-op threads synchronize after every operation and spin while they wait, so they take cores from the
emulator and are several times slower than one thread under contention. These threads synchronize once per batch.
Like `torch.set_num_threads`, their count is a setting of the whole process.
"""

import ctypes
import math
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_num_threads = 1


def configure_threads(core_count: int, max_threads: int = 4) -> None:
    """Divide `core_count` cores into at most `max_threads` compute threads with equally many intra-op threads each."""
    global _num_threads
    _num_threads = max(count for count in range(1, max_threads + 1) if core_count % count == 0)
    torch.set_num_threads(core_count // _num_threads)
    if platform.libc_ver()[0] == "glibc":
        # By default glibc unmaps each large tensor when it is freed, so every step would fault its pages in again.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def get_num_threads() -> int:
    """Return the number of compute threads."""
    return _num_threads


def map_chunks(function: Callable[..., T], batch: Sequence[Tensor], max_rows: int, is_parallel: bool = True) -> list[T]:
    """Split the tensors of `batch` into chunks of at most `max_rows` rows, and return `function(*chunk)` for each.

    With `is_parallel`, there is at least one chunk per compute thread, and the chunks are evaluated concurrently.
    """
    num_threads = _num_threads if is_parallel else 1
    row_count = min(max_rows, math.ceil(len(batch[0]) / num_threads))
    is_concurrent = num_threads > 1 and row_count < len(batch[0])
    apply = _get_pool(num_threads, torch.get_num_threads()).map if is_concurrent else map
    return list(apply(function, *(tensor.split(row_count) for tensor in batch)))


def start_task(task: Callable[[], T], in_background: bool) -> Callable[[], T]:
    """Start `task`, and return a function that waits for its result.

    It runs on another thread only if `in_background` is set and there are several compute threads.
    """
    if in_background and _num_threads > 1:
        return _get_pool(1, torch.get_num_threads()).submit(task).result
    result = task()
    return lambda: result


@cache
def _get_pool(num_threads: int, intra_op_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(num_threads, "compute", torch.set_num_threads, (intra_op_threads,))
