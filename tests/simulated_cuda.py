"""A simulated CUDA device, so that the CUDA branches run on a host without a GPU.

All arithmetic runs on the CPU. The simulation enforces two groups of CUDA's rules:

- Placement. A storage is host or device memory. Device tensors report `cuda:0`, cannot be converted to NumPy, and
  cannot be combined with host tensors that have dimensions.
- Graph capture. Capture has no effect on memory, and permits neither synchronization nor host tensors. A replay repeats
  the captured operators on the captured storages, and runs no Python code of the captured function.

It does not cover CUDA kernels, Triton, `torch.compile`, stream ordering, NCCL, memory limits or speed.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from weakref import WeakSet

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

DEVICE = torch.device("cuda:0")
_DEVICE_PROPERTIES = {Tensor.device: DEVICE, Tensor.is_cuda: True, Tensor.is_cpu: False}
_COPY_FUNCTIONS = {"copy_", "_foreach_copy_"}
_METADATA_FUNCTIONS = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "device", "view_as", "expand_as"}
_SYNCHRONIZING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class SimulatedCudaError(RuntimeError):
    """An operation that a real CUDA device would reject, or would not replay."""


def _flatten_tensors(*values):
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, list | tuple):
            tensors += _flatten_tensors(*value)
    return tensors


def _create_aliases(value):
    """Replace each tensor with a view, which keeps its storage and strides if the tensor is later rebound."""
    if isinstance(value, list | tuple):
        return [_create_aliases(item) for item in value]
    return value.detach() if isinstance(value, Tensor) else value


class SimulatedGraph(TorchDispatchMode):
    """Replaces `torch.cuda.CUDAGraph`. While active as a mode, it records ATen operators, including autograd's."""

    def __init__(self):
        super().__init__()
        self.replay_count = 0
        self._nodes = []
        self._storage_backups = {}

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # avoids the import of Dynamo, which takes seconds

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if _is_synchronizing(operator, args):
            raise SimulatedCudaError(f"{operator} synchronizes with the host during graph capture")
        with torch._C.DisableTorchFunction():
            if operator.is_view or torch.Tag.inplace_view in operator.tags:
                return operator(*args, **kwargs)
            schema = operator._schema.arguments
            arguments = dict(zip((parameter.name for parameter in schema), args, strict=False)) | kwargs
            for parameter in schema:
                if parameter.is_write:
                    self._back_up_storages(_flatten_tensors(arguments.get(parameter.name)))
            inputs = _create_aliases(args), {name: _create_aliases(value) for name, value in kwargs.items()}
            result = operator(*args, **kwargs)
            self._nodes.append((operator, *inputs, _create_aliases(_flatten_tensors(result))))
        return result

    def _back_up_storages(self, tensors):
        for storage in (tensor.untyped_storage() for tensor in tensors):
            if storage not in self._storage_backups:
                self._storage_backups[storage] = storage.clone()

    def restore_storages(self):
        """Revert the writes made during capture. CUDA records kernels without launching them."""
        with torch._C.DisableTorchFunction():
            while self._storage_backups:
                storage, backup = self._storage_backups.popitem()
                storage.copy_(backup)

    def replay(self):
        self.replay_count += 1
        # Without version counter updates, as in a real replay.
        with torch._C.DisableTorchFunction(), torch._C._AutoDispatchBelowADInplaceOrView():
            for operator, args, kwargs, outputs in self._nodes:
                for output, value in zip(outputs, _flatten_tensors(operator(*args, **kwargs)), strict=True):
                    if output.data_ptr() != value.data_ptr():
                        output.copy_(value)


def _is_synchronizing(operator, args):
    if operator is torch.ops.aten.index.Tensor:  # tagged as dynamic, which only a mask makes it
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return not _SYNCHRONIZING_TAGS.isdisjoint(operator.tags)


def _one_hot_on_device(indices, num_classes=-1):
    """Unlike the CPU's implementation, CUDA's reads the indices on the host only to infer `num_classes`."""
    class_count = int(indices.max()) + 1 if num_classes == -1 else num_classes
    return indices.new_zeros(*indices.shape, class_count).scatter_(-1, indices[..., None], 1)


