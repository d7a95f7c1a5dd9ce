"""A model's step as machine code, which Numba compiles for this CPU on first use.

ONNX Runtime spends as long between a step's matrix products as in them. Here the whole network is one call, whose
streams may lie anywhere in memory and bring any number of chunks each. Every export is checked against PyTorch.
"""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from firstword.runtime.bundle import PACKED


def can_compile(folder: Path) -> bool:
    """Whether the compiled engine can run a bundle: it needs packed weights, and Numba installed."""
    return (folder / PACKED).is_file() and find_spec("numba") is not None
