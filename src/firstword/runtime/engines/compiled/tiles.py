"""The innermost loops of the int8 product, written once for every instruction set.

A panel is 64 outputs, and a tile is as many of them, for as many frames, as the registers hold. A tile's weights lie
in the order in which they are read: four inputs at a time, and for each four, vector after vector of outputs. Every
four such vectors are a quad, and each of a quad's vectors is in a plane of its own, far from the others: a core reads
several runs of memory at once half as fast again as one. 6-bit weights take three planes, with the fourth vector in
their top two bits.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from firstword.runtime.engines.compiled.instructions import InstructionSet
from firstword.runtime.engines.compiled.llvm import (
    BYTE,
    FLOAT,
    INT,
    LINE_BYTES,
    broadcast,
    multiply_add,
    pointer,
    prefetch,
)
from firstword.runtime.packed import GROUP, ZERO_POINT

PANEL = 64
EACH_BYTE = 0x01010101
"""A byte times this fills a lane."""
_PLANE_BYTES = GROUP * PANEL // 4  # what one group and panel take of a plane


class Operands(NamedTuple):
    """The addresses that a product reads and writes, for one group of inputs and one panel of outputs."""

    inputs: ir.Value
    """(rows, GROUP) int8"""
    input_scales: ir.Value
    """(rows,)"""
    zero_point_sums: ir.Value
    """(rows,) int32: what takes the weights' zero point out of a row's dot products."""
    weights: ir.Value
    """In the first plane."""
    weight_scales: ir.Value
    """(PANEL,)"""
    sums: ir.Value
    """(rows, PANEL)"""
    plane_stride: ir.Value
    """The bytes from one plane to the next."""


def group_adder(instructions: InstructionSet, used: int = GROUP) -> Any:
    """Build the intrinsic `add_group` for an instruction set, for kernels to call.

    It reads the first `used` inputs of a group, a multiple of 16. The others must be zeros.
    """

    @intrinsic
    def add_group(_: Any, arrays: Any, bits: Any) -> Any:
        """sums[r, c] += input_scales[r] * weight_scales[c] * (the dot product of row r and output c).

        `arrays` are the `Operands`.
        """

        def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> None:
            given = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
            structs = [context.make_array(kind)(context, builder, value) for kind, value in given]
            rows = builder.trunc(builder.extract_value(structs[-1].shape, 0), INT)
            operands = Operands._make([*(each.data for each in structs), builder.extract_value(structs[3].strides, 0)])
            with builder.if_else(builder.icmp_signed("==", values[1], values[1].type(8))) as branches:
                for branch, weight_bits in zip(branches, (8, 6), strict=True):
                    with branch:
                        emit_panel(builder, instructions, weight_bits, operands, rows, used)

        return types.void(arrays, types.int64), emit

    return add_group


def emit_panel(
    builder: ir.IRBuilder,
    instructions: InstructionSet,
    bits: int,
    operands: Operands,
    rows: ir.Value,
    used: int = GROUP,
) -> None:
    """Emit the product of one group of inputs and one panel.

    First come whole tiles of rows, for which 6-bit weights are unpacked once, and then one tile for the rest or for a
    few.
    """
    height = instructions.tile_rows
    whole = builder.select(builder.icmp_unsigned(">", rows, INT(height)), builder.udiv(rows, INT(height)), INT(0))
    rest = builder.sub(rows, builder.mul(whole, INT(height)))
    panel = _Panel(builder, instructions, bits, operands, used)
    with builder.if_then(builder.icmp_unsigned(">", whole, INT(0))):
        unpacked = panel.unpack() if bits < 8 else None
        panel.multiply_whole(whole, height, unpacked)
    for count in range(1, height + 1):
        with builder.if_then(builder.icmp_unsigned("==", rest, INT(count))):
            panel.multiply_rest(builder.sub(rows, rest), count)


class _Panel:
    """Writes the code for one panel's tiles."""

    def __init__(
        self, builder: ir.IRBuilder, instructions: InstructionSet, bits: int, operands: Operands, used: int
    ) -> None:
        self._builder = builder
        self._bits = bits
        self._operands = operands
        self._lanes, self._vectors = instructions.lanes, instructions.tile_vectors
        self._integers, self._floats = ir.VectorType(INT, self._lanes), ir.VectorType(FLOAT, self._lanes)
        self._dot = instructions.dot if bits == 8 else instructions.narrow_dot
        self._signed = bits == 8 and instructions.signed
        self._tiles = PANEL // (self._lanes * self._vectors)
        self._quads = GROUP // 16 * self._vectors  # in a tile
        self._used_quads = used // 16 * self._vectors

    def unpack(self) -> ir.Value:
        """Unpack all the weights on to the stack, a byte each."""
        builder = self._builder
        unpacked = cgutils.alloca_once(builder, self._integers, size=4 * self._tiles * self._quads)
        with cgutils.for_range(builder, INT(self._tiles * self._quads)) as loop:
            target = self._at(unpacked, self._integers, loop.index, 4)
            for index, vector in enumerate(self._read_quad(loop.index)):
                builder.store(vector, pointer(builder, target, self._integers, index))
        return unpacked

    def multiply_whole(self, count: ir.Value, rows: int, unpacked: ir.Value | None) -> None:
        """Multiply `count` tiles' rows, all across the panel. Each tile first fetches its share of the next weights."""
        builder = self._builder
        turns = builder.mul(count, INT(self._tiles))
        lines = builder.add(builder.udiv(INT(_PLANE_BYTES // LINE_BYTES - 1), turns), INT(1))
        with cgutils.for_range(builder, turns) as turn:
            with cgutils.for_range(builder, lines) as line:
                number = builder.add(builder.mul(turn.index, lines), line.index)
                self._prefetch(builder.urem(builder.mul(number, INT(LINE_BYTES)), INT(_PLANE_BYTES)))
            first_row = builder.mul(builder.udiv(turn.index, INT(self._tiles)), INT(rows))
            tile = builder.urem(turn.index, INT(self._tiles))
            self._add_scaled(self._dot_products(first_row, rows, tile, True, unpacked), first_row, tile)

    def multiply_rest(self, first_row: ir.Value, rows: int) -> None:
        """Multiply a few rows, all across the panel. They wait for memory, so it fetches the next weights meanwhile."""
        with cgutils.for_range(self._builder, INT(self._tiles)) as loop:
            self._add_scaled(self._dot_products(first_row, rows, loop.index, False, None), first_row, loop.index)

    def _dot_products(
        self, first_row: ir.Value, rows: int, tile: ir.Value, whole: bool, unpacked: ir.Value | None
    ) -> list[list[ir.Value]]:
        """A tile's whole-number sums, by row and vector. They stay in registers for the whole group."""
        builder, vectors = self._builder, self._vectors
        zero_point_sums = self._at(self._operands.zero_point_sums, INT, first_row, 1)
        totals = []
        for row in range(rows):
            start = self._integers(None) if self._signed else self._spread(zero_point_sums, INT, row)
            totals.append([cgutils.alloca_once_value(builder, start) for _ in range(vectors)])

        fours = 4 // vectors  # of inputs, that a quad covers
        with cgutils.for_range(builder, INT(self._used_quads)) as loop:
            number = builder.add(builder.mul(tile, INT(self._quads)), loop.index)
            if not whole:
                self._prefetch(builder.mul(number, INT(4 * self._lanes)))
            if unpacked is None:
                quad = self._read_quad(number)
            else:
                quad = [
                    self._load(self._at(unpacked, self._integers, number, 4), self._integers, at) for at in range(4)
                ]
            inputs = self._at(self._at(self._operands.inputs, BYTE, first_row, GROUP), INT, loop.index, fours)
            for row in range(rows):
                spread = [self._spread(inputs, INT, row * GROUP // 4 + four) for four in range(fours)]
                for vector, total in enumerate(totals[row]):
                    pairs = list(zip(quad[vector::vectors], spread, strict=True))
                    builder.store(self._dot(builder, builder.load(total), pairs), total)
        return [[builder.load(total) for total in row] for row in totals]

    def _add_scaled(self, totals: list[list[ir.Value]], first_row: ir.Value, tile: ir.Value) -> None:
        """Add the whole-number sums, as floats, to those of the earlier groups."""
        builder, floats, operands = self._builder, self._floats, self._operands
        scales = self._at(operands.weight_scales, floats, tile, self._vectors)
        weight_scales = [self._load(scales, floats, vector) for vector in range(self._vectors)]
        input_scales = self._at(operands.input_scales, FLOAT, first_row, 1)
        sums = self._at(self._at(operands.sums, FLOAT, first_row, PANEL), floats, tile, self._vectors)
        for row, row_totals in enumerate(totals):
            input_scale = self._spread(input_scales, FLOAT, row)
            for vector, total in enumerate(row_totals):
                scaled = builder.fmul(builder.sitofp(total, floats), weight_scales[vector])
                target = pointer(builder, sums, floats, row * PANEL // self._lanes + vector)
                added = multiply_add(builder, scaled, input_scale, builder.load(target, align=4))
                builder.store(added, target, align=4)

    def _read_quad(self, number: ir.Value) -> list[ir.Value]:
        """Four vectors with a weight in each byte."""
        builder = self._builder
        addresses = self._addresses(builder.mul(number, INT(4 * self._lanes)))
        stored = [self._load(address, self._integers, 0) for address in addresses]
        if self._bits == 8:
            return [builder.xor(each, self._bytes(ZERO_POINT)) for each in stored] if self._signed else stored
        fourth = self._bytes(0)
        for index, each in enumerate(stored):
            moved = builder.lshr(each, self._integers([6 - 2 * index] * self._lanes))
            fourth = builder.or_(fourth, builder.and_(moved, self._bytes(3 << 2 * index)))
        return [*(builder.and_(each, self._bytes(63)) for each in stored), fourth]

    def _prefetch(self, offset: ir.Value) -> None:
        for address in self._addresses(self._builder.add(offset, INT(_PLANE_BYTES))):
            prefetch(self._builder, address)

    def _addresses(self, offset: ir.Value) -> list[ir.Value]:
        """So many bytes into the weights, in each plane."""
        builder, stride = self._builder, self._operands.plane_stride
        first = pointer(builder, self._operands.weights, BYTE, offset)
        return [pointer(builder, first, BYTE, builder.mul(stride, stride.type(n))) for n in range(self._bits // 2)]

    def _at(self, base: ir.Value, kind: ir.Type, index: ir.Value, stride: int) -> ir.Value:
        return pointer(self._builder, base, kind, self._builder.mul(index, INT(stride)))

    def _load(self, base: ir.Value, kind: ir.Type, index: int) -> ir.Value:
        return self._builder.load(pointer(self._builder, base, kind, index), align=4)

    def _spread(self, base: ir.Value, kind: ir.Type, index: int) -> ir.Value:
        return broadcast(self._builder, self._load(base, kind, index), self._lanes)

    def _bytes(self, value: int) -> ir.Value:
        return self._integers([value * EACH_BYTE] * self._lanes)
