"""An LLVM IR builder, as a domain-specific language embedded in Python.

Functions that use it run once, at compile time, and every operation on a `Value` emits an instruction. Python's `if`,
`for` and integers are therefore evaluated at compile time, and `if_`, `for_range` and `Value` at run time. One
definition of the 6502 thus serves both the translator (operands are integers) and the interpreter (operands are `Value`
objects).
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias


@dataclass
class Module:
    """An LLVM module: the IR text of each definition, by name. `str` returns the complete IR."""

    definitions: dict[str, str] = field(default_factory=dict)
    return_types: dict[str, str] = field(default_factory=dict)
    jump_tables: bool = False
    """Enable only if measured to be faster: on virtual machines, indirect jumps are often mispredicted."""

    def __str__(self) -> str:
        return "\n".join([*self.definitions.values(), '!0 = !{!"branch_weights", i32 1, i32 2000}'])


@dataclass
class Function:
    """The IR of the function that is being emitted."""

    module: Module
    allocations: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    name_count: int = 0
    return_type: str = "void"


_current_function: ContextVar[Function] = ContextVar("function")


def get_current_function() -> Function:
    """Return the function of the innermost `define_function` block."""
    return _current_function.get()


def make_unique_name() -> str:
    """Return a value or label name that is unused in the current function."""
    function = get_current_function()
    function.name_count += 1
    return f"v{function.name_count}"


def emit(line: str) -> None:
    """Append `line` of IR to the current function."""
    get_current_function().lines.append(line)


def emit_value(llvm_type: str, expression: str) -> "Value":
    """Emit the instruction `expression` and return its result, whose type is `llvm_type`."""
    name = f"%{make_unique_name()}"
    emit(f"{name} = {expression}")
    return Value(name, llvm_type)


def _make_arithmetic_operator(opcode: str, swapped: bool = False) -> Callable[["Value", "Operand"], "Value"]:
    def operator(self: "Value", other: "Operand") -> "Value":
        left, right = (as_value(other, self.llvm_type), self) if swapped else (self, as_value(other, self.llvm_type))
        prefix = "f" if self.llvm_type == "float" else ""
        return emit_value(self.llvm_type, f"{prefix}{opcode} {left}, {right.name}")

    return operator


def _make_comparison_operator(predicate: str) -> Callable[["Value", Any], Any]:
    def operator(self: "Value", other: "Operand") -> "Value":
        llvm_type = f"<{self.lane_count} x i1>" if self.lane_count else "i1"
        return emit_value(llvm_type, f"icmp {predicate} {self}, {as_value(other, self.llvm_type).name}")

    return operator


class Value:
    """A run-time value. Integers are signed and 32 bits wide by default; `//` and `%` need non-negative operands."""

    def __init__(self, name: str, llvm_type: str) -> None:
        self.name = name
        self.llvm_type = llvm_type

    def __str__(self) -> str:
        return f"{self.llvm_type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A run-time Value has no truth value at compile time. Use if_() or select().")

    @property
    def lane_count(self) -> int:
        """The length of a vector, or 0 for a scalar."""
        return int(self.llvm_type[1:].split()[0]) if self.llvm_type.startswith("<") else 0

    __add__, __radd__ = _make_arithmetic_operator("add"), _make_arithmetic_operator("add", swapped=True)
    __sub__, __rsub__ = _make_arithmetic_operator("sub"), _make_arithmetic_operator("sub", swapped=True)
    __mul__, __rmul__ = _make_arithmetic_operator("mul"), _make_arithmetic_operator("mul", swapped=True)
    __and__, __rand__ = _make_arithmetic_operator("and"), _make_arithmetic_operator("and", swapped=True)
    __or__, __ror__ = _make_arithmetic_operator("or"), _make_arithmetic_operator("or", swapped=True)
    __xor__, __rxor__ = _make_arithmetic_operator("xor"), _make_arithmetic_operator("xor", swapped=True)
    __lshift__, __rlshift__ = _make_arithmetic_operator("shl"), _make_arithmetic_operator("shl", swapped=True)
    __rshift__, __rrshift__ = _make_arithmetic_operator("ashr"), _make_arithmetic_operator("ashr", swapped=True)
    __floordiv__, __mod__ = _make_arithmetic_operator("udiv"), _make_arithmetic_operator("urem")
    __eq__, __ne__ = _make_comparison_operator("eq"), _make_comparison_operator("ne")
    __lt__, __le__, __gt__, __ge__ = (
        _make_comparison_operator("slt"),
        _make_comparison_operator("sle"),
        _make_comparison_operator("sgt"),
        _make_comparison_operator("sge"),
    )

    def __invert__(self) -> "Value":
        return self ^ -1

    def to(self, llvm_type: str) -> "Value":
        """Convert a scalar to `llvm_type`. Integers are zero-extended or truncated."""
        if llvm_type == self.llvm_type:
            return self
        if "float" in (llvm_type, self.llvm_type):
            opcode = "sitofp" if llvm_type == "float" else "fptosi"
        else:
            opcode = "zext" if int(llvm_type[1:]) > int(self.llvm_type[1:]) else "trunc"
        return emit_value(llvm_type, f"{opcode} {self} to {llvm_type}")

    def view(self, llvm_type: str) -> "Value":
        """Reinterpret the bits as `llvm_type`, which must have the same size."""
        return emit_value(llvm_type, f"bitcast {self} to {llvm_type}")

    def extract_lane(self, index: int) -> "Value":
        """Return element `index` of a vector."""
        return emit_value(self.llvm_type.split()[-1][:-1], f"extractelement {self}, i32 {index}")

    def any(self) -> "Value":
        """Return whether a vector has any bit set."""
        return self.view(f"i{self.lane_count * int(self.llvm_type.split()[-1][1:-1])}") != 0


Int: TypeAlias = Value | int
Operand: TypeAlias = Value | int | float


def as_value(operand: Operand, llvm_type: str = "i32") -> Value:
    """Return `operand` if it is a `Value`, else a constant of `llvm_type`, repeated in each lane of a vector type."""
    if isinstance(operand, Value):
        return operand
    if llvm_type == "float":
        return Value("0x" + struct.pack(">d", operand).hex(), llvm_type)
    if llvm_type.startswith("<"):
        return Value(f"splat ({llvm_type.split()[-1][:-1]} {int(operand)})", llvm_type)
    return Value(str(int(operand)), llvm_type)


def bool_to_int(condition: Int) -> Value:
    """Return `condition` as an i32 that is 0 or 1."""
    return as_value(condition, "i1").to("i32")


def _as_condition(operand: Int) -> Value:
    value = as_value(operand)
    return value if value.llvm_type.endswith(("i1", "i1>")) else value != 0


def select(condition: Int, if_true: Operand, if_false: Operand) -> Value:
    """Return `if_true` where `condition` is non-zero, else `if_false`, without branching."""
    llvm_type = next((choice.llvm_type for choice in (if_true, if_false) if isinstance(choice, Value)), "i32")
    return emit_value(
        llvm_type, f"select {_as_condition(condition)}, {as_value(if_true, llvm_type)}, {as_value(if_false, llvm_type)}"
    )


def minimum(left: Value, right: Int) -> Value:
    """Return the signed minimum of `left` and `right`."""
    return select(left < right, left, right)


def maximum(left: Value, right: Int) -> Value:
    """Return the signed maximum of `left` and `right`."""
    return select(left > right, left, right)


def splat(scalar: Value, lane_count: int) -> Value:
    """Return a vector of `lane_count` copies of `scalar`."""
    llvm_type = f"<{lane_count} x {scalar.llvm_type}>"
    first = emit_value(llvm_type, f"insertelement {llvm_type} poison, {scalar}, i32 0")
    return emit_value(llvm_type, f"shufflevector {first}, {llvm_type} poison, <{lane_count} x i32> zeroinitializer")


def call(name: str, llvm_type: str, arguments: Sequence[Value], convention: str = "") -> Value:
    """Call the function `name`, which returns `llvm_type`, with `arguments` and the calling `convention`."""
    expression = f"call {convention} {llvm_type} @{name}({', '.join(map(str, arguments))})"
    if llvm_type != "void":
        return emit_value(llvm_type, expression)
    emit(expression)
    return Value("", llvm_type)


def call_external(name: str, llvm_type: str, *arguments: Value) -> Value:
    """Declare and call `name`, an LLVM intrinsic or a C library function that returns `llvm_type`."""
    get_current_function().module.definitions[name] = (
        f"declare {llvm_type} @{name}({', '.join(value.llvm_type for value in arguments)})"
    )
    return call(name, llvm_type, arguments)


def rotate_left(value: Value, shift: Value) -> Value:
    """Rotate the 32-bit `value` left by `shift` bits."""
    return call_external("llvm.fshl.i32", "i32", value, value, shift)


def count_trailing_zeros(value: Value) -> Value:
    """Return the index of the lowest set bit of `value`, which must not be 0."""
    return call_external(f"llvm.cttz.{value.llvm_type}", value.llvm_type, value, as_value(1, "i1")).to("i32")


def round_to_even(value: Value) -> Value:
    """Round the float `value` to the nearest i32, with ties to even."""
    return call_external("llvm.rint.f32", "float", value).to("i32")


def allocate_stack(llvm_type: str) -> Value:
    """Allocate an `llvm_type` in the current function's stack frame and return its pointer."""
    name = f"%{make_unique_name()}"
    get_current_function().allocations.append(f"{name} = alloca {llvm_type}, align 64")
    return Value(name, "ptr")


