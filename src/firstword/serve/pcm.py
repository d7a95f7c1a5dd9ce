"""The audio in clients' messages."""

from __future__ import annotations

import io
import wave
from functools import cache
from typing import Literal, NamedTuple

import av
import numpy as np

from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.headers import HEAD_BYTES, container_of
from firstword.runtime.samples import check_rate
from firstword.runtime.sound_track import MAX_CHANNELS

_EXTENSIBLE, _PCM = b"\xfe\xff", b"\1\0"
_MAX_HEADER_BYTES = 2**16


class PcmFormat(NamedTuple):
    """The form of the raw audio that a client sends: its rate, the bytes in a sample, and its channels."""

    rate: int
    width: int = 2
    channels: int = 1
    law: Literal["mulaw", "alaw"] | None = None
    """G.711's, whose samples are single bytes."""


class PcmDecoder:
    """Turns a stream of little-endian PCM into mono samples. A message may end in the middle of a sample."""

    def __init__(self, form: PcmFormat) -> None:
        check_rate(form.rate)
        if not (1 <= form.width <= 4 and 1 <= form.channels <= MAX_CHANNELS):
            raise FirstwordError(f"audio must have samples of 1 to 4 bytes, and 1 to {MAX_CHANNELS} channels")
        self.format = form
        self._rest = self._head = b""

    def decode(self, data: bytes) -> np.ndarray:
        _, width, channels, law = self.format
        if len(self._head) < HEAD_BYTES:
            self._head += data[:HEAD_BYTES]
            if (kind := container_of(self._head)) not in (None, "WAV"):
                raise FirstwordError(f"this audio is {kind}; send raw PCM, or upload it to /v1/audio/transcriptions")
        if law:
            return _g711_values(law)[np.frombuffer(data, np.uint8)]
        data = self._rest + data
        frames = len(data) // (width * channels)
        self._rest = data[frames * width * channels :]
        if (width, channels) == (2, 1):
            return np.frombuffer(data, "<i2", frames)
        wide = np.zeros((frames, channels, 4), np.uint8)
        wide[..., -width:] = np.frombuffer(data, np.uint8, frames * channels * width).reshape(frames, channels, width)
        if width == 1:
            wide[..., 3] ^= 0x80  # single bytes are unsigned
        return (wide.view("<i4").mean((1, 2)) / 2**31).astype(np.float32)


@cache
def _g711_values(law: str) -> np.ndarray:
    """The sample that each byte stands for."""
    codec = av.CodecContext.create(f"pcm_{law}", "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout = 8000, av.AudioLayout("mono")
    return codec.decode(av.Packet(bytes(range(256))))[0].to_ndarray()[0].copy()


def split_header(data: bytes, otherwise: PcmFormat) -> tuple[PcmFormat, bytes] | None:
    """The format and the audio of a stream that starts with `data`, or None if it takes more to tell.

    Some clients send a WAV file as it is, and its header then says best what follows.
    """
    if not (b"RIFF".startswith(data[:4]) and b"WAVE".startswith(data[8:12])):
        return otherwise, data
    if data.find(b"data", 0, len(data) - 4) < 0 and len(data) < _MAX_HEADER_BYTES:
        return None
    tag = data.find(b"fmt ") + 8
    if data[tag : tag + 2] == _EXTENSIBLE and data[tag + 24 : tag + 26] == _PCM:  # `wave` takes it from Python 3.12
        data = data[:tag] + _PCM + data[tag + 2 :]
    file = io.BytesIO(b"RIFF\xff\xff\xff\xff" + data[8:])  # a recorder that is still running does not know the length
    try:
        with wave.open(file) as header:
            return PcmFormat(header.getframerate(), header.getsampwidth(), header.getnchannels()), data[file.tell() :]
    except (wave.Error, EOFError, RuntimeError) as error:
        raise FirstwordError(f"this WAV is not plain PCM ({first_line(error)}); send 16-bit mono samples") from error
