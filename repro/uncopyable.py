"""A base class for objects whose state lives in native memory, shared buffers or other processes."""

from typing import NoReturn, SupportsIndex


class Uncopyable:
    """Rejects `copy.copy`, `copy.deepcopy` and `pickle`, whose default result would alias or lose that state."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise TypeError(f"{type(self).__name__} cannot be copied or pickled. Create another and restore a snapshot.")
