"""Cuts one stream's audio into the overlapping windows that the encoder reads."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from firstword.runtime.bundle import Manifest
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE, Resampler, Samples

_SAMPLE_BYTES = 4


class Windows:
    """One stream's buffer of 16 kHz audio, which gives a window for each chunk.

    It keeps float32 samples as bytes, which are several times cheaper to append and cut than short arrays.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._left, self._right = manifest.front_end.left_samples, manifest.front_end.right_samples
        self._chunk = manifest.chunk_samples
        self._flush = manifest.flush_samples
        self._chunk_bytes = self._chunk * _SAMPLE_BYTES
        self._window_bytes = manifest.window_samples * _SAMPLE_BYTES
        self._needs_mirror = manifest.front_end.start == "mirror"
        self._resampler: Resampler | None = None
        self._buffer = bytearray(self._left * _SAMPLE_BYTES)
        self._received = 0
        self.on_audio: Callable[[Samples], None] | None = None
        """Is given the 16 kHz audio as it comes, without the flush's silence."""
        self.ready = 0
        """How many windows can be taken."""

    @property
    def received_s(self) -> float:
        return self._received / self._resampler.sample_rate if self._resampler else 0.0

    def needed_s(self, windows: int) -> float:
        """The seconds of audio that the stream's first `windows` depend on."""
        delay_s = self._resampler.delay_s if self._resampler else 0.0
        return (windows * self._chunk + self._right) / SAMPLE_RATE + delay_s

    def check_rate(self, sample_rate: int) -> None:
        if self._resampler and self._resampler.sample_rate != sample_rate:
            began = self._resampler.sample_rate
            raise FirstwordError(f"this stream began at {began} Hz and now gets {sample_rate} Hz; open a new stream")

    def push(self, samples: Samples, sample_rate: int) -> None:
        if len(samples):
            self._resampler = self._resampler or Resampler(sample_rate)
            self._received += len(samples)
            self._hear(self._resampler.process(samples))

    def flush(self, with_silence: bool = True) -> None:
        """End the audio. The silence completes the last chunk, its look-ahead, and the model's own delay."""
        if self._resampler:
            self._hear(self._resampler.flush())
            if with_silence:
                unfinished = -(len(self._buffer) // _SAMPLE_BYTES - self._left + self._flush) % self._chunk
                self._append(np.zeros(self._flush + unfinished + self._right, np.float32))

    def _hear(self, samples: Samples) -> None:
        if self.on_audio:
            self.on_audio(samples)
        self._append(samples)

    def _append(self, samples: Samples) -> None:
        self._buffer += samples.tobytes()
        spare = len(self._buffer) - self._window_bytes
        self.ready = 0 if spare < 0 else 1 + spare // self._chunk_bytes

    def take(self) -> bytearray:
        """Return the next window's float32 bytes, and move on by one chunk."""
        if self._needs_mirror:
            self._needs_mirror = False
            margin = self._left * _SAMPLE_BYTES
            self._buffer[:margin] = np.frombuffer(self._buffer[margin : 2 * margin], np.float32)[::-1].tobytes()
        window = self._buffer[: self._window_bytes]
        del self._buffer[: self._chunk_bytes]
        self.ready -= 1
        return window
