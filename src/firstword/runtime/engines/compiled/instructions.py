"""The instruction sets: all that the kernels know of a CPU.

Each gives the same whole-number sums, and `PORTABLE` is the reference. A vector here is 32-bit lanes. A lane holds
four bytes: one output's weights for four inputs, or those four inputs, which every lane repeats.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import llvmlite.binding
from llvmlite import ir
from numba.core.registry import cpu_target

from firstword.runtime.engines.compiled.llvm import BYTE, INT, SHORT, call, view
from firstword.runtime.errors import FirstwordError

SETTING = "FIRSTWORD_INSTRUCTIONS"

Pairs = Sequence[tuple[ir.Value, ir.Value]]
"""Vectors of weights, each with its vector of signed inputs."""
Dot = Callable[[ir.IRBuilder, ir.Value, Pairs], ir.Value]
"""Emits the sums so far plus each lane's dot product."""


class InstructionSet(NamedTuple):
    """How one family of CPUs multiplies bytes, and how much its registers hold."""

    name: str
    features: frozenset[str]
    """What LLVM's target must have."""
    lanes: int
    tile_rows: int
    tile_vectors: int
    """1, 2 or 4. A tile's sums, with four vectors of weights, fill the registers."""
    dot: Dot
    """For 8-bit weights."""
    signed: bool
    """Whether `dot` takes its weights as signed bytes, and not with their zero point added."""
    narrow_dot: Dot
    """For weights from 0 to 63."""


def _vnni(builder: ir.IRBuilder, sums: ir.Value, pairs: Pairs) -> ir.Value:
    for weights, inputs in pairs:
        sums = call(builder, f"x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, weights, inputs)
    return sums


def _avx2_products(builder: ir.IRBuilder, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    """vpmaddubsw: neighbouring products added in 16 bits, where they saturate."""
    operands = view(builder, unsigned, BYTE), view(builder, signed, BYTE)
    return call(builder, "x86.avx2.pmadd.ub.sw", ir.VectorType(SHORT, 16), *operands)


def _avx2_add(builder: ir.IRBuilder, sums: ir.Value, products: ir.Value) -> ir.Value:
    return builder.add(sums, call(builder, "x86.avx2.pmadd.wd", sums.type, products, products.type([1] * 16)))


def _avx2(builder: ir.IRBuilder, sums: ir.Value, pairs: Pairs) -> ir.Value:
    """Emit the dot product for 8-bit weights.

    The weight's sign moves on to the input. Two products are then at most 2 * 128 * 127, which 16 bits hold.
    """
    for pair in pairs:
        weights, inputs = (view(builder, each, BYTE) for each in pair)
        sizes = call(builder, "abs.v32i8", weights.type, weights, ir.IntType(1)(0))
        signed = call(builder, "x86.avx2.psign.b", weights.type, inputs, weights)
        sums = _avx2_add(builder, sums, _avx2_products(builder, sizes, signed))
    return sums


def _avx2_narrow(builder: ir.IRBuilder, sums: ir.Value, pairs: Pairs) -> ir.Value:
    """Emit the dot product for 6-bit weights.

    Four products are at most 4 * 63 * 127, so two vectors are added in 16 bits before they are widened.
    """
    products = [_avx2_products(builder, weights, inputs) for weights, inputs in pairs]
    for first, second in zip(products[::2], products[1::2], strict=True):
        sums = _avx2_add(builder, sums, builder.add(first, second))
    return sums


def _neon(builder: ir.IRBuilder, sums: ir.Value, pairs: Pairs) -> ir.Value:
    for pair in pairs:
        operands = (view(builder, each, BYTE) for each in pair)
        sums = call(builder, "aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, *operands)
    return sums


def _portable(builder: ir.IRBuilder, sums: ir.Value, pairs: Pairs) -> ir.Value:
    """Plain arithmetic: the even bytes and then the odd ones as 16-bit numbers, multiplied and added in twos."""
    lanes = sums.type.count
    eight, wide = ir.VectorType(SHORT, 2 * lanes)([8] * 2 * lanes), ir.VectorType(INT, 2 * lanes)
    halves = [ir.VectorType(INT, lanes)(list(range(first, 2 * lanes, 2))) for first in (0, 1)]
    for pair in pairs:
        odd = [view(builder, each, SHORT) for each in pair]
        for high_bytes in [builder.shl(each, eight) for each in odd], odd:
            products = builder.mul(*(builder.sext(builder.ashr(each, eight), wide) for each in high_bytes))
            sums = builder.add(
                sums, builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))
            )
    return sums


AVX512_VNNI = InstructionSet("avx512-vnni", frozenset({"avx512vnni"}), 16, 6, 4, _vnni, False, _vnni)
AVX_VNNI = InstructionSet("avx-vnni", frozenset({"avxvnni"}), 8, 4, 2, _vnni, False, _vnni)
AVX2 = InstructionSet("avx2", frozenset({"avx2"}), 8, 4, 2, _avx2, True, _avx2_narrow)
NEON_DOT = InstructionSet("neon-dot", frozenset({"dotprod"}), 4, 5, 4, _neon, True, _neon)
PORTABLE = InstructionSet("portable", frozenset(), 4, 4, 2, _portable, True, _portable)

ALL = AVX512_VNNI, AVX_VNNI, AVX2, NEON_DOT, PORTABLE
"""The fastest first."""

_SUM_OF_BYTES = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @probe(<16 x i8> %bytes) {
  %wide = sext <16 x i8> %bytes to <16 x i32>
  %squares = mul <16 x i32> %wide, %wide
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
  ret i32 %sum
}"""


def supported(triple: str, cpu: str, features: str) -> list[InstructionSet]:
    """The sets that LLVM can emit for a target, the fastest first."""
    present = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    if triple.startswith(("aarch64", "arm64")):  # there a CPU's name implies features that are not listed
        machine = llvmlite.binding.Target.from_triple(triple).create_target_machine(cpu, features)
        if "sdot" in machine.emit_assembly(llvmlite.binding.parse_assembly(_SUM_OF_BYTES)):
            present.add("dotprod")
    return [each for each in ALL if each.features <= present]


def available() -> list[InstructionSet]:
    """The sets that Numba's target can run. That is this CPU, unless Numba's own settings say otherwise."""
    return supported(*cpu_target.target_context.codegen().magic_tuple())


def choose() -> InstructionSet:
    """Pick the set that FIRSTWORD_INSTRUCTIONS names, or else the fastest one available."""
    sets = {each.name: each for each in available()}
    name = os.environ.get(SETTING, "").strip().lower() or next(iter(sets))
    if name not in sets:
        raise FirstwordError(f"{SETTING} is {name}, and this CPU can run {', '.join(sets)}")
    return sets[name]
