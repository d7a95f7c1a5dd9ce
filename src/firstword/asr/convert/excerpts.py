"""Cuts and joins recordings into excerpts of one length, and makes the harder version that a student hears."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat

from firstword.data import acoustics
from firstword.data.acoustics import one_of, rms
from firstword.data.utterance import Utterance
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.settings import Range, Settings

PRELUDE_SAMPLES = 8 * SAMPLE_RATE
_SHORTEST_REST_S = 2.0
_SLACK_S = 0.3  # about what a pause adds


class ExcerptAugment(Settings):
    """A conversion's augmentation settings. Each `_share` is the probability of one effect."""

    speeds: list[Annotated[float, Field(ge=0.5, le=2)]] = Field([0.9, 1.0, 1.0, 1.1], min_length=1)
    room_share: float = Field(0.08, ge=0, le=1)
    microphone_share: float = Field(0.1, ge=0, le=1)
    telephone_share: float = Field(0.1, ge=0, le=1)
    noise_share: float = Field(0.25, ge=0, le=1)
    snr_db: Range = (5.0, 22.0)
    gain_db: NonNegativeFloat = 4.0
    pause_share: float = Field(0.1, ge=0, le=1)
    speechless_share: float = Field(0.025, ge=0, le=1)
    prelude_share: float = Field(0.4, ge=0, le=1)


class Excerpt(NamedTuple):
    """One training example of a conversion: a fixed length of speech, clean and augmented."""

    clean: Samples
    """What the teacher hears."""
    recorded: NDArray[np.bool_]
    """False over the pauses between recordings."""
    varied: Samples
    """What the student hears: a prelude, which only sets its normalisation, and then the same speech."""


def plan_epoch(seconds: dict[Utterance, float], excerpt_s: float, rng: np.random.Generator) -> list[list[Utterance]]:
    """The spans that fill each excerpt. A recording longer than an excerpt gives several, so any length will do."""
    spans = [
        (replace(utterance, start_s=utterance.start_s + at, end_s=utterance.start_s + end), end - at)
        for utterance, length in seconds.items()
        for at in np.arange(0, max(length - _SHORTEST_REST_S, 1e-9), excerpt_s).tolist()
        for end in [min(at + excerpt_s, length)]
    ]
    excerpts: list[list[Utterance]] = []
    missing_s = 0.0
    for index in rng.permutation(len(spans)):
        if missing_s <= 0:
            excerpts.append([])
            missing_s = excerpt_s
        span, length = spans[index]
        excerpts[-1].append(span)
        missing_s -= length + _SLACK_S
    return excerpts


def make_excerpt(
    pieces: Sequence[Samples],
    length: int,
    augment: ExcerptAugment,
    noises: Sequence[NDArray[np.float16]],
    rng: np.random.Generator,
) -> Excerpt:
    """Join `pieces` in turn, with pauses, into `length` samples, and augment a copy for the student."""
    clean = np.zeros(length, np.float32)
    gains = np.ones(length, np.float32)
    recorded = np.zeros(length, bool)
    level = rms(pieces[0])
    at = 0
    speechless = rng.random() < augment.speechless_share
    for piece in [] if speechless else pieces:
        if rng.random() < augment.pause_share:
            at += int(rng.uniform(0, min(length / 3, 3 * SAMPLE_RATE)))
        elif at and rng.random() < 0.5:
            at += int(rng.uniform(0, 0.6) * SAMPLE_RATE)
        part = piece[: max(length - at, 0)]
        span = slice(at, at + len(part))
        clean[span] = part * np.clip(level / rms(piece), 0.1, 10)
        recorded[span] = True
        gains[span] = 10 ** (rng.uniform(-1, 1) * augment.gain_db / 20)
        at += len(part)

    has_prelude = rng.random() < augment.prelude_share
    prelude = np.zeros(PRELUDE_SAMPLES, np.float32)
    if has_prelude and rng.random() < 0.6:
        before = one_of(pieces, rng)
        prelude = np.resize(before, PRELUDE_SAMPLES) * np.float32(level / rms(before) * 10 ** rng.uniform(-0.5, 0.5))
    varied = _degrade(np.concatenate([prelude, clean * gains]), level, has_prelude or speechless, augment, noises, rng)
    if not has_prelude:
        varied[:PRELUDE_SAMPLES] *= 0
    return Excerpt(clean, recorded, varied)


def _degrade(
    speech: Samples,
    level: float,
    hiss: bool,
    augment: ExcerptAugment,
    noises: Sequence[NDArray[np.float16]],
    rng: np.random.Generator,
) -> Samples:
    length = len(speech)
    padded = length + SAMPLE_RATE  # so that echoes do not wrap around
    if rng.random() < augment.room_share:
        speech = np.pad(speech, (0, SAMPLE_RATE))
        speech = acoustics.apply_response(speech, padded, acoustics.room(padded, rng))[:length]
    if rng.random() < augment.noise_share:
        snr_db = rng.uniform(*augment.snr_db)
        speech = speech + acoustics.looped(one_of(noises, rng), length, rng) * np.float32(level * 10 ** (-snr_db / 20))
    elif hiss and rng.random() < 0.8:
        faint = np.float32(level * 10 ** (-rng.uniform(30, 55) / 20))
        offset = np.float32(10 ** rng.uniform(0, 3) if rng.random() < 0.2 else 0)  # some sound cards add one
        speech = speech + (acoustics.looped(one_of(noises, rng), length, rng) + offset) * faint
    if rng.random() < augment.microphone_share:
        speech = acoustics.apply_response(speech, length, acoustics.microphone(length, 10.0, rng))
    if rng.random() < augment.telephone_share:
        speech = acoustics.by_telephone(speech)
    return speech.astype(np.float32)
