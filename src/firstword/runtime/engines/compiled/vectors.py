"""SIMD vectors of four registers of floats, for loops that the compiler would not keep in registers by itself.

`at` counts elements from an array's start, whatever its shape: to slice it would cost more than the arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from firstword.runtime.engines.compiled import llvm
from firstword.runtime.engines.compiled.machine import INSTRUCTIONS

LENGTH = 4 * INSTRUCTIONS.lanes
_FLOATS, _INTEGERS = ir.VectorType(llvm.FLOAT, LENGTH), ir.VectorType(llvm.INT, LENGTH)


def in_whole_vectors(size: int) -> int:
    """Round `size` up to a multiple of a vector's length."""
    return -(-size // LENGTH) * LENGTH


class Vector(types.Type):
    """Numba's type for a vector of LENGTH floats."""


_vector = Vector("Vector")
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _place(context: Any, builder: ir.IRBuilder, kind: Any, values: list[ir.Value]) -> ir.Value:
    start = context.make_array(kind)(context, builder, values[0]).data
    stored = ir.VectorType(context.get_data_type(kind.dtype), LENGTH)
    return builder.bitcast(builder.gep(start, [values[1]]), stored.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Read a vector from an array of float32 or int8."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        value = builder.load(_place(context, builder, array, values), align=1)
        return builder.sitofp(value, _FLOATS) if array.dtype == types.int8 else value

    return _vector(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector to an array of float32; or of int8, if it holds whole numbers."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> None:
        value = values[2]
        if array.dtype == types.int8:
            value = builder.fptosi(value, _INTEGERS)
            for name, limit in ("smin", 127), ("smax", -128):  # narrowing that saturates takes fewer instructions
                value = llvm.call(builder, f"{name}.v{LENGTH}i32", _INTEGERS, value, _INTEGERS([limit] * LENGTH))
            value = builder.trunc(value, ir.VectorType(llvm.BYTE, LENGTH))
        builder.store(value, _place(context, builder, array, values), align=1)

    return types.void(array, types.int64, vector), emit


@intrinsic
def store_alternating(_: Any, array: Any, at: Any, even: Any, odd: Any) -> Any:
    """Write two vectors interleaved, an element of each in turn."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> None:
        order = ir.VectorType(llvm.INT, 2 * LENGTH)([index // 2 + index % 2 * LENGTH for index in range(2 * LENGTH)])
        both = builder.shuffle_vector(values[2], values[3], order)
        builder.store(both, llvm.pointer(builder, _place(context, builder, array, values), both.type, 0), align=1)

    return types.void(array, types.int64, even, odd), emit


@intrinsic
def fetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring what `load` would read into the cache."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> None:
        start = _place(context, builder, array, values)
        for line in range(0, LENGTH * array.dtype.bitwidth // 8, llvm.LINE_BYTES):
            llvm.prefetch(builder, llvm.pointer(builder, start, llvm.BYTE, line))

    return types.void(array, types.int64), emit


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Broadcast any number to a vector."""
    return _vector(types.float32), lambda _, builder, __, values: llvm.broadcast(builder, values[0], LENGTH)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, plus: Any) -> Any:
    def emit(_: Any, builder: ir.IRBuilder, __: Any, values: list[ir.Value]) -> ir.Value:
        return llvm.multiply_add(builder, *values)

    return _vector(left, right, plus), emit


def _of_one(result: types.Type, emit: Callable[..., ir.Value]) -> Any:
    return intrinsic(lambda _, vector: (result(vector), lambda _, builder, __, values: emit(builder, *values)))


def _of_two(emit: Callable[..., ir.Value]) -> Any:
    return intrinsic(lambda _, a, b: (_vector(a, b), lambda _, builder, __, values: emit(builder, *values)))


def _llvm(name: str, result: ir.Type, *first: ir.Value) -> Callable[..., ir.Value]:
    full_name = f"{name}.v{LENGTH}f32"
    return lambda builder, *values: llvm.call(builder, full_name, result, *first, *values, fastmath=["fast"])


def _power_of_two(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LENGTH))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LENGTH)), _FLOATS)


add, subtract = _of_two(ir.IRBuilder.fadd), _of_two(ir.IRBuilder.fsub)
times, divide = _of_two(ir.IRBuilder.fmul), _of_two(ir.IRBuilder.fdiv)
larger, smaller = _of_two(_llvm("maxnum", _FLOATS)), _of_two(_llvm("minnum", _FLOATS))
power_of_two = _of_one(_vector, _power_of_two)
absolute = _of_one(_vector, _llvm("fabs", _FLOATS))
rounded = _of_one(_vector, _llvm("rint", _FLOATS))
total = _of_one(types.float32, _llvm("vector.reduce.fadd", llvm.FLOAT, llvm.FLOAT(-0.0)))
largest = _of_one(types.float32, _llvm("vector.reduce.fmax", llvm.FLOAT))
