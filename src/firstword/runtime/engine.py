"""Steps many streams through a graph at once, and keeps their state."""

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
        self._inputs: dict[str, np.ndarray] = {"samples": self.samples}
        if any(state.ring for state in manifest.states):
            self._inputs["offset"] = self.offsets
        for state, pool in zip(manifest.states, pools, strict=True):
            self._inputs |= {name: layer[self.chosen] for name, layer in zip(state.inputs, pool, strict=True)}
        outputs = {
            output.name: np.empty([size if isinstance(size, int) else len(rows) for size in output.shape], np.float32)
            for output in session.get_outputs()
        }
        names = [state.name for state in manifest.states]
        self.results = [array for name, array in outputs.items() if name not in names]
        updates = [(state.ring, pool, outputs[state.name]) for state, pool in zip(manifest.states, pools, strict=True)]
        self.rings = [(pool, update) for ring, pool, update in updates if ring]
        self.replaced = [(pool, update) for ring, pool, update in updates if not ring]
        self.binding = session.io_binding()
        for bind, arrays in (self.binding.bind_input, self._inputs), (self.binding.bind_output, outputs):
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

    def step(self, rows: list[int], windows: Sequence[Samples]) -> list[Floats]:
        """One chunk for each of `rows`, which ascend: the graph's outputs other than state, with the batch first.

        The next step may write over them.
        """
        call = self._call
        if call is None or call.rows != rows:
            call = _Call(self._session, self._manifest, self._pools, rows)
            self._call = call if call.in_place else None
        for index, window in enumerate(windows):
            call.samples[index] = window
        if call.rings:
            call.offsets[:] = [self._offsets[row] for row in rows]
        self._session.run_with_iobinding(call.binding)

        for pool, update in call.replaced:
            pool[:, call.chosen] = update
        if call.rings:
            self._write_rings(call)
        return call.results

    def _write_rings(self, call: _Call) -> None:
        frames = self._manifest.timing.chunk_ms // self._manifest.timing.frame_ms
        for index, row in enumerate(call.rows):
            for pool, update in call.rings:
                slot = self._offsets[row] % pool.shape[3]  # a ring holds whole chunks, so one never wraps
                pool[:, row, :, slot : slot + frames] = update[:, index]
            self._offsets[row] += frames

    def run_clips(self, audio: Floats) -> list[Floats]:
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
        return [np.concatenate(chunks, 1) for chunks in zip(*outputs, strict=True)]