class SimulatedDevice(TorchFunctionMode):
    """Tracks which storages are device memory, and checks every torch call of the current thread."""

    def __init__(self):
        super().__init__()
        self.graphs = []
        self._device_storages = WeakSet()
        self._capturing = False

    @contextmanager
    def capture_graph(self, graph, stream=None):
        self.graphs.append(graph)
        self._capturing = True
        try:
            with graph:
                yield
        finally:
            self._capturing = False
            graph.restore_storages()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__":
            if function.__self__ in _DEVICE_PROPERTIES and self._is_on_device(args[0]):
                return _DEVICE_PROPERTIES[function.__self__]
            return function(*args)
        if name in _METADATA_FUNCTIONS:
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda"):
            return self._transfer_tensor(name, *args, **kwargs)

        tensors = _flatten_tensors(*args, *kwargs.values())
        host_tensors = [tensor for tensor in tensors if not self._is_on_device(tensor)]
        on_device = len(host_tensors) < len(tensors)
        if kwargs.get("device") is not None:
            if name == "as_tensor" and tensors:
                return self._transfer_tensor("to", *args, **kwargs)
            on_device, kwargs = torch.device(kwargs["device"]).type == "cuda", kwargs | {"device": "cpu"}
        elif on_device and host_tensors:
            self._validate_mixed_operands(name, args[0], host_tensors)
        if on_device and name in ("numpy", "__array__"):
            raise SimulatedCudaError("a tensor on cuda:0 cannot be converted to NumPy")
        if on_device and kwargs.get("generator") is not None:
            raise SimulatedCudaError(f"{name} on cuda:0 received a CPU generator")
        if self._capturing and (name in ("tolist", "tensor", "new_tensor") or (name == "as_tensor" and not tensors)):
            raise SimulatedCudaError(f"{name} copies between host and device during graph capture")

        result = (_one_hot_on_device if on_device and name == "one_hot" else function)(*args, **kwargs)
        outputs = _flatten_tensors(result)
        if self._capturing and (outputs or name == "__setitem__") and (host_tensors or not on_device):
            raise SimulatedCudaError(f"{name} uses a host tensor during graph capture")
        if on_device and name not in _COPY_FUNCTIONS:
            self._device_storages.update(tensor.untyped_storage() for tensor in outputs)
        return result

    def _is_on_device(self, tensor):
        return tensor.untyped_storage() in self._device_storages

    def _validate_mixed_operands(self, name, first_operand, host_tensors):
        """CUDA accepts copies, host indices into a device tensor, and host scalars that are only read."""
        if name in _COPY_FUNCTIONS:
            return
        if name in ("__getitem__", "__setitem__") and self._is_on_device(first_operand):
            return
        in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        if any(tensor.dim() or (in_place and tensor is first_operand) for tensor in host_tensors):
            raise SimulatedCudaError(f"{name} expected all tensors on one device, but found cuda:0 and cpu")

    def _transfer_tensor(self, method, tensor, *args, copy=False, **kwargs):
        device, dtype, _, memory_format = torch._C._nn._parse_to(*(args if method == "to" else [method]), **kwargs)
        if args and isinstance(args[0], Tensor):
            to_device = self._is_on_device(args[0])
        else:
            to_device = device.type == "cuda" if device else self._is_on_device(tensor)
        crosses_devices = to_device != self._is_on_device(tensor)
        if crosses_devices and self._capturing:
            raise SimulatedCudaError(f"{method} copies between host and device during graph capture")
        memory_format = memory_format or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses_devices, memory_format=memory_format)
        if to_device:
            self._device_storages.add(result.untyped_storage())
        return result


@contextmanager
def simulate_cuda():
    """Make `cuda:0` available to the current thread, and yield its `SimulatedDevice`."""
    device = SimulatedDevice()
    stream = SimpleNamespace(wait_stream=lambda _: None)
    group_tensors = torch._C._group_tensors_by_device_and_dtype

    def group_tensors_by_simulated_device(tensor_lists, with_indices=False):
        groups = group_tensors(tensor_lists, with_indices)
        return {(group[0][0][0].device, dtype): group for (_, dtype), group in groups.items()}

    cuda_api = {
        "device_count": lambda: 1,
        "init": lambda: None,
        "set_device": lambda _: None,
        "synchronize": lambda _=None: None,
        "is_bf16_supported": lambda **_: True,
        "get_device_name": lambda _: "simulated GPU",
        "get_device_capability": lambda _: (9, 0),
        "get_device_properties": lambda _: SimpleNamespace(total_memory=80 * 2**30),
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "CUDAGraph": SimulatedGraph,
        "graph": device.capture_graph,
    }
    with pytest.MonkeyPatch.context() as patch, torch.backends.cudnn.flags(enabled=True), device:
        for name, replacement in cuda_api.items():
            patch.setattr(torch.cuda, name, replacement)
        patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", group_tensors_by_simulated_device)
        yield device
