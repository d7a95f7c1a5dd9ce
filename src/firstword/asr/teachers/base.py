"""What every teacher offers."""

from __future__ import annotations

from typing import Protocol

from torch import Tensor

from firstword.asr.tokens import Tokenizer
from firstword.runtime.samples import Samples


class Teacher(Protocol):
    """A frozen offline CTC recogniser, whose outputs a student learns from."""

    name: str
    """Fit to store in a bundle: it holds no local path."""
    fingerprint: str
    """Changes whenever the outputs could."""
    frame_samples: int
    """Samples at 16 kHz from one output frame to the next."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def log_probs(self, samples: Samples) -> Tensor:
        """One whole clip's CTC log-probabilities, as (T, C) float32 on the CPU.

        Clips are never batched, as padding changes some models' outputs.
        """
        ...