class Variable:
    """A mutable local, set to `initial`, that can be assigned inside `if_` blocks and loops."""

    def __init__(self, initial: Operand) -> None:
        self.llvm_type = as_value(initial).llvm_type
        self.pointer = allocate_stack(self.llvm_type)
        self.set(initial)

    def get(self) -> Value:
        """Load the current value."""
        return emit_value(self.llvm_type, f"load {self.llvm_type}, {self.pointer}")

    def set(self, value: Operand) -> None:
        """Store `value`."""
        emit(f"store {as_value(value, self.llvm_type)}, {self.pointer}")


def emit_label(label: str) -> None:
    """Start the basic block `label`. The previous block must end in a terminator instruction."""
    emit(f"{label}:")


def goto(label: str) -> None:
    """Jump to `label`."""
    emit(f"br label %{label}")


def goto_if(condition: Int, label: str, unlikely: bool = False) -> None:
    """Jump to `label` if `condition` is non-zero. `unlikely` marks the jump as a cold path."""
    fallthrough = make_unique_name()
    emit(f"br {_as_condition(condition)}, label %{label}, label %{fallthrough}{', !prof !0' if unlikely else ''}")
    emit_label(fallthrough)


def switch(value: Value, labels: dict[int, str], default: str) -> None:
    """Jump to `labels[value]`, or to `default` if `value` is not a key."""
    switch_cases = " ".join(f"i32 {case}, label %{label}" for case, label in labels.items())
    emit(f"switch {value}, label %{default} [{switch_cases}]")


