"""The Conformer's int8 step as machine code, which Numba compiles for this CPU on first use.

ONNX Runtime spends as long between a step's matrix products as in them. Here the whole encoder is one call, whose
streams may lie anywhere in memory and bring any number of chunks each. Every export is checked against PyTorch.
"""

from __future__ import annotations

import os
from functools import cache
from importlib.util import find_spec


@cache
def vector_lanes() -> int:
    """The sums that one of this CPU's VNNI instructions adds to: 16, 8, or 0 where there is none to compile for."""
    if find_spec("numba") is None:
        return 0
    from llvmlite.binding import get_host_cpu_features

    features = os.environ.get("NUMBA_CPU_FEATURES", get_host_cpu_features().flatten()).split(",")
    return 16 if "+avx512vnni" in features else 8 if "+avxvnni" in features else 0
