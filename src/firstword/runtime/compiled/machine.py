"""What the kernels need from the compiler: its settings, and the few instructions that Python cannot spell."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from firstword.runtime.compiled import vector_lanes

F = TypeVar("F", bound=Callable[..., Any])

GROUP = 128
"""This many weights of a column share a scale, and so do this many inputs of a frame."""

_LANES = vector_lanes()
_VECTORS = _LANES // 4  # with _TILE_ROWS, as many sums as the registers hold
_TILE_ROWS, TILE_COLUMNS = 6, _LANES * _VECTORS

_LINE_BYTES, _GROUP_BYTES = 64, GROUP * TILE_COLUMNS
_BYTE, _INT, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()

# Without _nrt, which counts references to arrays, a slice costs nothing; but no kernel can allocate.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inner(function: F) -> F:
    """For a function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """For a small one, which is compiled into each caller."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """For one that Python calls. Other threads run meanwhile, and its machine code is kept between processes."""
    # Numba would notice a change only in the function's own file. It names its cache after the function.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        compiled.enable_caching()
    return cast(F, compiled)


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Starting at a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _LINE_BYTES, np.uint8)
    return raw[-raw.ctypes.data % _LINE_BYTES :][:size].view(dtype).reshape(shape)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value, **options: Any) -> ir.Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), values, **options)


def spread_value(builder: ir.IRBuilder, value: ir.Value, length: int) -> ir.Value:
    one = builder.insert_element(ir.VectorType(value.type, length)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, length)(None))


def fetch_line(builder: ir.IRBuilder, address: ir.Value) -> None:
    """A hint, which any address may be given to: data that will be read, into the second level of the cache."""
    call_llvm(builder, "prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))


def _cast(argument: types.Type, result: types.Type, emit: Callable[[ir.IRBuilder, ir.Value], ir.Value]) -> Any:
    return intrinsic(lambda _, value: (result(argument), lambda _, builder, __, values: emit(builder, values[0])))


from_bits = _cast(types.int32, types.float32, lambda b, bits: b.bitcast(bits, _FLOAT))
to_bits = _cast(types.float32, types.int32, lambda b, value: b.bitcast(value, _INT))


@intrinsic
def array_at(_: Any, address: Any, like: Any) -> Any:
    """The array at `address` that has the type and shape of `like`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        array = context.make_array(like)(context, builder, values[1])
        array.data = builder.inttoptr(values[0], array.data.type)
        return array._getvalue()

    return like(types.int64, like), emit


@intrinsic
def add_group(_: Any, inputs: Any, steps: Any, starts: Any, weights: Any, scales: Any, sums: Any, bias: Any) -> Any:
    """sums[r, c] += steps[r] * scales[c] * (starts[r] + the dot product of inputs[r] and column c of weights).

    `inputs` is (rows, GROUP) int8, and `weights` (GROUP / 4, TILE_COLUMNS) with four uint8 in each element. Unless
    `bias` is empty, it takes the place of what each row of `sums` held. The weights that follow in memory are fetched.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        rows, biased = (builder.trunc(builder.extract_value(array.shape, 0), _INT) for array in arrays[-2:])
        operands = [*(array.data for array in arrays), builder.icmp_signed(">", biased, _INT(0))]
        tiles = builder.udiv(rows, _INT(_TILE_ROWS))
        with cgutils.for_range(builder, tiles) as loop:
            _emit_tile(builder, _TILE_ROWS, loop.index, *operands)
        for rest in range(1, _TILE_ROWS):
            with builder.if_then(builder.icmp_signed("==", builder.urem(rows, _INT(_TILE_ROWS)), _INT(rest))):
                _emit_tile(builder, rest, tiles, *operands)

    return types.void(inputs, steps, starts, weights, scales, sums, bias), emit


def _emit_tile(builder: ir.IRBuilder, rows: int, tile: ir.Value, *operands: ir.Value) -> None:
    """The sums of `rows` rows stay in registers for the whole group."""
    inputs, steps, starts, weights, scales, sums, bias, biased = operands
    inputs, steps, starts, sums = (
        builder.gep(base, [builder.mul(tile, _INT(_TILE_ROWS * row_length))])
        for base, row_length in [(inputs, GROUP), (steps, 1), (starts, 1), (sums, TILE_COLUMNS)]
    )
    share = builder.urem(builder.mul(tile, _INT(GROUP // 4 * _LINE_BYTES)), _INT(_GROUP_BYTES))  # of the fetching
    ahead = builder.add(share, _INT(2 * _GROUP_BYTES))
    integers, floats = ir.VectorType(_INT, _LANES), ir.VectorType(_FLOAT, _LANES)

    def place(base: ir.Value, kind: ir.Type, index: ir.Value | int) -> ir.Value:
        return builder.gep(builder.bitcast(base, kind.as_pointer()), [_INT(index) if isinstance(index, int) else index])

    def load(base: ir.Value, kind: ir.Type, index: ir.Value | int) -> ir.Value:
        return builder.load(place(base, kind, index), align=4)

    totals = {
        (row, vector): cgutils.alloca_once_value(builder, spread_value(builder, load(starts, _INT, row), _LANES))
        for row in range(rows)
        for vector in range(_VECTORS)
    }
    with cgutils.for_range(builder, _INT(GROUP // 4)) as loop:
        line = builder.add(ahead, builder.mul(loop.index, _INT(_LINE_BYTES)))
        fetch_line(builder, place(weights, _BYTE, line))
        these = place(weights, integers, builder.mul(loop.index, _INT(_VECTORS)))
        columns = [load(these, integers, vector) for vector in range(_VECTORS)]
        for (row, vector), total in totals.items():
            four = spread_value(builder, load(place(inputs, _INT, loop.index), _INT, row * GROUP // 4), _LANES)
            dot = f"x86.avx512.vpdpbusd.{32 * _LANES}"
            builder.store(call_llvm(builder, dot, integers, builder.load(total), columns[vector], four), total)
    for (row, vector), total in totals.items():
        scaled = builder.fmul(builder.sitofp(builder.load(total), floats), load(scales, floats, vector))
        target = place(sums, floats, row * _VECTORS + vector)
        step = spread_value(builder, load(steps, _FLOAT, row), _LANES)
        before = builder.load(builder.select(biased, place(bias, floats, vector), target), align=4)
        added = call_llvm(builder, f"fma.v{_LANES}f32", floats, scaled, step, before)
        builder.store(added, target, align=4)
