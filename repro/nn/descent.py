"""Gradient descent on one loss, with gradient accumulation over micro-batches, threads and processes."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import torch
from torch import Tensor, nn

from repro.distributed import get_distributed_context
from repro.nn.accelerator import Accelerator
from repro.nn.optimizer import Optimizer, OptimizerSettings
from repro.threads import map_chunks

Metrics = dict[str, Tensor]
Loss = Callable[..., tuple[Tensor, Metrics]]


class Descent:
    """Minimizes `loss` over the trainable parameters of `network`.

    `loss` takes tensors [B, ...] and returns a scalar and a dict of scalar metrics, all of them means over the B rows.
    A batch is split into micro-batches whose gradients sum to the batch's. The micro-batch size limit is at least
    `min_rows`, and a batch of fewer than `min_parallel_samples` steps stays on one thread.
    """

    def __init__(
        self,
        network: nn.Module,
        loss: Loss,
        settings: OptimizerSettings,
        accelerator: Accelerator,
        min_rows: int = 1,
        min_parallel_samples: int = 0,
    ) -> None:
        if not settings.is_capturable:
            accelerator = replace(accelerator, cuda_graphs=False)
        self._samples_per_pass, self._distributed = accelerator.samples_per_pass, get_distributed_context()
        self._min_parallel_samples = min_parallel_samples
        self._min_rows, self._steps_per_row = min_rows, 1
        trainable = {name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad}
        self._parameters = list(trainable.values())
        self._optimizer = Optimizer(trainable, settings, accelerator)
        self._loss = accelerator.compile_function(loss)
        self._captured_step = accelerator.capture_cuda_graph(self._take_step)
        self._metric_names: list[str] = []

    def run(self, batches: Iterable[tuple[Tensor, ...]], steps_per_row: int = 1) -> Metrics:
        """Take one gradient step per tuple of loss arguments in `batches`, and return each metric's mean.

        `steps_per_row` is the sequence length of a row, which determines the rows per micro-batch.
        """
        self._steps_per_row = steps_per_row
        metrics = torch.stack([self._captured_step(*batch).clone() for batch in batches])
        return dict(zip(self._metric_names, metrics.mean(0), strict=True))

    def scale_learning_rate(self, fraction: float) -> None:
        """Set the learning rate to `fraction` of the one in the settings."""
        self._optimizer.scale_learning_rate(fraction)

    def compute_diagnostics(self) -> dict[str, float]:
        """Return the result of `Optimizer.compute_diagnostics`."""
        return self._optimizer.compute_diagnostics()

    def _take_step(self, *batch: Tensor) -> Tensor:
        distributed = self._distributed

        def compute_gradients(*micro_batch: Tensor) -> list[Tensor]:
            fraction = len(micro_batch[0]) / distributed.count_sharded_rows(len(batch[0]))
            loss, metrics = self._loss(*micro_batch)
            metrics = metrics or {"unnamed": loss}
            self._metric_names = list(metrics)
            return [
                fraction * torch.stack(list(metrics.values())).detach(),
                *torch.autograd.grad(fraction * loss, self._parameters, materialize_grads=True),
            ]

        max_rows = max(self._samples_per_pass // self._steps_per_row, self._min_rows)
        is_parallel = len(batch[0]) * self._steps_per_row >= self._min_parallel_samples
        first, *others = map_chunks(compute_gradients, distributed.select_shards(batch), max_rows, is_parallel)
        mean_metrics, *gradients = totals = [tensor.contiguous() for tensor in first]
        for other in others:
            for total, term in zip(totals, other, strict=True):
                total += term
        distributed.all_reduce_sum(totals)
        self._optimizer.step(gradients)
        return mean_metrics

    def state_dict(self) -> dict[str, Tensor]:
        """Return the optimizer's state, without the network's weights."""
        return self._optimizer.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restore the optimizer's `state`."""
        self._optimizer.load_state_dict(state)
