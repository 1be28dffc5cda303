"""Numba intrinsics for what its own vectorizer does not generate. They take byte addresses and check no bounds."""

from collections.abc import Callable
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_WIDTH = 16
"""The float32 columns of a tile. LLVM splits a vector that is wider than the CPU's registers."""
TILE_ROWS = 6
"""With AVX2, the accumulators of a tile then occupy 12 of the 16 registers."""
TRANSPOSE_SIZE = 8
HAS_AVX512 = bool(torch.cpu.get_capabilities().get("avx512_f"))

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def _get_pointer(builder: Any, address: Any, value_type: Any, float_offset: Any = None) -> Any:
    if float_offset is not None:
        address = builder.add(address, builder.mul(float_offset, _INT64(4)))
    return builder.inttoptr(address, value_type.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))


def _define_tile_product(width: int) -> Callable[..., None]:
    """Return the intrinsic `multiply_tile` for tiles of `width` columns."""
    vector = ir.VectorType(_FLOAT, width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, left_offsets, left_step, right, right_step, depth, output, output_offsets, row_count, add = arguments
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{width}f32"
        )

        def get_row_addresses(address: Any, offsets: Any) -> list[Any]:
            # Rows past `row_count` repeat the last row, and are not stored.
            last, table = builder.sub(row_count, _INT64(1)), builder.inttoptr(offsets, _INT64.as_pointer())
            rows = [builder.select(builder.icmp_signed("<", _INT64(row), last), _INT64(row), last) for row in tile_rows]
            return [
                builder.add(address, builder.mul(builder.load(builder.gep(table, [row])), _INT64(4))) for row in rows
            ]

        tile_rows = range(TILE_ROWS)
        left_rows = get_row_addresses(left, left_offsets)
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in tile_rows]
        with cgutils.for_range(builder, depth) as loop:
            right_row = builder.load(_get_pointer(builder, right, vector, builder.mul(loop.index, right_step)), align=4)
            for left_row, total in zip(left_rows, sums, strict=True):
                value = builder.load(_get_pointer(builder, left_row, _FLOAT, builder.mul(loop.index, left_step)))
                first_lane = builder.insert_element(vector(None), value, _INT32(0))
                broadcast = _shuffle(builder, first_lane, first_lane, [0] * width)
                builder.store(builder.call(multiply_add, [broadcast, right_row, builder.load(total)]), total)
        for row, address in enumerate(get_row_addresses(output, output_offsets)):
            with builder.if_then(builder.icmp_signed("<", _INT64(row), row_count), likely=True):
                destination = _get_pointer(builder, address, vector)
                with builder.if_then(add):
                    builder.store(builder.fadd(builder.load(sums[row]), builder.load(destination, align=4)), sums[row])
                builder.store(builder.load(sums[row]), destination, align=4)

    @intrinsic
    def multiply_tile(  # type: ignore[no-untyped-def]
        typing_context, left, left_offsets, left_step, right, right_step, depth, output, output_offsets, row_count, add
    ):
        """For i < min(`row_count`, TILE_ROWS) and j < `width`, with offsets and steps in float32 elements:

            output[output_offsets[i] + j] = sum over k < depth of left[left_offsets[i] + k * left_step]
                                                                  * right[k * right_step + j]

        With `add`, the sum is added to the output.
        """
        return types.void(*[types.int64] * 9, types.boolean), generate

    return multiply_tile


multiply_tile = _define_tile_product(VECTOR_WIDTH)
multiply_wide_tile = _define_tile_product(2 * VECTOR_WIDTH)


@intrinsic
def transpose_tile(typing_context: Any, source: Any, source_step: Any, destination: Any, destination_step: Any) -> Any:
    """Transpose 8 x 8 float32 values. The steps are the distances between rows, in elements."""
    size = TRANSPOSE_SIZE
    vector = ir.VectorType(_FLOAT, size)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, source_step, destination, destination_step = arguments

        def get_row(address: Any, step: Any, row: int) -> Any:
            return _get_pointer(builder, address, vector, builder.mul(step, _INT64(row)))

        rows = [builder.load(get_row(source, source_step, row), align=4) for row in range(size)]
        for bit in (1, 2, 4):  # exchange this bit of the row index with the same bit of the column index
            for row in (row for row in range(size) if not row & bit):
                pair = rows[row], rows[row + bit]
                rows[row] = _shuffle(builder, *pair, [size + j - bit if j & bit else j for j in range(size)])
                rows[row + bit] = _shuffle(builder, *pair, [size + j if j & bit else j + bit for j in range(size)])
        for row, values in enumerate(rows):
            builder.store(values, get_row(destination, destination_step, row), align=4)

    return types.void(*[types.int64] * 4), generate


@intrinsic
def load_word(typing_context: Any, address: Any) -> Any:
    """Return the 8 bytes at `address`, which need not be aligned, as an int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(builder, arguments[0], _INT64), align=1)

    return types.int64(types.int64), generate


@intrinsic
def add_vector(typing_context: Any, destination: Any, first: Any, second: Any) -> Any:
    """Store at `destination` the sum of the VECTOR_WIDTH float32 values at `first` and those at `second`."""
    vector = ir.VectorType(_FLOAT, VECTOR_WIDTH)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        output, *inputs = (_get_pointer(builder, address, vector) for address in arguments)
        builder.store(builder.fadd(*(builder.load(pointer, align=4) for pointer in inputs)), output, align=4)

    return types.void(*[types.int64] * 3), generate


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    """Start loading the cache line at `address`, which may be invalid."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(builder, arguments[0], ir.IntType(8))
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT32(0), _INT32(3), _INT32(1)])  # read, keep in every level, data

    return types.void(types.int64), generate
