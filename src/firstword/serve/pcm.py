"""The audio in clients' messages."""

from __future__ import annotations

import io
import wave
from typing import NamedTuple

import numpy as np

from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.samples import check_rate

MAX_CHANNELS = 32
_MAX_HEADER_BYTES = 2**16


class PcmFormat(NamedTuple):
    """The form of the raw audio that a client sends: its rate, the bytes in a sample, and its channels."""

    rate: int
    width: int = 2
    channels: int = 1


class PcmDecoder:
    """Turns a stream of little-endian PCM into mono samples. A message may end in the middle of a sample."""

    def __init__(self, form: PcmFormat) -> None:
        check_rate(form.rate)
        if not (1 <= form.width <= 4 and 1 <= form.channels <= MAX_CHANNELS):
            raise FirstwordError(f"audio must have samples of 1 to 4 bytes, and 1 to {MAX_CHANNELS} channels")
        self.format = form
        self._rest = b""

    def decode(self, data: bytes) -> np.ndarray:
        _, width, channels = self.format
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


def split_header(data: bytes, otherwise: PcmFormat) -> tuple[PcmFormat, bytes] | None:
    """The format and the audio of a stream that starts with `data`, or None if it takes more to tell.

    Some clients send a WAV file as it is, and its header then says best what follows.
    """
    if not (b"RIFF".startswith(data[:4]) and b"WAVE".startswith(data[8:12])):
        return otherwise, data
    if data.find(b"data", 0, len(data) - 4) < 0 and len(data) < _MAX_HEADER_BYTES:
        return None
    file = io.BytesIO(b"RIFF\xff\xff\xff\xff" + data[8:])  # a recorder that is still running does not know the length
    try:
        with wave.open(file) as header:
            return PcmFormat(header.getframerate(), header.getsampwidth(), header.getnchannels()), data[file.tell() :]
    except (wave.Error, EOFError, RuntimeError) as error:
        raise FirstwordError(f"this WAV is not plain PCM ({first_line(error)}); send 16-bit mono samples") from error
