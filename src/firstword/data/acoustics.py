"""Rooms, microphones, speeds and noises, for augmentation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.samples import SAMPLE_RATE, Samples, resample

T = TypeVar("T")
Response = NDArray[np.complex64]
"""A filter, as the rfft of its impulse response."""

_FADE = np.linspace(0, 1, SAMPLE_RATE // 100, dtype=np.float32)
_NOISE_SAMPLES = 5 * SAMPLE_RATE
_COLOURED_NOISES = 24
_BEFORE_DIRECT, _LONGEST_ECHO = 16, 2 * SAMPLE_RATE
_FAINTEST_NOISE = 1e-5


def one_of(items: Sequence[T], rng: np.random.Generator) -> T:
    return items[int(rng.integers(len(items)))]


def microphone(length: int, colour_db: float, rng: np.random.Generator) -> Response:
    """A random microphone's frequency response.

    Smooth bumps of up to about `colour_db`, a loss of bass, and sometimes a telephone's loss of treble.
    """
    hertz = np.fft.rfftfreq(length, 1 / SAMPLE_RATE) + 1
    bumps = np.interp(np.log1p(hertz / 700), np.linspace(0, 2.52, 9), rng.uniform(-1, 1, 9) * rng.random() * colour_db)
    gain = 10 ** (bumps / 20)
    if colour_db:
        gain /= np.sqrt(1 + (400 * rng.random() ** 3 / hertz) ** 4)
        gain /= np.sqrt(1 + (hertz / rng.uniform(3400, 7000)) ** 60) if rng.random() < 0.15 else 1
    return gain.astype(np.complex64)


def room(length: int, rng: np.random.Generator) -> Response:
    """A random room's frequency response.

    The direct sound, then noise that decays in 0.15 to 0.8 s, from 15 dB weaker than it to 3 dB stronger.
    """
    seconds = np.arange(length) / SAMPLE_RATE
    echoes = rng.standard_normal(length) * 1000 ** (-seconds / rng.uniform(0.15, 0.8))
    echoes *= rng.random(length) < (seconds / 0.05) ** 2  # single reflections come first
    echoes *= 10 ** (rng.uniform(-15, 3) / 20) / np.linalg.norm(echoes)
    echoes[0] = 1
    return np.fft.rfft(echoes / np.linalg.norm(echoes)).astype(np.complex64)


def measured_room(impulse: Samples, length: int) -> Response:
    """The frequency response of a recorded impulse response, from its direct sound on, so that it delays nothing."""
    sizes = np.abs(impulse)
    impulse = impulse[max(int(np.argmax(sizes >= sizes.max() / 2)) - _BEFORE_DIRECT, 0) :][:_LONGEST_ECHO]
    return np.fft.rfft(impulse / np.linalg.norm(impulse), length).astype(np.complex64)


def quick_lengths(length: int, speed: float) -> list[int]:
    """The lengths within a share `speed` of `length` whose FFT is fast: those with no prime factor over 7."""
    near = range(round(length * (1 - speed)), round(length * (1 + speed)) + 1)
    return [n for n in near if n == length or (n % 16 == 0 and pow(210, 20, n) == 0)]


def apply_response(samples: Samples, length: int, response: Response) -> Samples:
    """`samples` stretched or squeezed to `length`, with their pitch, and filtered. The filter's tail wraps around."""
    spectrum = np.fft.rfft(samples, norm="forward")[: len(response)]
    return np.fft.irfft(spectrum * response[: len(spectrum)], length, norm="forward").astype(np.float32, copy=False)


def faded(samples: NDArray[np.floating]) -> Samples:
    """A copy that fades in and out over 10 ms, so that its ends do not click."""
    samples = samples.astype(np.float32)
    ramp = _FADE[: len(samples) // 2]
    samples[: len(ramp)] *= ramp
    samples[len(samples) - len(ramp) :] *= ramp[::-1]
    return samples


def rms(samples: Samples) -> float:
    return float(np.sqrt(np.einsum("i,i", samples, samples) / max(len(samples), 1))) + 1e-9


def noise_bank(recorded: Iterable[Samples], rng: np.random.Generator) -> list[NDArray[np.float16]]:
    """Clips of up to 5 s at an RMS of 1, cut from `recorded`; with none of that, noise from white to brown."""
    clips = (part for sound in recorded for part in np.array_split(sound, len(sound) // _NOISE_SAMPLES or 1))
    bank = [_standardise(clip) for clip in clips if len(clip) and clip.std() > _FAINTEST_NOISE]
    return bank or coloured_noises(rng)


def coloured_noises(rng: np.random.Generator) -> list[NDArray[np.float16]]:
    """Clips of 5 s at an RMS of 1, from white noise to brown."""
    hertz = np.fft.rfftfreq(_NOISE_SAMPLES, 1 / SAMPLE_RATE)
    slopes = ((hertz + 50) ** -slope for slope in np.linspace(0, 1, _COLOURED_NOISES))
    return [
        _standardise(apply_response(rng.standard_normal(_NOISE_SAMPLES, np.float32), _NOISE_SAMPLES, slope))
        for slope in slopes
    ]


def looped(clip: NDArray[np.float16], length: int, rng: np.random.Generator) -> Samples:
    """`length` samples of a noise, from anywhere in it."""
    start = int(rng.integers(len(clip)))
    parts = [clip[start : start + length]]
    whole, rest = divmod(length - len(parts[0]), len(clip))
    return np.concatenate([*parts, *[clip] * whole, clip[:rest]], dtype=np.float32)


def _standardise(clip: Samples) -> NDArray[np.float16]:
    return ((clip - clip.mean()) / clip.std()).astype(np.float16)


def by_telephone(samples: Samples) -> Samples:
    """Resample to 8 kHz and back, as a telephone line would. The length is unchanged."""
    narrow = resample(resample(samples, 2 * SAMPLE_RATE), SAMPLE_RATE // 2)[: len(samples)]
    return np.pad(narrow, (0, len(samples) - len(narrow)))
