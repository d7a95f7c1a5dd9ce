"""How many live streams of a model this machine keeps on time."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from firstword.runtime.recognizer import Recognizer
from firstword.runtime.spotter import Spotter

_BUSY_SHARE = 0.85  # the rest is for catching up
_MESSAGE_S, _MESSAGES_PER_S = 100e-6, 25  # what the protocols add for each stream
_TRIES = 3


def measure_capacity(model: Recognizer | Spotter, options: dict[str, Any]) -> int:
    """From the step time of a batch that is doubled until it fills half a chunk's time, or the engine."""
    chunk_s, count = model.manifest.timing.chunk_ms / 1000, 1
    while (step_s := _step_s(model, options, count)) < chunk_s / 2 and count < model.engine.max_windows:
        count = min(2 * count, model.engine.max_windows)
    core_share = step_s / count / chunk_s + _MESSAGE_S * _MESSAGES_PER_S
    return max(int(_BUSY_SHARE / core_share), 1)


def _step_s(model: Recognizer | Spotter, options: dict[str, Any], count: int) -> float:
    manifest, times = model.manifest, []
    streams: list[Any] = [model.stream(**options) for _ in range(count)]
    noise = np.random.default_rng(0).integers(-300, 300, manifest.step_samples, np.int16)
    model.accept_many(streams, [np.resize(noise, manifest.window_samples - manifest.front_end.left_samples)] * count)
    for _ in range(_TRIES):
        start = time.perf_counter()
        model.accept_many(streams, [noise] * count)
        times.append(time.perf_counter() - start)
    return min(times)
