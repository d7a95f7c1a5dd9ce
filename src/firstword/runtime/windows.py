"""Cuts one stream's audio into the overlapping windows that the encoder reads."""

from __future__ import annotations

import numpy as np

from firstword.runtime.bundle import Manifest
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE, Resampler, Samples


class Windows:
    def __init__(self, manifest: Manifest) -> None:
        self._left, self._right = manifest.front_end.left_samples, manifest.front_end.right_samples
        self._step, self._window, self._flush = manifest.step_samples, manifest.window_samples, manifest.flush_samples
        self._unmirrored = not manifest.front_end.is_nemo
        self._resampler: Resampler | None = None
        self._buffer = np.zeros(self._left, np.float32)
        self._received = 0

    @property
    def ready(self) -> int:
        """How many windows can be taken."""
        spare = len(self._buffer) - self._window
        return 0 if spare < 0 else 1 + spare // self._step

    @property
    def received_s(self) -> float:
        return self._received / self._resampler.sample_rate if self._resampler else 0.0

    def needed_s(self, windows: int) -> float:
        """The audio that the stream's first `windows` depend on."""
        delay_s = self._resampler.delay_s if self._resampler else 0.0
        return (windows * self._step + self._right) / SAMPLE_RATE + delay_s

    def check_rate(self, sample_rate: int) -> None:
        if self._resampler and self._resampler.sample_rate != sample_rate:
            began = self._resampler.sample_rate
            raise FirstwordError(f"this stream began at {began} Hz and now gets {sample_rate} Hz; open a new stream")

    def push(self, samples: Samples, sample_rate: int) -> None:
        if len(samples):
            self._resampler = self._resampler or Resampler(sample_rate)
            self._received += len(samples)
            self._buffer = np.concatenate([self._buffer, self._resampler.process(samples)])

    def flush(self) -> None:
        """Append the silence that completes the last chunk, its look-ahead, and the model's own delay."""
        if self._resampler:
            buffer = np.concatenate([self._buffer, self._resampler.flush()])
            unfinished = -(len(buffer) - self._left + self._flush) % self._step
            self._buffer = np.pad(buffer, (0, self._flush + unfinished + self._right))

    def take(self) -> Samples:
        if self._unmirrored:
            self._unmirrored = False
            self._buffer[: self._left] = self._buffer[self._left : 2 * self._left][::-1]
        window, self._buffer = self._buffer[: self._window], self._buffer[self._step :]
        return window
