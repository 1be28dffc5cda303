"""Collectives among the processes that `torchrun` starts for one run. In a single process they are no-ops."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from repro.errors import ReproError


@dataclass(frozen=True)
class DistributedContext:
    """The rank of this process among all `world_size` processes, and among the `local_world_size` on its host."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1

    @classmethod
    def from_environment(cls) -> "DistributedContext":
        """Read the variables that `torchrun` sets. Without `torchrun`, return the context of a single process."""
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")))

    def connect(self, device: torch.device) -> None:
        """Join the process group for `device`. It lasts as long as the process, which in a sweep is several runs."""
        global _connected_context
        if self.world_size > 1 and not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        _connected_context = self

    def get_shard(self, row_count: int) -> slice:
        """Return this process's slice of `row_count` rows. With fewer rows than processes, each takes all of them."""
        if row_count < self.world_size:
            return slice(0, row_count)
        return slice(row_count * self.rank // self.world_size, row_count * (self.rank + 1) // self.world_size)

    def count_sharded_rows(self, row_count: int) -> int:
        """Return the sum over all processes of the length of `get_shard(row_count)`."""
        return row_count * self.world_size if row_count < self.world_size else row_count

    def select_shards(self, batch: Sequence[Tensor]) -> list[Tensor]:
        """Return this process's rows of each tensor in `batch`."""
        return [tensor[self.get_shard(len(tensor))] for tensor in batch]

    def all_reduce_sum(self, tensors: Sequence[Tensor]) -> None:
        """Replace each of `tensors` with its sum over the processes, in one collective."""
        if self.world_size > 1:
            with _translate_connection_errors():
                distributed.all_reduce(total := torch.cat([tensor.flatten() for tensor in tensors]))
            for tensor, chunk in zip(tensors, total.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(chunk.view_as(tensor))

    def all_gather(self, local_shard: Tensor, row_count: int, axis: int = 0) -> Tensor:
        """Concatenate every process's `local_shard` along `axis`, which then has `row_count` entries."""
        if self.world_size == 1 or row_count < self.world_size:
            return local_shard
        shards = []
        for rank in range(self.world_size):
            rows = DistributedContext(rank, self.world_size).get_shard(row_count)
            shape = (*local_shard.shape[:axis], rows.stop - rows.start, *local_shard.shape[axis + 1 :])
            shards.append(local_shard.contiguous() if rank == self.rank else local_shard.new_empty(shape))
            with _translate_connection_errors():
                distributed.broadcast(shards[-1], rank)
        return torch.cat(shards, axis)

    def broadcast_object(self, message: Any = None) -> Any:
        """Return the `message` that rank 0 passes."""
        messages = [message]
        if self.world_size > 1:
            with _translate_connection_errors():
                distributed.broadcast_object_list(messages, 0, device=torch.device("cpu"))
        return messages[0]


_connected_context = DistributedContext()


def get_distributed_context() -> DistributedContext:
    """Return the context that has connected in this process, or else that of a single process."""
    return _connected_context


@contextmanager
def _translate_connection_errors() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise ReproError(f"Another process of this run has stopped, or cannot be reached: {cause}") from None
