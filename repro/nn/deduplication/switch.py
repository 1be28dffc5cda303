"""When a module uses its deduplicated path."""

import math

import torch
from torch import Tensor, nn

from repro.nn.matmul import can_run_kernels

_MAX_COST_FRACTIONS = {torch.float32: 0.7, torch.bfloat16: 0.4}
"""By the dense path's precision: the fraction of its multiplications above which it is expected to be faster."""


class DeduplicatingModule(nn.Module):
    """A module with a deduplicated path, which uses the same parameters as its dense path."""

    deduplicate = True

    def can_deduplicate(self, images: Tensor) -> bool:
        """Return whether to try for `images`. A GPU needs fixed shapes, so it never does."""
        return self.deduplicate and can_run_kernels(images)


def get_max_cost_fraction(dense_dtype: torch.dtype) -> float:
    """Return `max_fraction` for `build_index`.

    The kernels use one thread. The dense path uses torch's, and is assumed to scale with the root of their number.
    """
    return _MAX_COST_FRACTIONS[dense_dtype] / math.sqrt(torch.get_num_threads())


def set_deduplication(network: nn.Module, enabled: bool) -> None:
    """Enable or disable the deduplicated path of every module in `network`."""
    for module in network.modules():
        if isinstance(module, DeduplicatingModule):
            module.deduplicate = enabled
