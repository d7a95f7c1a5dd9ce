"""Shorthand for writing LLVM's intermediate code."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils

BYTE, SHORT, INT, FLOAT = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
LINE_BYTES = 64
"""A cache line."""


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value, **options: Any) -> ir.Value:
    """Call one of LLVM's intrinsics."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), values, **options)


def multiply_add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, plus: ir.Value) -> ir.Value:
    """Emit left * right + plus for float vectors, fused where the CPU can."""
    return call(builder, f"fmuladd.v{plus.type.count}f32", plus.type, left, right, plus)


def broadcast(builder: ir.IRBuilder, value: ir.Value, length: int) -> ir.Value:
    one = builder.insert_element(ir.VectorType(value.type, length)(None), value, INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(INT, length)(None))


def view(builder: ir.IRBuilder, vector: ir.Value, element: ir.IntType) -> ir.Value:
    """The same bits, as a vector of other integers."""
    bits = vector.type.count * vector.type.element.width
    return builder.bitcast(vector, ir.VectorType(element, bits // element.width))


def pointer(builder: ir.IRBuilder, base: ir.Value, kind: ir.Type, index: ir.Value | int) -> ir.Value:
    """The address of element `index`, if `base` were an array of `kind`."""
    return builder.gep(builder.bitcast(base, kind.as_pointer()), [INT(index) if isinstance(index, int) else index])


def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """A hint, which any address may be given to: data that will be read, into the second level of the cache."""
    call(builder, "prefetch.p0", ir.VoidType(), address, INT(0), INT(2), INT(1))
