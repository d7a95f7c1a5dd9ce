"""A value of 64 floats, for the loops that the compiler would not keep in registers by itself.

`at` counts elements from an array's start, whatever its shape: to slice it would cost more than the arithmetic.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from firstword.runtime.compiled.machine import call_llvm, fetch_line, spread_value

LENGTH = 64
_FLOATS = ir.VectorType(ir.FloatType(), LENGTH)


class _Vector(types.Type):
    pass


_vector = _Vector("Vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _place(context: Any, builder: ir.IRBuilder, kind: Any, values: list[ir.Value]) -> ir.Value:
    start = context.make_array(kind)(context, builder, values[0]).data
    stored = ir.VectorType(context.get_data_type(kind.dtype), LENGTH)
    return builder.bitcast(builder.gep(start, [values[1]]), stored.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """From float32 or int8."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        value = builder.load(_place(context, builder, array, values), align=1)
        return builder.sitofp(value, _FLOATS) if array.dtype == types.int8 else value

    return _vector(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> None:
        builder.store(values[2], _place(context, builder, array, values), align=4)

    return types.void(array, types.int64, vector), emit


@intrinsic
def fetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring what `load` would read into the cache."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> None:
        start = builder.bitcast(_place(context, builder, array, values), cgutils.voidptr_t)
        for line in range(LENGTH * array.dtype.bitwidth // 512):
            fetch_line(builder, builder.gep(start, [cgutils.int32_t(64 * line)]))

    return types.void(array, types.int64), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    return _vector(types.float32), lambda _, builder, __, values: spread_value(builder, values[0], LENGTH)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, plus: Any) -> Any:
    def emit(_: Any, builder: ir.IRBuilder, __: Any, values: list[ir.Value]) -> ir.Value:
        return call_llvm(builder, f"fma.v{LENGTH}f32", _FLOATS, *values)

    return _vector(left, right, plus), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: ir.IRBuilder, __: Any, values: list[ir.Value]) -> ir.Value:
        start = ir.FloatType()(-0.0)
        return call_llvm(builder, f"vector.reduce.fadd.v{LENGTH}f32", start.type, start, *values, fastmath=["fast"])

    return types.float32(vector), emit
