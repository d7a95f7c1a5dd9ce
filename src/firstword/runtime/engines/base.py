"""What steps many streams through a network at once, and keeps their state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from firstword.runtime.bundle import Manifest
from firstword.runtime.samples import SAMPLE_RATE, Floats
from firstword.runtime.windows import Windows


class Engine(ABC):
    """It knows a stream by a number, its row."""

    name: str
    max_windows: int
    """The most that one step may take. More would be no faster."""
    chains: bool
    """Whether one step can take several windows of the same stream."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    @abstractmethod
    def acquire(self) -> int:
        """A row for a new stream."""

    @abstractmethod
    def release(self, row: int) -> None:
        """Safe from any thread at any moment, as the garbage collector calls it."""

    @abstractmethod
    def step(self, rows: list[int], windows: Sequence[bytearray]) -> list[Floats]:
        """A chunk for each of `rows`, which are sorted: the network's outputs, with the batch first.

        The next step may write over them.
        """

    def run_clips(self, audio: Floats) -> list[Floats]:
        """`step`'s outputs for the whole of (B, N) 16 kHz audio, stepped as new streams. For checks and plots."""
        if len(audio) > self.max_windows:
            parts = self.run_clips(audio[:1]), self.run_clips(audio[1:])
            return [np.concatenate(pair) for pair in zip(*parts, strict=True)]
        rows, sources = sorted(self.acquire() for _ in audio), [Windows(self._manifest) for _ in audio]
        for source, samples in zip(sources, audio, strict=True):
            source.push(samples, SAMPLE_RATE)
            source.flush()
        outputs = [
            [output.copy() for output in self.step(rows, [source.take() for source in sources])]
            for _ in range(0, audio.shape[1], self._manifest.step_samples)
        ]
        for row in rows:
            self.release(row)
        return [np.concatenate(chunks, 1) for chunks in zip(*outputs, strict=True)]
