"""Checks exported graphs against PyTorch. An export that differs fails."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from firstword.runtime import bundle
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Floats

STEPS = 200
TOLERANCE: dict[bundle.Precision, float] = {"float32": 1e-3, "int8": 0.25}
"""The largest relative error of any frame's output. int8 is then judged by its error rate."""
CONVERTED_SHARE: dict[bundle.Precision, float] = {"float32": 1.0, "int8": 0.8}
"""The share of a converted model's frames that must keep to it. Parakeet has a few that any rounding tips over."""


def probe_audio(clips: int, samples: int) -> Floats:
    """Audio to check an export with: seeded bursts of coloured noise, at a different level for each clip."""
    rng = np.random.default_rng(0)
    noise = rng.uniform(-1, 1, (clips, samples + 1))
    colour, level = (rng.random((clips, samples // 1600 + 1)).repeat(1600, 1)[:, :samples] for _ in range(2))
    audio = (noise[:, 1:] + (2 * colour - 1) * noise[:, :-1]) * level**4 * 0.4 / 4.0 ** np.arange(clips)[:, None]
    return audio.astype(np.float32)


def require_close(
    name: str, got: NDArray[np.float32], expected: torch.Tensor, tolerance: float, share: float = 1.0
) -> None:
    """Fail the export unless this share of the frames have a relative error against PyTorch within `tolerance`."""
    wanted = expected.numpy()
    error = float(np.quantile(np.linalg.norm(got - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1), share))
    if not error <= tolerance:
        raise FirstwordError(f"export failed: {name} differs from PyTorch by {error:.2g}, over {tolerance:g}")
