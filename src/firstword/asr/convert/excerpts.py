"""Cuts and joins recordings into excerpts of one length, and makes the harder version that a student hears."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from firstword.asr.convert.degradation import ExcerptAugment, Surroundings, at_level, bang, degrade
from firstword.data.acoustics import one_of, rms
from firstword.data.utterance import Utterance
from firstword.runtime.samples import SAMPLE_RATE, Samples

PRELUDE_SAMPLES = 8 * SAMPLE_RATE
_OVERHANG_S = 1.2  # what a teacher hears past an excerpt's end, so that it takes the cut for no word's end
_SHORTEST_REST_S = 2.0
_LATEST_START = 0.75  # of the excerpt, for a recording after a long pause
_SLACK_S = 0.3  # about what a pause adds
_ONSET_SAMPLES, _ONSET_DB = 160, -25.0


class Piece(NamedTuple):
    """One recording's part in an excerpt. It may reach past either end."""

    start: int
    """In samples from the excerpt's start; a whole number of frames."""
    samples: Samples


class Excerpt(NamedTuple):
    """One training example of a conversion: a fixed length of speech, clean and augmented."""

    clean: Samples
    """What the teacher hears, unless it takes the `pieces` one by one."""
    recorded: NDArray[np.bool_]
    """False over the pauses between recordings."""
    varied: Samples
    """What the student hears: a prelude, which only sets its normalisation, and then the same speech."""
    pieces: list[Piece]


class Excerpts(NamedTuple):
    """A batch of `Excerpt`s. They are all of one length, so there is no padding."""

    clean: Tensor
    recorded: Tensor
    varied: Tensor
    pieces: Sequence[list[Piece]]

    @classmethod
    def of(cls, excerpts: Sequence[Excerpt]) -> Excerpts:
        *arrays, pieces = zip(*excerpts, strict=True)
        clean, recorded, varied = (torch.from_numpy(np.stack(column)) for column in arrays)
        return cls(clean, recorded, varied, pieces)

    @property
    def size(self) -> int:
        return len(self.clean)


def plan_epoch(
    seconds: dict[Utterance, float], excerpt_s: float, repeats: Mapping[str, int], rng: np.random.Generator
) -> list[list[Utterance]]:
    """The spans that fill each excerpt. A recording longer than an excerpt gives several, so any length will do.

    An excerpt is filled from one folder where it can be, as a stream mostly keeps to one language. Recordings below a
    folder that `repeats` names are heard that many times.
    """
    spans = [
        (replace(utterance, start_s=utterance.start_s + at, end_s=utterance.start_s + end), end - at)
        for utterance, length in seconds.items()
        for _ in range(max((repeats[part] for part in utterance.path.parent.parts if part in repeats), default=1))
        for at in np.arange(0, max(length - _SHORTEST_REST_S, 1e-9), excerpt_s).tolist()
        for end in [min(at + excerpt_s + _OVERHANG_S, length)]
    ]
    shuffled = [spans[index] for index in rng.permutation(len(spans))]
    excerpts: list[list[Utterance]] = []
    missing_s = 0.0
    for span, length in sorted(shuffled, key=lambda each: each[0].path.parent.parts):
        if missing_s <= 0:
            excerpts.append([])
            missing_s = excerpt_s
        excerpts[-1].append(span)
        missing_s -= length + _SLACK_S
    return [excerpts[index] for index in rng.permutation(len(excerpts))]


def make_excerpt(
    recordings: Sequence[Samples],
    length: int,
    frame_samples: int,
    augment: ExcerptAugment,
    around: Surroundings,
    other_talker: Callable[[], Sequence[Samples]],
    rng: np.random.Generator,
) -> Excerpt:
    """Join `recordings` in turn, with pauses, into `length` samples, and augment a copy for the student."""
    clean, heard = np.zeros((2, length), np.float32)
    recorded = np.zeros(length, bool)
    pieces = []
    level = rms(recordings[0])
    speechless = rng.random() < augment.speechless_share
    from_onset = not speechless and rng.random() < augment.onset_share
    bang_before = rng.integers(len(recordings)) if rng.random() < augment.bang_share else None
    at = 0
    for index, recording in enumerate([] if speechless else recordings):
        samples = recording * np.float32(np.clip(level / rms(recording), 0.1, 10))
        if from_onset and not index:
            frames, rest = divmod(_onset(samples), frame_samples)
            at, samples = -frames * frame_samples, samples[rest:]
        else:
            if index == bang_before:
                sound = bang(level, around.noises, rng)[: max(length - at, 0)]
                heard[at : at + len(sound)] = sound
                at += len(sound)
            at += _pause(at, length, augment, rng)
            at += -at % frame_samples
        if at >= length:
            break
        pieces.append(Piece(at, samples[: length - at + int(_OVERHANG_S * SAMPLE_RATE)]))
        span = slice(max(at, 0), min(at + len(samples), length))
        clean[span] = samples[span.start - at : span.stop - at]
        heard[span] = clean[span] * at_level(1, rng.uniform(-1, 1) * augment.gain_db)
        recorded[span] = True
        at += len(samples)

    # Only under the speech: by itself, nothing would show that this talker is not the one to write down.
    for talker in other_talker() if rng.random() < augment.talker_share else ():
        heard += np.resize(talker, length) * recorded * at_level(level / rms(talker), -rng.uniform(*augment.talker_db))

    has_prelude = not from_onset and rng.random() < augment.prelude_share
    prelude = np.zeros(PRELUDE_SAMPLES, np.float32)
    if has_prelude and rng.random() < 0.6:
        before = one_of(recordings, rng)
        prelude = np.resize(before, PRELUDE_SAMPLES) * at_level(level / rms(before), rng.uniform(-10, 10))
    hiss = has_prelude or speechless or bang_before is not None
    varied = degrade(np.concatenate([prelude, heard]), level, hiss, augment, around, rng)
    if not has_prelude:
        varied[:PRELUDE_SAMPLES] *= 0
    return Excerpt(clean, recorded, varied, pieces)


def _pause(at: int, length: int, augment: ExcerptAugment, rng: np.random.Generator) -> int:
    """The samples of silence before a recording that could start at `at`."""
    if rng.random() < augment.pause_share:
        # Mostly long: a stream must hear the first word after a silence that fills its left context.
        return int(max(_LATEST_START * length - at, 0) * rng.random() ** 0.5)
    return int(rng.uniform(0, 0.6) * SAMPLE_RATE) if at and rng.random() < 0.5 else 0


def _onset(samples: Samples) -> int:
    """Where the first sound of speech is, by its power. Push-to-talk starts a stream there."""
    powers = np.add.reduceat(samples * samples, np.arange(0, len(samples), _ONSET_SAMPLES))
    return int(np.argmax(powers >= powers.max() * 10 ** (_ONSET_DB / 10))) * _ONSET_SAMPLES
