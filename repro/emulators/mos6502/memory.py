"""Typed memory access and subroutines for the IR builder.

NumPy dtypes define the layouts, so Python and the native code share them.
"""

import hashlib
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from repro.emulators.mos6502 import ir
from repro.emulators.mos6502.ir import Int, Operand, Value

# The callee saves the registers it uses, so translated code keeps the 6502's registers in host registers across calls.
CALLING_CONVENTION = "preserve_mostcc"


def _get_llvm_type(dtype: np.dtype) -> str:
    return "float" if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


def _offset_pointer(pointer: Value, index: Int, stride: int) -> Value:
    wide_index = index.to("i64") if isinstance(index, Value) else ir.as_value(index, "i64")
    return ir.emit_value("ptr", f"getelementptr inbounds [{stride} x i8], {pointer}, {wide_index}")


def _load(pointer: Value, dtype: np.dtype) -> Any:
    """Return an `Array` or `Record` at `pointer`, or load a scalar. Narrow integers are zero-extended to 32 bits."""
    if dtype.subdtype:
        return Array(pointer, np.dtype((dtype.base, dtype.shape[1:])))
    if dtype.names:
        return Record(pointer, dtype)
    value = ir.emit_value(_get_llvm_type(dtype), f"load {_get_llvm_type(dtype)}, {pointer}")
    return value.to("i32") if dtype.itemsize < 4 else value


def _store(pointer: Value, dtype: np.dtype, value: Operand) -> None:
    ir.emit(f"store {ir.as_value(value, _get_llvm_type(dtype)).to(_get_llvm_type(dtype))}, {pointer}")


class Array:
    """Contiguous items of dtype `element` (scalars, arrays or records) at `pointer`.

    Indices must be non-negative and are not bounds-checked.
    """

    def __init__(self, pointer: Value, element: DTypeLike) -> None:
        self.pointer = pointer
        self.element = np.dtype(element)

    @classmethod
    def from_address(cls, address: Value, element: DTypeLike) -> "Array":
        """Return the array at the 64-bit integer `address`."""
        return cls(ir.emit_value("ptr", f"inttoptr {address} to ptr"), element)

    @classmethod
    def allocate(cls, length: int, element: DTypeLike) -> "Array":
        """Allocate an uninitialized array of `length` elements on the stack."""
        return cls(ir.allocate_stack(f"[{length * np.dtype(element).itemsize} x i8]"), element)

    @classmethod
    def from_constant(cls, table: NDArray[Any]) -> "Array":
        """Embed `table` in the module as read-only data. Equal tables are stored once."""
        content = table.tobytes()
        name = "table." + hashlib.sha256(content).hexdigest()[:16]
        definitions = ir.get_current_function().module.definitions
        if name not in definitions:
            text = "\\" + content.hex("\\")
            definitions[name] = f'@{name} = internal constant [{len(content)} x i8] c"{text}", align 64'
        return cls(Value(f"@{name}", "ptr"), (table.dtype, table.shape[1:]))

    def __getitem__(self, index: Int) -> Any:
        return _load(self.offset_by(index).pointer, self.element)

    def __setitem__(self, index: Int, value: Operand) -> None:
        _store(self.offset_by(index).pointer, self.element, value)

    def offset_by(self, index: Int) -> "Array":
        """Return the array that starts at element `index`."""
        return Array(_offset_pointer(self.pointer, index, self.element.itemsize), self.element)

    def get_address(self) -> Value:
        """Return the pointer as a 64-bit integer."""
        return ir.emit_value("i64", f"ptrtoint {self.pointer} to i64")

    def load_vector(self, lane_count: int) -> Value:
        """Load the first `lane_count` elements as a vector."""
        llvm_type = f"<{lane_count} x {_get_llvm_type(self.element)}>"
        return ir.emit_value(llvm_type, f"load {llvm_type}, {self.pointer}, align {self.element.itemsize}")

    def store_vector(self, vector: Value) -> None:
        """Store `vector` at the start of the array."""
        ir.emit(f"store {vector}, {self.pointer}, align {self.element.itemsize}")

    def atomic_increment(self) -> Value:
        """Atomically add 1 to the first element and return its previous value."""
        return ir.emit_value("i32", f"atomicrmw add {self.pointer}, i32 1 monotonic")


class Record:
    """A struct at `pointer`. The fields of the structured dtype `layout` are loaded and stored as attributes."""

    pointer: Value
    layout: np.dtype

    def __init__(self, pointer: Value, layout: np.dtype) -> None:
        self.__dict__.update(pointer=pointer, layout=layout)

    def _locate_field(self, name: str) -> tuple[Value, np.dtype]:
        assert self.layout.fields is not None
        dtype, offset = self.layout.fields[name][:2]
        return _offset_pointer(self.pointer, offset, 1), dtype

    def __getattr__(self, name: str) -> Any:
        return _load(*self._locate_field(name))

    def __setattr__(self, name: str, value: Operand) -> None:
        _store(*self._locate_field(name), value)


def copy_memory(target: Array | Record, source: Array | Record, size: Int) -> None:
    """Copy `size` bytes from `source` to `target`, which may overlap."""
    arguments = (target.pointer, source.pointer, ir.as_value(size), ir.as_value(0, "i1"))
    ir.call_external("llvm.memmove.p0.p0.i32", "void", *arguments)


def clear_memory(target: Array | Record, size: Int) -> None:
    """Set `size` bytes of `target` to 0."""
    arguments = (target.pointer, ir.as_value(0, "i8"), ir.as_value(size), ir.as_value(0, "i1"))
    ir.call_external("llvm.memset.p0.i32", "void", *arguments)


def subroutine(body: Callable[..., Any]) -> Callable[..., Value]:
    """Decorate `body` so that it is emitted once and called. An undecorated function is inlined at every use.

    Positional arguments are passed at run time. Keyword arguments are compile-time constants: each combination,
    identified by `str`, gets its own specialisation.
    """

    @wraps(body)
    def call(*arguments: Record | Operand, **constants: object) -> Value:
        module = ir.get_current_function().module
        name = ".".join([body.__module__.rpartition(".")[2], body.__name__, *map(str, constants.values())])
        values = [argument.pointer if isinstance(argument, Record) else ir.as_value(argument) for argument in arguments]
        if name not in module.definitions:
            parameter_types = [value.llvm_type for value in values]
            with ir.define_function(module, name, parameter_types, f"internal {CALLING_CONVENTION}") as raw_parameters:
                pairs = zip(raw_parameters, arguments, strict=True)
                parameters = [
                    Record(parameter, argument.layout) if isinstance(argument, Record) else parameter
                    for parameter, argument in pairs
                ]
                result = body(*parameters, **constants)
                if result is not None:
                    ir.return_(result)
        return ir.call(name, module.return_types[name], values, CALLING_CONVENTION)

    return call
