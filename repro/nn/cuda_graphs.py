"""Capturing a function of tensors as CUDA graphs."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class CudaGraphFunction:
    """Replays `function` as one CUDA graph per combination of argument shapes.

    Capture requires a few eager calls first. These are the caller's own first calls, so no call is executed twice.
    """

    _WARM_UP_CALLS = 3

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()
        self._call_counts: dict[tuple, int] = {}
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def __call__(self, *arguments: Tensor) -> Any:
        shapes = tuple(argument.shape for argument in arguments)
        if shapes not in self._graphs:
            # Copies, so that warm-up and capture see the same strides and nothing recompiles during capture.
            inputs = [argument.clone(memory_format=torch.contiguous_format) for argument in arguments]
            self._call_counts[shapes] = self._call_counts.get(shapes, 0) + 1
            if self._call_counts[shapes] <= self._WARM_UP_CALLS:
                return self._call_on_side_stream(inputs)
            graph = torch.cuda.CUDAGraph()
            # Garbage-collecting the graphs of an earlier run during a capture would be a CUDA error.
            gc.disable()
            try:
                with torch.cuda.graph(graph, stream=self._stream):
                    self._graphs[shapes] = graph, inputs, self._function(*inputs)
            finally:
                gc.enable()
        graph, inputs, result = self._graphs[shapes]
        torch._foreach_copy_(inputs, arguments)
        graph.replay()
        return result

    def _call_on_side_stream(self, inputs: list[Tensor]) -> Any:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
