"""Times a model's steps, from audio in to events out."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.kws.spotter import Spotter

_NOISE_PEAK = 300


def step_seconds(model: Recognizer | Spotter, streams: int, steps: int, **options: Any) -> list[float]:
    """Time `steps` steps, in which every stream gets a chunk of faint noise. `options` are for `model.stream`."""
    manifest = model.manifest
    options = options | {"second_pass": False} if isinstance(model, Recognizer) else options  # it is no part of a step
    rng = np.random.default_rng(0)
    live: list[Any] = [model.stream(**options) for _ in range(streams)]

    def time_step(samples: int) -> float:
        blocks = list(rng.integers(-_NOISE_PEAK, _NOISE_PEAK, (streams, samples), np.int16))
        start = time.perf_counter()
        model.accept_many(live, blocks)
        return time.perf_counter() - start

    time_step(manifest.window_samples - manifest.front_end.left_samples)  # from now on, each chunk makes one step
    return [time_step(manifest.chunk_samples) for _ in range(steps)]
