"""Measures step time and live streams per core, from audio in to events out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.kws.spotter import Spotter
from firstword.runtime.timing import step_seconds

_WARM_UP_STEPS = 5


@dataclass(frozen=True)
class Speed:
    """A model's measured step time and throughput, with so many streams in a batch."""

    streams: int
    step_ms_p50: float
    step_ms_p99: float
    streams_per_core: float
    """Seconds of audio done in a second, for each thread, at this batch size."""


def measure_speed(model: Recognizer | Spotter, streams: int, steps: int = 100) -> Speed:
    """Time `steps` steps, each of which gives `streams` streams one chunk of noise, with greedy search."""
    step_ms = 1000 * np.array(step_seconds(model, streams, _WARM_UP_STEPS + steps)[_WARM_UP_STEPS:])
    p50, p99 = np.percentile(step_ms, [50, 99]).round(3).tolist()
    per_core = streams * model.manifest.timing.chunk_ms / float(step_ms.mean()) / model.threads
    return Speed(streams, p50, p99, round(per_core, 1))
