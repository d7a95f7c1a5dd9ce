"""Step time and live streams per core, from audio in to events out."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from firstword.runtime.recognizer import Recognizer
from firstword.runtime.spotter import Spotter

_WARM_UP_STEPS = 5


@dataclass(frozen=True)
class Speed:
    streams: int
    step_ms_p50: float
    step_ms_p99: float
    streams_per_core: float
    """Seconds of audio done in a second, for each thread, at this batch size."""


def measure_speed(model: Recognizer | Spotter, streams: int, steps: int = 100) -> Speed:
    """Give `streams` streams one chunk of noise each, `steps` times, with greedy search."""
    rng = np.random.default_rng(0)
    live: list[Any] = [model.stream() for _ in range(streams)]
    times = []
    for _ in range(_WARM_UP_STEPS + steps):
        blocks = list(rng.integers(-3000, 3000, (streams, model.manifest.step_samples), np.int16))
        start = time.perf_counter()
        model.accept_many(live, blocks)
        times.append(1000 * (time.perf_counter() - start))
    step_ms = np.array(times[_WARM_UP_STEPS:])
    p50, p99 = np.percentile(step_ms, [50, 99]).round(3).tolist()
    per_core = streams * model.manifest.timing.chunk_ms / float(step_ms.mean()) / model.threads
    return Speed(streams, p50, p99, round(per_core, 1))
