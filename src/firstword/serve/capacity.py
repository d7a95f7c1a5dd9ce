"""How many live streams of a model this machine keeps on time."""

from __future__ import annotations

from typing import Any

from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.cores import cpu_quota
from firstword.runtime.kws.spotter import Spotter
from firstword.runtime.timing import step_seconds

_BUSY_SHARE = 0.85  # the rest is for catching up
_MESSAGE_S, _MESSAGES_PER_S = 100e-6, 25  # what the protocols add for each stream
_TRIES = 3
_WITH_SECOND_PASS = 1.6  # what a stream of speech costs, against the live steps that are timed here


def measure_capacity(model: Recognizer | Spotter, options: dict[str, Any]) -> int:
    """Estimate how many live streams of `model` stay on time.

    It times a batch that is doubled until its step takes half a chunk's time, or it fills the engine.
    """
    chunk_s = model.manifest.timing.chunk_ms / 1000
    count = 1
    step_s = min(step_seconds(model, count, _TRIES, **options))
    while step_s < chunk_s / 2 and count < model.engine.max_windows:
        count = min(2 * count, model.engine.max_windows)
        step_s = min(step_seconds(model, count, _TRIES, **options))
    if isinstance(model, Recognizer) and model.manifest.has_second_pass and options.get("second_pass", True):
        step_s *= _WITH_SECOND_PASS
    core_share = step_s / count / chunk_s + _MESSAGE_S * _MESSAGES_PER_S
    allowed = min(cpu_quota() / model.threads, 1)  # steps this few may have run before a container's quota held them
    return max(int(_BUSY_SHARE * allowed / core_share), 1)
