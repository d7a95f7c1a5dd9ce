"""int8 matrix products. Each frame is scaled by itself and the sums are whole numbers, so no batch changes a bit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.engines.compiled.elementwise import to_int8
from firstword.runtime.engines.compiled.machine import INSTRUCTIONS, inner, kernel, zeros
from firstword.runtime.engines.compiled.team import Team, share_of, take_share
from firstword.runtime.engines.compiled.tiles import EACH_BYTE, PANEL, group_adder
from firstword.runtime.engines.compiled.vectors import LENGTH, broadcast, load, multiply_add, store
from firstword.runtime.packed import GROUP, ZERO_POINT, Packed, TensorPart
from firstword.runtime.samples import Floats

_LANES, _TILE_COLUMNS = INSTRUCTIONS.lanes, INSTRUCTIONS.lanes * INSTRUCTIONS.tile_vectors
_FOURS = GROUP // 4
_PLANE_LANES = _FOURS * PANEL // 4
_TOP_BITS = 0xC0 * EACH_BYTE
_USUAL_RANK = 32
_add_group, _add_usual_rank = group_adder(INSTRUCTIONS), group_adder(INSTRUCTIONS, _USUAL_RANK)


def padded(size: int) -> int:
    """Round a row's length up to whole groups. The padding holds zeros."""
    return -(-size // GROUP) * GROUP


class Matrices(NamedTuple):
    """The quantised weights of one linear layer of every block, in the order in which `multiply` reads them."""

    integers: NDArray[np.uint32]
    """(planes, blocks, panels, groups, lanes), laid out as `tiles` says. A plane holds two bits for each weight."""
    scales: Floats
    """(blocks, panels, groups, PANEL)"""
    bias: Floats
    """(blocks, panels, PANEL)"""


def empty_matrices(blocks: int, inputs: int, outputs: int, weight_bits: int, whole_groups: bool = True) -> Matrices:
    """The outputs are padded to whole groups, or else only to whole panels."""
    panels, groups = -(-(padded(outputs) if whole_groups else outputs) // PANEL), padded(inputs) // GROUP
    return Matrices(
        zeros(weight_bits // 2, blocks, panels, groups, _PLANE_LANES, dtype=np.uint32),
        zeros(blocks, panels, groups, PANEL),
        zeros(blocks, panels, PANEL),
    )


def set_matrix(matrices: Matrices, block: int, integers: NDArray[np.uint8], scales: Floats, bias: Floats) -> None:
    """Lay out one block's layer, from its tensors as a packed file has them."""
    panels = matrices.bias.shape[1]

    def by_panel(tensor: NDArray[Any], filler: int = 0) -> NDArray[Any]:
        if missing := panels * PANEL - len(tensor):
            tensor = np.concatenate([tensor, np.full((missing, *tensor.shape[1:]), filler, tensor.dtype)])
        return tensor.reshape(panels, PANEL, *tensor.shape[1:])

    scratch = np.empty((_PLANE_LANES // _LANES, 4, _LANES), np.uint32)
    if not _arrange(by_panel(integers, ZERO_POINT).view(np.uint32), matrices.integers, block, scratch):
        raise ValueError(f"weights of more than {2 * len(matrices.integers)} bits")
    matrices.scales[block] = by_panel(scales).swapaxes(1, 2)
    matrices.bias[block] = by_panel(bias)


def read_matrices(
    packed: Packed, layers: Sequence[str], inputs: int, outputs: int, whole_groups: bool = True
) -> Matrices:
    matrices = empty_matrices(len(layers), inputs, outputs, packed.weight_bits, whole_groups)
    groups = padded(inputs) // GROUP
    for block, layer in enumerate(layers):
        integers = packed.tensor(f"{layer}.{TensorPart.INTEGERS}", outputs, groups, GROUP, dtype=np.uint8)
        scales = packed.tensor(f"{layer}.{TensorPart.SCALES}", outputs, groups)
        set_matrix(matrices, block, integers, scales, packed.tensor(f"{layer}.{TensorPart.BIAS}", outputs))
    return matrices


@kernel
def _arrange(source: NDArray[np.uint32], planes: NDArray[np.uint32], block: int, quads: NDArray[np.uint32]) -> bool:
    """Lay out one block's stored weights, (panels, PANEL, groups, GROUP / 4), in `planes`.

    False if they have more bits than the planes hold.
    """
    narrow = len(planes) == 3
    stray_bits = 0
    offset = (ZERO_POINT - 32) * EACH_BYTE if narrow else 0
    for panel in range(source.shape[0]):
        for group in range(source.shape[2]):
            for column in range(PANEL):
                first = column // _TILE_COLUMNS * _TILE_COLUMNS * _FOURS + column % _TILE_COLUMNS
                for four in range(_FOURS):
                    lane = source[panel, column, group, four] - offset
                    quads.flat[np.uint64(first + four * _TILE_COLUMNS)] = lane
                    stray_bits |= lane & _TOP_BITS
            for plane in range(len(planes)):
                target = planes[plane, block, panel, group]
                top_mask = _TOP_BITS if narrow else 0
                for quad in range(_PLANE_LANES // _LANES):
                    for at in range(_LANES):
                        target[quad * _LANES + at] = (
                            quads[quad, plane, at] | quads[quad, 3, at] << 6 - 2 * plane & top_mask
                        )
    return not (narrow and stray_bits)


class Quantised(NamedTuple):
    """Frames rounded to int8, with a scale for each group: the input of a product."""

    integers: NDArray[np.int8]
    """(groups, rows, GROUP)"""
    scales: Floats
    """(groups, rows): what 1 stands for."""
    zero_point_sums: NDArray[np.int32]
    """(groups, rows): takes away what the weights' zero point adds to a sum."""
    weight_bits: int
    """Of the matrices that it is for."""


def empty_quantised(rows: int, size: int, weight_bits: int) -> Quantised:
    shape = padded(size) // GROUP, rows
    return Quantised(zeros(*shape, GROUP, dtype=np.int8), zeros(*shape), zeros(*shape, dtype=np.int32), weight_bits)


@inner
def quantise(values: Floats, out: Quantised, row: int, first_group: int, groups: int) -> None:
    """Round the start of `values` into these groups of one row."""
    for index in range(groups):
        group = first_group + index
        scale, total = to_int8(values[index * GROUP :], out.integers[group, row], GROUP)
        out.scales[group, row] = scale
        out.zero_point_sums[group, row] = -total << out.weight_bits - 1


@inner
def multiply_panel(frames: Quantised, matrices: Matrices, block: int, panel: int, sums: Floats) -> None:
    """Set (rows, PANEL) `sums` to one panel of the layer's output."""
    for row in range(len(sums)):
        for column in range(0, PANEL, LENGTH):
            store(sums, row * PANEL + column, load(matrices.bias[block, panel], column))
    for group in range(matrices.scales.shape[2]):
        inputs = frames.integers[group], frames.scales[group], frames.zero_point_sums[group]
        weights = matrices.integers[:, block, panel, group], matrices.scales[block, panel, group]
        _add_group(inputs + weights + (sums,), frames.weight_bits)


@inner
def multiply(
    frames: Quantised, matrices: Matrices, block: int, sums: Floats, out: Floats, share: float, team: Team
) -> None:
    """Set `out` to the layer's output; or, with a `share` over 0, add that share of it. `sums` is for working."""
    while take_share(team, matrices.scales.shape[1]):
        for panel in share_of(team):
            multiply_panel(frames, matrices, block, panel, sums)
            _store_panel(sums, panel, out, share)


@inner
def multiply_corrected(
    frames: Quantised,
    matrices: Matrices,
    low_rank: Quantised,
    up: Matrices,
    rank: int,
    block: int,
    sums: Floats,
    out: Floats,
    share: float,
    team: Team,
) -> None:
    """As `multiply`, plus the product of `low_rank`, which has `rank` columns, and `up`."""
    while take_share(team, matrices.scales.shape[1]):
        for panel in share_of(team):
            multiply_panel(frames, matrices, block, panel, sums)
            for row in range(len(sums)):
                for column in range(0, PANEL, LENGTH):
                    at = row * PANEL + column
                    store(sums, at, multiply_add(broadcast(1.0), load(up.bias[block, panel], column), load(sums, at)))
            for group in range(up.scales.shape[2]):
                inputs = low_rank.integers[group], low_rank.scales[group], low_rank.zero_point_sums[group]
                weights = up.integers[:, block, panel, group], up.scales[block, panel, group]
                operands = inputs + weights + (sums,)
                if rank <= _USUAL_RANK:
                    _add_usual_rank(operands, low_rank.weight_bits)
                else:
                    _add_group(operands, low_rank.weight_bits)
            _store_panel(sums, panel, out, share)


@inner
def _store_panel(sums: Floats, panel: int, out: Floats, share: float) -> None:
    for row in range(len(sums)):
        for column in range(0, PANEL, LENGTH):
            at = row * out.shape[1] + panel * PANEL + column
            new = load(sums, row * PANEL + column)
            store(out, at, multiply_add(broadcast(share), new, load(out, at)) if share else new)
