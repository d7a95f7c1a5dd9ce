"""Makes training clips for a keyword spotter, like the audio that it will meet in a stream."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from firstword.data import acoustics
from firstword.data.acoustics import faded, one_of, rms
from firstword.kws.data.recordings import Recording
from firstword.kws.data.speech import Speech
from firstword.runtime.kws.classes import FIRST_KEYWORD, SILENCE_CLASS, UNKNOWN_CLASS
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.settings import Range, Settings

_RESPONSES = 512
_RING_OUT = SAMPLE_RATE // 5  # rendered past the clip, so that echoes do not wrap around into its start
_LAST_WORD_END = SAMPLE_RATE // 6  # before the clip's end, which leaves time to decide
_OVERLAP = SAMPLE_RATE // 100


class MixSettings(Settings):
    """A keyword recipe's `mix` section: how often each kind of training clip comes, relative to the others."""

    keyword: PositiveFloat = 0.34
    other_word: NonNegativeFloat = 0.1
    cut_word: NonNegativeFloat = 0.14
    half_spoken: NonNegativeFloat = 0.08
    spliced: NonNegativeFloat = 0.08
    backwards: NonNegativeFloat = 0.03
    speech: NonNegativeFloat = 0.08
    mined: NonNegativeFloat = 0.1
    silence: NonNegativeFloat = 0.05


class ClipAugment(Settings):
    """A keyword recipe's `augment` section: how clips vary in speed, level, room, noise and spectrum."""

    speed: float = Field(0.15, ge=0, le=0.4)
    level_db: Range = (-50.0, -12.0)
    room_share: float = Field(0.4, ge=0, le=1)
    microphone_db: NonNegativeFloat = 10.0
    noise_share: float = Field(0.75, ge=0, le=1)
    snr_db: Range = (3.0, 25.0)
    context_share: float = Field(0.25, ge=0, le=1)
    splice_share: float = Field(0.25, ge=0, le=1)
    warp_bands: NonNegativeFloat = 2.0
    frequency_masks: NonNegativeInt = 2
    frequency_mask_bins: int = Field(7, ge=0, le=64)


class MixedClip(NamedTuple):
    """One mixed clip, with its class and the span of its keyword in samples."""

    samples: Samples
    label: int
    start: int
    end: int
    """The keyword's place, if the label is one."""


class _Sound(NamedTuple):
    """A word at an RMS of 1, and its place in `samples`."""

    samples: Samples
    start: int
    end: int
    text: str = ""


