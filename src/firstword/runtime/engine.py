"""Steps many streams through the encoder at once, and keeps their state."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from firstword.runtime.bundle import Manifest
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.runtime.windows import Windows

Floats = NDArray[np.float32]

MAX_BATCH = 64
"""Larger batches are no faster, and their working memory leaves the CPU's cache."""


class _Call:
    """The graph bound to fixed arrays, for some rows of the pool. It serves for as long as the same rows step.

    Adjacent rows are read where they lie. Scattered ones are copied, so their call serves only once.
    """

    def __init__(
        self, session: onnxruntime.InferenceSession, manifest: Manifest, pools: list[Floats], rows: list[int]
    ) -> None:
        self.rows = rows
        self.in_place = rows[-1] - rows[0] == len(rows) - 1
        self.chosen = slice(rows[0], rows[-1] + 1) if self.in_place else rows
        self.samples = np.empty((len(rows), manifest.window_samples), np.float32)
        self.offsets = np.empty(len(rows), np.int64)
        self._inputs: dict[str, np.ndarray] = {"samples": self.samples, "offset": self.offsets}
        for state, pool in zip(manifest.states, pools, strict=True):
            self._inputs |= {name: layer[self.chosen] for name, layer in zip(state.inputs, pool, strict=True)}
        self.outputs = {
            output.name: np.empty([size if isinstance(size, int) else len(rows) for size in output.shape], np.float32)
            for output in session.get_outputs()
        }
        self.binding = session.io_binding()
        for bind, arrays in (self.binding.bind_input, self._inputs), (self.binding.bind_output, self.outputs):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)


class Engine:
    """Each stream owns one row of a shared pool.

    The graph never changes the pool: it reads rows and returns what to write. So attention memory, nearly all of
    the state, need not be copied.
    """

    def __init__(self, session: onnxruntime.InferenceSession, manifest: Manifest) -> None:
        self._session, self._manifest = session, manifest
        self._pools = [np.zeros((state.layers, 0, *state.shape), np.float32) for state in manifest.states]
        self._offsets: list[int] = []
        self._call: _Call | None = None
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
        self._offsets += [0] * (grown - rows)
        self._free, self._call = list(range(rows, grown)), None

    def step(self, rows: list[int], windows: Sequence[Samples]) -> tuple[Floats, Floats]:
        """One chunk for each of `rows`, which ascend: log-probabilities (B, frames, C) and encoded frames
        (B, frames, width). The next step may write over both."""
        call = self._call
        if call is None or call.rows != rows:
            call = _Call(self._session, self._manifest, self._pools, rows)
            self._call = call if call.in_place else None
        for index, row in enumerate(rows):
            call.samples[index], call.offsets[index] = windows[index], self._offsets[row]
        self._session.run_with_iobinding(call.binding)

        frames = call.outputs["log_probs"].shape[1]
        for state, pool in zip(self._manifest.states, self._pools, strict=True):
            update = call.outputs[state.name]
            if not state.ring:
                pool[:, call.chosen] = update
                continue
            for index, row in enumerate(rows):
                slot = self._offsets[row] % pool.shape[3]  # a ring holds whole chunks, so one never wraps
                pool[:, row, :, slot : slot + frames] = update[:, index]
        for row in rows:
            self._offsets[row] += frames
        return call.outputs["log_probs"], call.outputs["encoded"]

    def run_clips(self, audio: Floats) -> tuple[Floats, Floats]:
        """`step`'s outputs for the whole of (B, N) 16 kHz audio, stepped as new streams. For checks and plots."""
        rows, sources = [self.acquire() for _ in audio], [Windows(self._manifest) for _ in audio]
        for source, samples in zip(sources, audio, strict=True):
            source.push(samples, SAMPLE_RATE)
            source.flush()
        outputs = [
            [output.copy() for output in self.step(rows, [source.take() for source in sources])]
            for _ in range(0, audio.shape[1], self._manifest.step_samples)
        ]
        self._released.extend(rows)
        log_probs, encoded = (np.concatenate(chunks, 1) for chunks in zip(*outputs, strict=True))
        return log_probs, encoded
