"""This CPU, and the multiply-adds a cycle that the int8 product reaches on it. For Linux on x86.

    [FIRSTWORD_INSTRUCTIONS=avx2] python benchmarks/cpu.py

Without VNNI, a core's two multipliers allow 32 a cycle when every product is widened to 32 bits. It exits with 1 if
the product of a large model's batch reaches under 70% of that.
"""

import argparse
import re
import sys
import time
from pathlib import Path

import numba
import numpy as np

from firstword.runtime.engines.compiled.machine import INSTRUCTIONS, zeros
from firstword.runtime.engines.compiled.product import Matrices, empty_quantised, multiply
from firstword.runtime.engines.compiled.team import new_team
from firstword.runtime.engines.compiled.tiles import PANEL
from firstword.runtime.packed import GROUP

BLOCKS, INPUTS, OUTPUTS, LEAST_PER_CYCLE = 24, 4096, 1024, 0.7 * 32


def describe_cpu() -> str:
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    return f"{facts['model name']}, family {facts['cpu family']}, model {facts['model']}; {INSTRUCTIONS.name}"


@numba.njit
def square_repeatedly(value: int, times: int) -> int:
    """Each multiplication waits three cycles for the last."""
    for _ in range(times):
        value *= value
    return value


@numba.njit
def multiply_all(frames, matrices, sums, out, team) -> None:
    for block in range(BLOCKS):
        multiply(frames, matrices, block, sums, out, 0.0, team)


def shortest_s(function, *arguments) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> bool:
    hertz, rates = 3e8 / shortest_s(square_repeatedly, 3, 10**8), {}
    print(f"{describe_cpu()}, at {hertz / 1e9:.2f} GHz")
    shape = BLOCKS, OUTPUTS // PANEL, INPUTS // GROUP
    for bits in 8, 6:
        planes = zeros(bits // 2, *shape, GROUP * PANEL // 16, dtype=np.uint32)
        planes[:] = np.random.default_rng(0).integers(2**32, size=planes.shape, dtype=np.uint32)
        matrices = Matrices(planes, zeros(*shape, PANEL), zeros(*shape[:2], PANEL))
        for rows in 1, 4, 64:
            buffers = zeros(rows, PANEL), zeros(rows, OUTPUTS), new_team(1)[0]
            seconds = shortest_s(multiply_all, empty_quantised(rows, INPUTS, bits), matrices, *buffers)
            rates[bits, rows] = rows * BLOCKS * INPUTS * OUTPUTS / seconds / hertz
            read = f"{planes.nbytes / seconds / 1e9:.1f} GB/s"
            print(f"{bits} bits, {rows:2} frames: {rates[bits, rows]:4.1f} a cycle, {read}")
    return rates[6, 64] >= LEAST_PER_CYCLE


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    sys.exit(not main())
