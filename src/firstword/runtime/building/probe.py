"""Speech to check an export or a build with: the demo's test sentences."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.audio import load_audio
from firstword.runtime.samples import SAMPLE_RATE, Floats

_SENTENCES = Path(__file__).parents[2] / "demo/corpus/test.opus"
_PROBE_SAMPLES = 8 * SAMPLE_RATE


def probe_speech(clips: int, samples: int) -> Floats:
    """(clips, samples), each clip quieter than the last. On noise, rounding sends a large pretrained model anywhere."""
    speech = np.resize(load_audio(_SENTENCES, 0.0, clips * samples / SAMPLE_RATE), (clips, samples))
    return speech / 4 ** np.arange(clips, dtype=np.float32)[:, None]


def probe_texts(folder: Path) -> dict[str, str]:
    """What each of a bundle's passes makes of the probe. That runs every one of its parts."""
    model, (speech,) = Recognizer(folder), probe_speech(1, _PROBE_SAMPLES)
    return {
        name: " ".join(final.text for final in model.transcribe(speech, second_pass=name == "final"))
        for name in ("live", "final")
    }
