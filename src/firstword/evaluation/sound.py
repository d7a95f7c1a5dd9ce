"""Audio that a report can hold and play."""

from __future__ import annotations

import base64
import io

import av

from firstword.runtime.samples import SAMPLE_RATE, Samples


def playable(samples: Samples) -> str:
    """A clip as an MP3 in a data URL, which every browser plays."""
    with av.open(file := io.BytesIO(), "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", rate=SAMPLE_RATE, layout="mono", bit_rate=32_000)
        assert isinstance(stream, av.AudioStream)
        if len(samples):
            frame = av.AudioFrame.from_ndarray(samples.clip(-1, 1)[None], format="flt", layout="mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return "data:audio/mpeg;base64," + base64.b64encode(file.getvalue()).decode()