@contextmanager
def if_(condition: Int, unlikely: bool = False) -> Iterator[None]:
    """Run the block if `condition` is non-zero. `unlikely` marks the block as a cold path."""
    then_label, else_label, end = make_unique_name(), make_unique_name(), make_unique_name()
    emit(f"br {_as_condition(condition)}, label %{then_label}, label %{else_label}{', !prof !0' if unlikely else ''}")
    emit_label(then_label)
    yield
    goto(end)
    emit_label(else_label)
    goto(end)
    emit_label(end)


@contextmanager
def else_() -> Iterator[None]:
    """Emit the else branch of the immediately preceding `if_` block."""
    lines = get_current_function().lines
    else_terminator = lines[-2:]
    del lines[-2:]
    yield
    lines.extend(else_terminator)


def switch_cases(value: Value, case_values: Sequence[int]) -> Iterator[int]:
    """Yield each of `case_values` at compile time.

    At run time, only the loop body for the one equal to `value` runs.
    """
    labels, end = {case_value: make_unique_name() for case_value in case_values}, make_unique_name()
    switch(value, labels, end)
    for case_value, label in labels.items():
        emit_label(label)
        yield case_value
        goto(end)
    emit_label(end)


@contextmanager
def while_(condition: Callable[[], Int]) -> Iterator[None]:
    """Repeat the block while the value that `condition` emits is non-zero."""
    loop_header = make_unique_name()
    goto(loop_header)
    emit_label(loop_header)
    with if_(condition()):
        yield
        goto(loop_header)
        emit_label(make_unique_name())


def for_range(start: Int, stop: Int) -> Iterator[Value]:
    """Yield the index of a run-time loop from `start` to `stop`, exclusive."""
    index = Variable(start)
    with while_(lambda: index.get() < stop):
        yield index.get()
        index.set(index.get() + 1)


def return_(result: Int) -> None:
    """Return `result` from the current function."""
    value = as_value(result)
    get_current_function().return_type = value.llvm_type
    emit(f"ret {value}")
    emit_label(make_unique_name())


@contextmanager
def define_function(
    module: Module, name: str, parameter_types: Sequence[str], linkage: str = ""
) -> Iterator[list[Value]]:
    """Add the function `name` to `module`. The block receives one `Value` per parameter type and emits the body."""
    function = Function(module)
    parameters = [Value(f"%p{index}", llvm_type) for index, llvm_type in enumerate(parameter_types)]
    token = _current_function.set(function)
    try:
        yield parameters
        emit("ret void" if function.return_type == "void" else "unreachable")
    finally:
        _current_function.reset(token)
    attributes = "nounwind noinline" + ("" if module.jump_tables else ' "no-jump-tables"="true"')
    header = f"define {linkage} {function.return_type} @{name}({', '.join(map(str, parameters))}) {attributes} {{"
    module.definitions[name] = "\n".join([header, *function.allocations, *function.lines, "}"])
    module.return_types[name] = function.return_type
