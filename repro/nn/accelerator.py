"""Device, precision, compilation and CUDA graphs: switches around one code path."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

import torch
from torch import Tensor

from repro.distributed import DistributedContext, get_distributed_context
from repro.errors import SettingError
from repro.nn.cuda_graphs import CudaGraphFunction
from repro.nn.devices import diagnose_compiler, select_device
from repro.threads import map_chunks

BoolOrAuto = bool | Literal["auto"]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Accelerator:
    """Where and how the networks run."""

    device: torch.device
    trunk_dtype: torch.dtype = torch.float32
    """The dtype of convolutions and the linear layer after them. Heads, returns and statistics use float32."""
    compile: bool = False
    cuda_graphs: bool = False

    @classmethod
    def from_settings(
        cls,
        device: str = "auto",
        precision: str = "auto",
        compile: BoolOrAuto = "auto",
        cuda_graphs: BoolOrAuto = "auto",
        distributed: DistributedContext | None = None,
    ) -> "Accelerator":
        """Resolve each `auto` setting for this host. `distributed` selects the GPU of this process's local rank."""
        distributed = distributed or DistributedContext()
        is_single_process = distributed.world_size == 1
        selected = select_device(device, distributed.local_rank, allow_fallback=is_single_process)
        is_cuda = selected.type == "cuda"
        if cuda_graphs is True and not is_cuda:
            raise SettingError("cuda_graphs=true needs a CUDA device.")
        uses_bfloat16 = _has_native_bfloat16(selected) if precision == "auto" else precision == "bfloat16"
        if is_cuda:
            torch.cuda.set_device(selected)
            torch.backends.cudnn.benchmark = True
            # By default cuDNN rounds the inputs of float32 convolutions to TF32, which has 10 mantissa bits.
            torch.backends.cudnn.allow_tf32 = uses_bfloat16
        if compiles := _resolve_compile(compile, selected):
            # Dynamo keeps 8 variants of a function per process and then runs it eagerly, which a sweep would reach.
            torch.compiler.reset()
            warnings.filterwarnings("ignore", "TensorFloat32 tensor cores")  # the heads use full float32 on purpose
        return cls(
            selected,
            torch.bfloat16 if uses_bfloat16 else torch.float32,
            compile=compiles,
            cuda_graphs=is_cuda and is_single_process if cuda_graphs == "auto" else cuda_graphs,
        )

    @property
    def samples_per_pass(self) -> int:
        """The micro-batch size: large enough to saturate a GPU, small enough to stay in a CPU's cache."""
        return 4096 if self.device.type == "cuda" else 256

    def compile_function(self, function: F) -> F:
        """Return `function` under `torch.compile` if compilation is on, else unchanged."""
        return cast(F, torch.compile(function, dynamic=False)) if self.compile else function

    def capture_cuda_graph(self, function: F) -> F:
        """Return `function` as a CUDA graph if those are on. It takes only tensors; each call overwrites its result."""
        return cast(F, CudaGraphFunction(function)) if self.cuda_graphs else function

    def scorer(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Return a function that evaluates `function` without gradients on tensors [B, ...] with any B.

        `function` must treat each row independently, because rows are divided among micro-batches, threads and
        processes. If a row holds several steps, the returned function takes their number as `steps_per_row`.
        """
        optimized, distributed = self.capture_cuda_graph(self.compile_function(function)), get_distributed_context()
        score_chunk = torch.no_grad()(lambda *chunk: optimized(*chunk).clone())

        def score_batch(*batch: Tensor, steps_per_row: int = 1) -> Tensor:
            max_rows = max(self.samples_per_pass // steps_per_row, 1)
            scores = map_chunks(score_chunk, distributed.select_shards(batch), max_rows)
            return distributed.all_gather(torch.cat(scores), len(batch[0]))

        return score_batch

    def synchronize(self) -> None:
        """Wait for the work that is queued on the device."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


def _resolve_compile(setting: BoolOrAuto, device: torch.device) -> bool:
    if setting is False or (setting == "auto" and device.type != "cuda"):
        return False
    if missing := diagnose_compiler(device):
        if setting is True:
            raise SettingError(f"compile=true needs {missing}.")
        print(f"Warning: compile=auto is off, because torch.compile needs {missing}.", file=sys.stderr)
    return not missing


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
