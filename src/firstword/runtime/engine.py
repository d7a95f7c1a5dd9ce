"""Steps many streams through the encoder at once, and keeps their state."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from firstword.runtime.bundle import Manifest
from firstword.runtime.samples import SAMPLE_RATE
from firstword.runtime.windows import Windows

Floats = NDArray[np.float32]


class Engine:
    """Each stream owns one row of a shared pool.

    The graph never changes the pool: it reads rows and returns what to write. So streams in adjacent rows are read
    in place, and attention memory, nearly all of the state, is never copied.
    """

    def __init__(self, session: onnxruntime.InferenceSession, manifest: Manifest) -> None:
        self._session, self._manifest = session, manifest
        self._states = manifest.states
        self._inputs = [state.inputs for state in self._states]
        self._outputs = ["log_probs", "encoded", *(state.name for state in self._states)]
        self._pools = [np.zeros((state.layers, 0, *state.shape), np.float32) for state in self._states]
        self._offsets = np.zeros(0, np.int64)
        self._free: list[int] = []
        self._released: deque[int] = deque()

    @property
    def state_bytes(self) -> int:
        return sum(pool.nbytes for pool in self._pools)

    def acquire(self) -> int:
        """The lowest free row, cleared."""
        while self._released:
            heapq.heappush(self._free, self._released.popleft())
        if not self._free:
            self._grow()
        row = heapq.heappop(self._free)
        self._offsets[row] = 0
        for pool in self._pools:
            pool[:, row] = 0
        return row

    def release(self, row: int) -> None:
        """Safe from any thread at any moment, as the garbage collector calls it."""
        self._released.append(row)

    def _grow(self) -> None:
        rows = len(self._offsets)
        grown = max(2 * rows, 1)
        for index, pool in enumerate(self._pools):
            self._pools[index] = np.zeros((len(pool), grown, *pool.shape[2:]), np.float32)
            self._pools[index][:, :rows] = pool
        self._offsets = np.pad(self._offsets, (0, grown - rows))
        self._free = list(range(rows, grown))

    def step(self, rows: Sequence[int], windows: Floats) -> tuple[Floats, Floats]:
        """One chunk for each of `rows`, in ascending order: (B, window) samples to log-probabilities (B, frames, C)
        and encoded frames (B, frames, width)."""
        index = np.asarray(rows)
        chosen = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else index
        offsets = self._offsets[index]
        feed = {"samples": windows, "offset": offsets}
        for names, pool in zip(self._inputs, self._pools, strict=True):
            for name, layer in zip(names, pool, strict=True):
                feed[name] = layer[chosen]
        log_probs, encoded, *updates = self._session.run(self._outputs, feed)

        frames = offsets[:, None] + np.arange(log_probs.shape[1])
        for state, pool, update in zip(self._states, self._pools, updates, strict=True):
            if state.ring:
                pool[:, index[:, None], :, frames % pool.shape[3]] = update.transpose(1, 3, 0, 2, 4)
            else:
                pool[:, chosen] = update
        self._offsets[chosen] += log_probs.shape[1]
        return log_probs, encoded

    def run_clips(self, audio: Floats) -> tuple[Floats, Floats]:
        """`step`'s outputs for the whole of (B, N) 16 kHz audio, stepped as new streams. For checks and plots."""
        rows, sources = [self.acquire() for _ in audio], [Windows(self._manifest) for _ in audio]
        for source, samples in zip(sources, audio, strict=True):
            source.push(samples, SAMPLE_RATE)
            source.flush()
        steps = -(-audio.shape[1] // self._manifest.step_samples)
        outputs = [self.step(rows, np.array([source.take() for source in sources])) for _ in range(steps)]
        self._released.extend(rows)
        log_probs, encoded = (np.concatenate(chunks, 1) for chunks in zip(*outputs, strict=True))
        return log_probs, encoded
