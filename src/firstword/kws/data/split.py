"""A keyword spotter's audio for one purpose: training, validation or a test."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from firstword.data.acoustics import noise_bank
from firstword.data.pieces import at_most, decoded
from firstword.data.utterance import Utterance
from firstword.kws.data.recordings import Recording

_NOISE_HOURS = 3.0


@dataclass(frozen=True)
class Split:
    """The words, negatives and noise of one split: training, validation or test."""

    clips: list[Utterance]
    """The clips that accuracy is taken on."""
    recordings: list[Recording]
    negatives: dict[Utterance, float]
    """Pieces of speech without keywords, each with its seconds."""
    noise: dict[Utterance, float]

    @cached_property
    def noises(self) -> list[NDArray[np.float16]]:
        """The noise as short clips at an RMS of 1; coloured noise if the split has none."""
        sounds = (sound for _, sound in decoded(at_most(self.noise, _NOISE_HOURS), "noise"))
        return noise_bank(sounds, np.random.default_rng(len(self.clips)))
