"""Builds the long, seeded stream that a spotter is judged on, a scene at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.data.acoustics import faded, looped, one_of, rms
from firstword.data.pieces import decoded
from firstword.data.utterance import Utterance
from firstword.kws.data.recordings import Recording
from firstword.runtime.samples import SAMPLE_RATE, Samples

USUAL_SNR_DB = (10.0, 30.0)
_TIMES_A_KEYWORD, _MOST_USES = 500, 5
_WORDS_A_SCENE = 12
_ONSETS_APART_S, _PAUSE_S, _JITTER_S = 1.5, 0.8, 0.4
_LEVEL_DB = (-36.0, -18.0)


class TrueEvent(NamedTuple):
    """The ground truth of a word, or of a piece of ordinary speech, with its start and end in the stream."""

    clip: Utterance
    is_word: bool
    start_s: float
    end_s: float


class Scene(NamedTuple):
    """A stretch of the test stream, with its ground truth: a run of words in noise, or one piece of speech."""

    samples: Samples
    said: list[TrueEvent]
    distinct_s: float
    """Its length, less that of the words which the stream has used before."""


class StreamPlan:
    """A seeded test stream of words and negatives, which is rendered a scene at a time as it is iterated.

    Each keyword comes equally often, with twice as many other words, and every piece of the negatives once.

    A keyword comes 500 times, or as often as the commonest has recordings. A recording comes at most five times, in
    different noise. Words are always in noise; half of the pieces of speech are left as they were recorded.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        keywords: Sequence[str],
        negatives: Mapping[Utterance, float],
        noise: Sequence[NDArray[np.float16]],
        snr_db: tuple[float, float],
        seed: int = 0,
    ) -> None:
        self._noise = noise
        self._snr_db = snr_db
        self._seed = seed
        rng = np.random.default_rng(seed)
        pools = [pool for keyword in keywords if (pool := [each for each in recordings if each.clip.text == keyword])]
        others = [each for each in recordings if each.clip.text not in keywords]
        most = max(map(len, pools), default=0)
        times = max(most, min(_TIMES_A_KEYWORD, _MOST_USES * most))
        words = [word for pool in pools for word in _draw_evenly(pool, min(times, _MOST_USES * len(pool)), rng)]
        words += _draw_evenly(others, min(2 * len(words), _MOST_USES * len(others)) if words else len(others), rng)
        words = _draw_evenly(words, len(words), rng)
        scenes: list[list[Recording] | Utterance] = [*negatives]
        scenes += [words[first : first + _WORDS_A_SCENE] for first in range(0, len(words), _WORDS_A_SCENE)]
        self._scenes = [scenes[index] for index in rng.permutation(len(scenes))]
        self._places: dict[int, range] = {}
        """The samples of each scene that has been played."""

    def __len__(self) -> int:
        return len(self._scenes)

    def __iter__(self) -> Iterator[Scene]:
        position = 0
        used = set[Utterance]()
        sounds = decoded([scene for scene in self._scenes if isinstance(scene, Utterance)], "negative")
        piece, sound = next(sounds, (None, None))
        for index, planned in enumerate(self._scenes):
            if isinstance(planned, list):
                scene = self._render_words(planned, position / SAMPLE_RATE, used, self._rng(index))
            elif planned == piece and sound is not None:
                scene = self._render_speech(planned, sound, position / SAMPLE_RATE, self._rng(index))
                piece, sound = next(sounds, (None, None))
            else:
                continue  # it did not decode
            self._places[index] = range(position, position + len(scene.samples))
            position += len(scene.samples)
            yield scene

    def between(self, start_s: float, end_s: float) -> Samples:
        """A stretch of what has been played, rendered again."""
        start, end = round(start_s * SAMPLE_RATE), round(end_s * SAMPLE_RATE)
        parts = [np.empty(0, np.float32)]
        for index, place in self._places.items():
            if place.start < end and start < place.stop:
                if isinstance(planned := self._scenes[index], list):
                    scene = self._render_words(planned, 0, set(), self._rng(index))
                else:
                    scene = self._render_speech(planned, planned.samples(), 0, self._rng(index))
                parts.append(scene.samples[max(start - place.start, 0) : end - place.start])
        return np.concatenate(parts, dtype=np.float32)

    def _rng(self, scene: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, scene])

    def _render_words(
        self, words: list[Recording], at_s: float, used: set[Utterance], rng: np.random.Generator
    ) -> Scene:
        slots = []
        events = []
        distinct = 0
        lead = SAMPLE_RATE // 2
        for word in words:
            seconds = (word.end - word.start) / SAMPLE_RATE
            length = round((max(seconds + _PAUSE_S, _ONSETS_APART_S) + rng.uniform(0, _JITTER_S)) * SAMPLE_RATE)
            before = lead - word.start
            slots.append(np.pad(faded(word.samples), (before, length - before - len(word.samples))))
            events.append(TrueEvent(word.clip, True, at_s + lead / SAMPLE_RATE, at_s + lead / SAMPLE_RATE + seconds))
            at_s += length / SAMPLE_RATE
            distinct += 0 if word.clip in used else length
            used.add(word.clip)
        samples = self._add_noise(np.concatenate(slots), 1.0, rng) * 10 ** (rng.uniform(*_LEVEL_DB) / 20)
        return Scene(samples.clip(-1, 1), events, distinct / SAMPLE_RATE)

    def _render_speech(self, piece: Utterance, sound: Samples, at_s: float, rng: np.random.Generator) -> Scene:
        samples = self._add_noise(sound, rms(sound), rng).clip(-1, 1) if rng.random() < 0.5 else sound
        seconds = len(samples) / SAMPLE_RATE
        return Scene(samples, [TrueEvent(piece, False, at_s, at_s + seconds)], seconds)

    def _add_noise(self, samples: Samples, level: float, rng: np.random.Generator) -> Samples:
        noise = looped(one_of(self._noise, rng), len(samples), rng)
        return samples + noise * (level * 10 ** (-rng.uniform(*self._snr_db) / 20))


def _draw_evenly(pool: Sequence[Recording], count: int, rng: np.random.Generator) -> list[Recording]:
    """Draw `count` recordings in a random order, with none used again before all have been."""
    return [pool[index] for index in itertools.islice(itertools.cycle(rng.permutation(len(pool))), count)]
