"""Augmentation of the student's input.

Only speed changes what the teacher hears. The rest leaves every sound at its time, or moves it by whole frames,
so one cached teacher output serves for all of it.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from firstword.asr.models.frontend import FRAME_MS, FRAME_SAMPLES, MELS
from firstword.data.acoustics import by_telephone
from firstword.runtime.samples import Samples
from firstword.settings import Settings

_HISS_DBFS = (-90.0, -35.0)
_QUIETEST_DB = -40.0


class StudentAugment(Settings):
    """A new student's augmentation settings.

    The defaults are U2++'s, and more, as a live stream is no trimmed utterance from a studio.
    """

    speeds: list[Annotated[float, Field(ge=0.5, le=2)]] = Field([0.9, 1.0, 1.1], min_length=1)
    time_masks: NonNegativeInt = 2
    time_mask_ms: NonNegativeInt = 500
    frequency_masks: NonNegativeInt = 2
    frequency_mask_bins: int = Field(10, ge=0, le=MELS)
    substitutions: NonNegativeInt = 3
    substitution_ms: NonNegativeInt = 300
    silence_ms: NonNegativeInt = 400
    join_share: float = Field(0.5, ge=0, le=1)
    join_gap_ms: NonNegativeInt = 1200
    gain_db: NonNegativeFloat = 6.0
    hiss_share: float = Field(0.3, ge=0, le=1)
    quiet_share: float = Field(0.15, ge=0, le=1)
    telephone_share: float = Field(0.1, ge=0, le=1)
    trim_tail_ms: NonNegativeInt = 0


class FeatureEdit(NamedTuple):
    """SpecSub and SpecAugment for one clip, to apply to normalised features."""

    source: NDArray[np.int64]
    """(filterbank frames,): the one that stands in for each."""
    kept_frames: NDArray[np.bool_]
    kept_bins: NDArray[np.bool_]

    @classmethod
    def none(cls, frames: int) -> FeatureEdit:
        """The edit that changes nothing, for `frames` filterbank frames."""
        return cls(np.arange(frames), np.ones(frames, bool), np.ones(MELS, bool))

    def place(self, part: FeatureEdit, start: int) -> None:
        """Take over the edit of a clip that begins at filterbank frame `start`. Its frequency masks cover the whole."""
        span = slice(start, start + len(part.source))
        self.source[span] = part.source + start
        self.kept_frames[span] = part.kept_frames
        self.kept_bins[:] = part.kept_bins


class Pacing(NamedTuple):
    """The changes to a clip's length. A batch shares them, so that little of it is padding."""

    speed: float
    lead_frames: int
    tail_frames: int
    join_gap_frames: int | None
    """None unless the clips are joined in pairs."""

    @classmethod
    def draw(cls, augment: StudentAugment, rng: np.random.Generator) -> Pacing:
        silences = rng.integers(augment.silence_ms // FRAME_MS + 1, size=2)
        lead, tail = np.where(rng.random(2) < 0.5, silences, 0)
        gap = int(rng.random() ** 2 * augment.join_gap_ms) // FRAME_MS if rng.random() < augment.join_share else None
        return cls(augment.speeds[rng.integers(len(augment.speeds))], int(lead), int(tail), gap)


def vary_samples(samples: Samples, pacing: Pacing, augment: StudentAugment, rng: np.random.Generator) -> Samples:
    """The clip at another level, with silence around it and perhaps hiss."""
    gain = np.float32(10 ** (rng.uniform(-1, 1) * augment.gain_db / 20))
    if rng.random() < augment.quiet_share:
        gain *= np.float32(10 ** (rng.random() * _QUIETEST_DB / 20))
    if rng.random() < augment.telephone_share:
        samples = by_telephone(samples)
    tail = pacing.tail_frames * FRAME_SAMPLES
    if augment.trim_tail_ms:  # TrimTail (arXiv 2211.00522). Silence after the cut would give the lost time back.
        cut = int(rng.integers(1, augment.trim_tail_ms * FRAME_SAMPLES // FRAME_MS + 1))
        tail = 0
        samples = samples[:-cut] if 2 * cut < len(samples) else samples
    varied = np.pad(samples * gain, (pacing.lead_frames * FRAME_SAMPLES, tail))
    if rng.random() < augment.hiss_share:
        level = 10 ** (rng.uniform(*_HISS_DBFS) / 20) * min(float(np.abs(varied).max(initial=0)) * 2, 1)
        varied += (rng.random(len(varied), np.float32) - 0.5) * np.float32(level * 12**0.5)
    return varied


def edit_features(frames: int, augment: StudentAugment, rng: np.random.Generator) -> FeatureEdit:
    """Draw SpecSub's substitutions and SpecAugment's masks for `frames` filterbank frames."""

    def span(size: int, longest: int) -> slice:
        start = int(rng.integers(size))
        return slice(start, min(start + int(rng.integers(longest + 1)), size))

    edit = FeatureEdit.none(frames)
    for _ in range(augment.substitutions):
        target = span(frames, augment.substitution_ms // 10)
        edit.source[target] = np.arange(target.start, target.stop) - rng.integers(target.start + 1)
    for _ in range(augment.time_masks):
        edit.kept_frames[span(frames, augment.time_mask_ms // 10)] = False
    for _ in range(augment.frequency_masks):
        edit.kept_bins[span(MELS, augment.frequency_mask_bins)] = False
    return edit
