"""What the kernels need from the compiler: its settings, and the few operations that Python cannot spell."""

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
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from firstword.runtime import networks, packed
from firstword.runtime.engines.compiled.instructions import choose
from firstword.runtime.engines.compiled.llvm import LINE_BYTES

F = TypeVar("F", bound=Callable[..., Any])

INSTRUCTIONS = choose()
"""The set that this process's kernels are compiled with."""

ZERO: Any = np.int64(0)
ONE: Any = np.int64(1)
"""As arguments: for a plain 0 or 1, Numba would compile the function once more."""

_FAST_MATH = {"nnan", "ninf", "nsz", "contract", "reassoc"}  # not estimated reciprocals, which are no faster

# Without _nrt, which counts references to arrays, a slice costs nothing; but no kernel can allocate.
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba would notice a change only in a kernel's own file, so the rest goes into the name of its cache.
_SOURCES = [*sorted(Path(__file__).parent.rglob("*.py")), Path(packed.__file__), Path(networks.__file__)]
_CACHE_KEY = f"{INSTRUCTIONS.name}_{zlib.crc32(b''.join(path.read_bytes() for path in _SOURCES)):08x}"


def inner(function: F) -> F:
    """Compiles a function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """Compiles a small function into each of its callers."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def part_of_caller(function: F) -> F:
    """Compiles a large function as part of its one caller: by itself, it would cost a second or two more."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def kernel(function: F, **options: Any) -> F:
    """Compiles a function that Python calls. Other threads run meanwhile, and its code is kept between processes."""
    function.__qualname__ += f"_{_CACHE_KEY}"
    compiled = numba.njit(nogil=True, **_OPTIONS | options)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        compiled.enable_caching()
    return cast(F, compiled)


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Make an array of zeros that starts at a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE_BYTES, np.uint8)
    return raw[-raw.ctypes.data % LINE_BYTES :][:size].view(dtype).reshape(shape)


def pad_rows(rows: NDArray[Any], length: int) -> NDArray[Any]:
    """Copy `rows` to the start of a cache line, each padded with zeros to `length`."""
    wide = zeros(*rows.shape[:-1], length, dtype=rows.dtype)
    wide[..., : rows.shape[-1]] = rows
    return wide


@intrinsic
def array_at(_: Any, address: Any, like: Any) -> Any:
    """The array at `address` that has the type and shape of `like`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        array = context.make_array(like)(context, builder, values[1])
        array.data = builder.inttoptr(values[0], array.data.type)
        return array._getvalue()

    return like(types.int64, like), emit
