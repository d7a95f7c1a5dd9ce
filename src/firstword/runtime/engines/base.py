"""The interface that every engine gives to a model."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from firstword.runtime.bundle import Manifest
from firstword.runtime.samples import SAMPLE_RATE, Floats
from firstword.runtime.windows import Windows

OfflineEncoder = Callable[[Floats, int, threading.Event], Floats]
"""Takes a clip's (T, width) frames, and a `Work`'s arguments, to the head's output for each frame."""


class Engine(ABC):
    """Steps many streams through a network at once, and keeps their state.

    It knows each stream by a number, its handle.
    """

    name: str
    max_windows: int
    """The most windows that one step may take. More would be no faster."""
    chains: bool
    """Whether one step can take several windows of the same stream."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    @abstractmethod
    def acquire(self) -> int:
        """Make the state of a new stream, and return its handle."""

    @abstractmethod
    def release(self, handle: int) -> None:
        """Free a stream's state. Safe from any thread at any moment, as the garbage collector calls it."""

    @abstractmethod
    def step(self, handles: list[int], windows: Sequence[bytearray]) -> list[Floats]:
        """Run a window for each of `handles`, which are sorted. Return the network's outputs, with the batch first.

        The next step may write over them.
        """

    def offline_encoder(self, folder: Path) -> OfflineEncoder:
        """Open the encoder of a converted model's second pass. Threads may call it at once, and during any step."""
        raise NotImplementedError

    def run_clips(self, audio: Floats) -> list[Floats]:
        """Run the whole of (B, N) 16 kHz audio as new streams, and join `step`'s outputs. For checks and plots."""
        if len(audio) > self.max_windows:
            parts = self.run_clips(audio[:1]), self.run_clips(audio[1:])
            return [np.concatenate(pair) for pair in zip(*parts, strict=True)]
        handles = sorted(self.acquire() for _ in audio)
        sources = [Windows(self._manifest) for _ in audio]
        for source, samples in zip(sources, audio, strict=True):
            source.push(samples, SAMPLE_RATE)
            source.flush()
        outputs = [
            [output.copy() for output in self.step(handles, [source.take() for source in sources])]
            for _ in range(0, audio.shape[1], self._manifest.chunk_samples)
        ]
        for handle in handles:
            self.release(handle)
        return [np.concatenate(chunks, 1) for chunks in zip(*outputs, strict=True)]