class Mixer:
    """Draws augmented, labelled clips of one length from recorded words, running speech and noise.

    The unknown class is mostly made here. Parts of the keywords' own recordings, in the same voices and through
    the same microphones, keep the model from telling the classes apart by anything but what is said.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        keywords: Sequence[str],
        speech: Speech,
        noise: Sequence[NDArray[np.float16]],
        window_samples: int,
        mix: MixSettings,
        augment: ClipAugment,
    ) -> None:
        self.speech = speech
        self.window_samples = window_samples
        self.augment = augment
        self._keywords = keywords
        self._by_keyword = [[each for each in recordings if each.clip.text == keyword] for keyword in keywords]
        self._others = [each for each in recordings if each.clip.text not in keywords]
        shares = mix.model_dump()
        self._kinds = list(shares)
        self._cumulative_shares = np.cumsum(list(shares.values())) / sum(shares.values())

        rng = np.random.default_rng(0)
        self._length = window_samples + _RING_OUT
        self._lengths = acoustics.quick_lengths(self._length, augment.speed)
        self._responses = [
            acoustics.microphone(self._length, augment.microphone_db, rng)
            * (acoustics.room(self._length, rng) if rng.random() < augment.room_share else 1)
            for _ in range(_RESPONSES)
        ]
        self._noises = [*noise, *acoustics.coloured_noises(rng)]
        self._noises += [self._vary_noise(one_of(self._noises, rng), rng) for _ in range(1000)]

    def draw(self, rng: np.random.Generator, mined: Sequence[int] = ()) -> MixedClip:
        """Mix one clip of a random kind. `mined` holds places in the speech at which the model raised a false alarm."""
        kind = self._kinds[int(np.searchsorted(self._cumulative_shares, rng.random()))]
        if kind == "silence":
            return MixedClip(self._finish(None, rng), SILENCE_CLASS, 0, 0)
        canvas = np.zeros(one_of(self._lengths, rng), np.float32)
        speed = len(canvas) / self._length
        latest = round((self.window_samples - _LAST_WORD_END) * speed)
        label = UNKNOWN_CLASS
        start = 0
        end = 0
        if kind in ("speech", "mined"):
            place = one_of(mined, rng) if kind == "mined" and len(mined) else None
            place = int(rng.integers(len(self.speech.samples))) if place is None else int(place)
            canvas = self.speech.window(place + len(canvas) - int(latest * rng.uniform(0.8, 1)), len(canvas))
            canvas /= max(rms(canvas), 0.01)
        else:
            keyword = int(rng.integers(len(self._by_keyword)))
            label = FIRST_KEYWORD + keyword if kind == "keyword" else UNKNOWN_CLASS
            sound = self._draw_sound(kind, keyword, rng)
            end = int(rng.integers(min(sound.end - sound.start, latest), latest + 1))
            start = end - sound.end + sound.start
            _add(canvas, sound.samples, end - sound.end)
            self._add_context(canvas, start, end, rng)
        heard = acoustics.apply_response(canvas, self._length, one_of(self._responses, rng))
        samples = self._finish(heard[: self.window_samples], rng)
        return MixedClip(samples, label, round(start / speed), round(end / speed))

    def _draw_sound(self, kind: str, keyword: int, rng: np.random.Generator) -> _Sound:
        own = _draw_word(self._by_keyword[keyword], rng)
        if kind == "keyword":
            if rng.random() >= self.augment.splice_share:
                return own
            return _splice(own, _draw_word(self._by_keyword[keyword], rng), rng.uniform(0.25, 0.75))
        if kind == "backwards":
            return _Sound(own.samples[::-1], len(own.samples) - own.end, len(own.samples) - own.start)
        if kind == "half_spoken":
            if rng.random() < 0.5:
                cut = _sample_at_share(own, rng.uniform(0.25, 0.65))
                return _Sound(faded(own.samples[:cut]), own.start, cut)
            cut = _sample_at_share(own, rng.uniform(0.35, 0.75))
            return _Sound(faded(own.samples[cut:]), 0, own.end - cut)
        if kind == "spliced":
            pools = [
                pool for pool in (*self._by_keyword, self._others) if pool and pool is not self._by_keyword[keyword]
            ]
            is_recorded = pools and rng.random() < 0.5
            other = _draw_word(one_of(pools, rng), rng) if is_recorded else self._cut_word(own, rng)
            own_first = rng.random() < 0.5
            head, tail = (own, other) if own_first else (other, own)
            if any(word[0] == head.text[:1] and word[-1] == tail.text[-1:] for word in self._keywords):
                return self._cut_word(own, rng)  # "no" and "go" would make "no", and "lights on" and "off" a keyword
            return _splice(head, tail, rng.uniform(0.25, 0.6) if own_first else rng.uniform(0.4, 0.75))
        return _draw_word(self._others, rng) if kind == "other_word" and self._others else self._cut_word(own, rng)

    def _cut_word(self, like: _Sound, rng: np.random.Generator) -> _Sound:
        word = self.speech.word(round((like.end - like.start) * rng.uniform(0.6, 1.3)), rng)
        return _Sound(faded(word) / max(rms(word), 0.01), 0, len(word))

    def _add_context(self, canvas: Samples, start: int, end: int, rng: np.random.Generator) -> None:
        """Perhaps speech that stops just before the word, and perhaps speech that begins just after it."""
        for before in True, False:
            if rng.random() < self.augment.context_share:
                speech = self.speech.word(round(rng.uniform(0.4, 1.5) * SAMPLE_RATE), rng)
                gap = round(rng.uniform(0.02, 0.4) * SAMPLE_RATE)
                gain = rng.uniform(0.5, 1.4) / max(rms(speech), 0.01)
                _add(canvas, faded(speech) * gain, start - gap - len(speech) if before else end + gap)

    def _finish(self, speech: Samples | None, rng: np.random.Generator) -> Samples:
        """Add a background, set a random level, and saturate as a sound card would."""
        augment = self.augment
        length = self.window_samples
        mixed = np.zeros(length, np.float32) if speech is None else speech
        snr_db = rng.uniform(*augment.snr_db)
        if rng.random() < augment.noise_share:
            if speech is not None and rng.random() < 0.1:  # someone else is talking
                noise = self.speech.window(int(rng.integers(len(self.speech.samples))), length)
                noise = noise / max(rms(noise), 0.01)
                snr_db += 8
            else:
                noise = acoustics.looped(one_of(self._noises, rng), length, rng)
            mixed += noise * 10 ** ((rng.uniform(-25, 3) if speech is None else -snr_db) / 20)
        if rng.random() < 0.6:
            mixed += acoustics.looped(one_of(self._noises, rng), length, rng) * 10 ** (-rng.uniform(28, 50) / 20)
        return (mixed * 10 ** (rng.uniform(*augment.level_db) / 20)).clip(-1, 1)

    def _vary_noise(self, noise: NDArray[np.float16], rng: np.random.Generator) -> NDArray[np.float16]:
        """Play a noise at another speed, through another microphone and room.

        A few minutes of noise are otherwise soon learned by heart.
        """
        source = acoustics.looped(noise, int(rng.choice([3, 4, 5, 6, 7, 8])) * self._length // 5, rng)
        varied = acoustics.apply_response(source, self._length, one_of(self._responses, rng))
        return (varied / max(rms(varied), 0.5)).astype(np.float16)


def _draw_word(recordings: Sequence[Recording], rng: np.random.Generator) -> _Sound:
    """Draw one recording, with more or less of the sound around its word."""
    recording = one_of(recordings, rng)
    first = int(recording.start * rng.random() * 0.9)
    last = len(recording.samples) - int((len(recording.samples) - recording.end) * rng.random() * 0.9)
    return _Sound(
        faded(recording.samples[first:last]), recording.start - first, recording.end - first, recording.clip.text or ""
    )


def _sample_at_share(sound: _Sound, share: float) -> int:
    """The sample by which `share` of the word has sounded."""
    sounded = np.abs(sound.samples[sound.start : sound.end : 8]).cumsum()
    return sound.start + 8 * int(np.searchsorted(sounded, share * sounded[-1]))


def _splice(first: _Sound, second: _Sound, share: float) -> _Sound:
    """The first `share` of one word, and the rest of another."""
    head = faded(first.samples[: _sample_at_share(first, share) + _OVERLAP])
    cut = _sample_at_share(second, share)
    joint = max(len(head) - _OVERLAP, 0)
    samples = np.concatenate([np.zeros(joint, np.float32), faded(second.samples[cut:])])
    _add(samples, head, 0)
    return _Sound(samples, first.start, joint + second.end - cut)


def _add(canvas: Samples, sound: Samples, at: int) -> None:
    """Add what fits of `sound`, which begins at `at`."""
    first, last = max(at, 0), min(at + len(sound), len(canvas))
    if first < last:
        canvas[first:last] += sound[first - at : last - at]
