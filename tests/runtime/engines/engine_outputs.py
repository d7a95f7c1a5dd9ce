"""Runs the compiled engine in this process's instruction set, for test_instructions.py. It needs only the base install.

    python engine_outputs.py FOLDER OUT [SET]

FOLDER has bundles, and beside each its audio. With SET, that set's tiles are run on a stand-in for its instruction.
"""

import itertools
import sys
from pathlib import Path

import numba
import numpy as np

import firstword
from firstword.runtime.engines.compiled import instructions
from firstword.runtime.packed import GROUP, ZERO_POINT, open_packed, write_packed

ROWS, OUTPUTS, GROUPS = 15, 130, 2


def like_vpdpbusd(builder, sums, pairs):
    """Unsigned weights times signed inputs, summed in fours."""

    def each_lane(value):
        return sums.type([value] * sums.type.count)

    for (weights, inputs), shift in itertools.product(pairs, (0, 8, 16, 24)):
        weight = builder.and_(builder.lshr(weights, each_lane(shift)), each_lane(255))
        value = builder.ashr(builder.shl(inputs, each_lane(24 - shift)), each_lane(24))
        sums = builder.add(sums, builder.mul(weight, value))
    return sums


def operands(bits):
    """Inputs and weights, whose first rows are the extremes at which 16-bit sums would saturate."""
    rng, most = np.random.default_rng(bits), 2 ** (bits - 1)
    inputs, weights = (
        rng.integers(-127, 128, (ROWS, GROUPS * GROUP)),
        rng.integers(-most, most, (OUTPUTS, GROUPS * GROUP)),
    )
    inputs[:, ::GROUP], inputs[0], inputs[1] = 127, 127, -127  # with a peak of 127, rounding leaves them as they are
    weights[0], weights[1], weights[2] = most - 1, 1 - most, -most
    return inputs, weights


def products(bits, scratch):
    """For each count of rows, as that decides the tiles."""
    from firstword.runtime.engines.compiled import product
    from firstword.runtime.engines.compiled.machine import ZERO, zeros
    from firstword.runtime.engines.compiled.team import new_team
    from firstword.runtime.engines.compiled.tiles import PANEL

    @numba.njit
    def multiply(frames, quantised, matrices, sums, out, team):
        for row in range(len(frames)):
            product.quantise(frames[row], quantised, row, ZERO, len(quantised.scales))
        quantised.scales[:] = 1  # not a float away from it
        product.multiply(quantised, matrices, ZERO, sums, out, 0.0, team)

    inputs, weights = operands(bits)
    tensors = {
        "a.integers": (weights + ZERO_POINT).astype(np.uint8).reshape(OUTPUTS, GROUPS, GROUP),
        "a.scales": np.ones((OUTPUTS, GROUPS), np.float32),
        "a.bias": np.zeros(OUTPUTS, np.float32),
    }
    write_packed(scratch, tensors, bits)
    with open_packed(scratch) as packed:
        matrices = product.read_matrices(packed, ["a"], GROUPS * GROUP, OUTPUTS)
    out, quantised = zeros(ROWS, ROWS, product.padded(OUTPUTS)), product.empty_quantised(ROWS, GROUPS * GROUP, bits)
    for rows in range(1, ROWS + 1):
        frames = inputs[:rows].astype(np.float32)
        multiply(frames, quantised, matrices, zeros(rows, PANEL), out[rows - 1], new_team(1)[0])
    return out[..., :OUTPUTS]


def main(folder, out, imitated=None):
    if imitated:
        real = next(each for each in instructions.ALL if each.name == imitated)
        stand_in = real._replace(name=f"like-{imitated}", dot=like_vpdpbusd, narrow_dot=like_vpdpbusd)
        instructions.choose = lambda: stand_in
    outputs = {f"products-{bits}": products(bits, Path(f"{out}.safetensors")) for bits in (8, 6)}
    for audio in sorted(Path(folder).glob("*.npy")):
        engine = firstword.load(audio.with_suffix(""), precision="int8").engine
        assert engine.name == "compiled"
        outputs[audio.stem] = engine.run_clips(np.load(audio))[0]
    np.savez(out, instructions=sys.modules["firstword.runtime.engines.compiled.machine"].INSTRUCTIONS.name, **outputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
