"""Makes clean speech sound as users' recordings do: rooms, noise, other talkers, microphones and telephones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat

from firstword.data import acoustics
from firstword.data.acoustics import one_of, rms
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.settings import Range, Settings

Share = Annotated[float, Field(ge=0, le=1)]

_BANG_S, _BANG_DB, _BEEP_HZ = (0.1, 0.7), (15.0, 45.0), (300.0, 4000.0)


class ExcerptAugment(Settings):
    """A conversion's augmentation settings. Each `_share` is the probability of one effect."""

    speeds: list[Annotated[float, Field(ge=0.5, le=2)]] = Field([0.9, 1.0, 1.0, 1.1], min_length=1)
    room_share: Share = 0.08
    microphone_share: Share = 0.1
    telephone_share: Share = 0.1
    noise_share: Share = 0.25
    snr_db: Range = (5.0, 22.0)
    talker_share: Share = 0.05
    talker_db: Range = (10.0, 25.0)
    bang_share: Share = 0.08
    onset_share: Share = 0.2
    gain_db: NonNegativeFloat = 4.0
    pause_share: Share = 0.1
    speechless_share: Share = 0.025
    prelude_share: Share = 0.4


class Surroundings(NamedTuple):
    """The recordings that augmentation draws on."""

    noises: Sequence[NDArray[np.float16]]
    rooms: Sequence[Samples] = ()
    """Measured impulse responses. With none, rooms are simulated."""


def at_level(level: float, decibels: float) -> np.float32:
    return np.float32(level * 10 ** (decibels / 20))


def bang(level: float, noises: Sequence[NDArray[np.float16]], rng: np.random.Generator) -> Samples:
    """A short sound far louder than speech at `level`: a beep, or a burst of noise that may die away."""
    seconds = np.arange(int(rng.uniform(*_BANG_S) * SAMPLE_RATE)) / SAMPLE_RATE
    if rng.random() < 0.3:
        sound = np.sin(2 * np.pi * rng.uniform(*_BEEP_HZ) * seconds)
    else:
        sound = acoustics.looped(one_of(noises, rng), len(seconds), rng) * np.exp(-seconds * rng.uniform(0, 15))
    sound = acoustics.faded(sound)
    return sound * at_level(level / rms(sound), rng.uniform(*_BANG_DB))


def degrade(
    speech: Samples, level: float, hiss: bool, augment: ExcerptAugment, around: Surroundings, rng: np.random.Generator
) -> Samples:
    """Speech at `level`, perhaps in a room, with noise, and through a poor microphone or a telephone."""
    length = len(speech)
    if rng.random() < augment.room_share:
        speech = np.pad(speech, (0, 2 * SAMPLE_RATE))  # so that echoes do not wrap around
        room = (
            acoustics.measured_room(one_of(around.rooms, rng), len(speech))
            if around.rooms
            else acoustics.room(len(speech), rng)
        )
        speech = acoustics.apply_response(speech, len(speech), room)[:length]
    if rng.random() < augment.noise_share:
        loudness = at_level(level, -rng.uniform(*augment.snr_db))
        speech = speech + acoustics.looped(one_of(around.noises, rng), length, rng) * loudness
    elif hiss and rng.random() < 0.8:
        faint = at_level(level, -rng.uniform(30, 55))
        offset = np.float32(10 ** rng.uniform(0, 3) if rng.random() < 0.2 else 0)  # some sound cards add one
        speech = speech + (acoustics.looped(one_of(around.noises, rng), length, rng) + offset) * faint
    if rng.random() < augment.microphone_share:
        speech = acoustics.apply_response(speech, length, acoustics.microphone(length, 10.0, rng))
    if rng.random() < augment.telephone_share:
        speech = acoustics.by_telephone(speech)
    return speech.astype(np.float32)
