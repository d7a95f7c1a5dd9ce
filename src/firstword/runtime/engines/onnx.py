"""Steps streams through a bundle's whole ONNX graph, on any CPU."""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from firstword.runtime.bundle import OFFLINE_ENCODER, Manifest, open_graph
from firstword.runtime.engines.base import Engine, OfflineEncoder
from firstword.runtime.samples import Floats

if TYPE_CHECKING:
    import onnxruntime

_KEPT_CALLS = 256


def _shape(value: onnxruntime.NodeArg, batch: int) -> list[int]:
    return [size if isinstance(size, int) else batch for size in value.shape]


class _Call:
    """The graph bound to fixed arrays, for one batch of streams. It serves for as long as the same ones step.

    Adjacent rows of the pool are read where they lie. Scattered ones are copied, so their call serves only once.
    """

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        manifest: Manifest,
        pools: list[Floats],
        buffers: dict[str, Floats],
        handles: list[int],
    ) -> None:
        self.handles = handles
        self.in_place = handles[-1] - handles[0] == len(handles) - 1
        self.chosen = slice(handles[0], handles[-1] + 1) if self.in_place else handles
        samples = buffers["samples"][: len(handles) * manifest.window_samples]
        self.samples = samples.data.cast("B")
        self.offsets = np.empty(len(handles), np.int64)
        self._inputs: dict[str, np.ndarray] = {"samples": samples.reshape(len(handles), -1)}
        if any(state.ring for state in manifest.states):
            self._inputs["offset"] = self.offsets
        for state, pool in zip(manifest.states, pools, strict=True):
            self._inputs |= {name: layer[self.chosen] for name, layer in zip(state.inputs, pool, strict=True)}
        shapes = {output.name: _shape(output, len(handles)) for output in session.get_outputs()}
        outputs = {name: buffers[name][: math.prod(shape)].reshape(shape) for name, shape in shapes.items()}
        names = [state.name for state in manifest.states]
        self.results = [array for name, array in outputs.items() if name not in names]
        updates = [(state.ring, pool, outputs[state.name]) for state, pool in zip(manifest.states, pools, strict=True)]
        self.rings = [(pool, update) for ring, pool, update in updates if ring]
        self.replaced = [(pool, update) for ring, pool, update in updates if not ring]
        self.binding = session.io_binding()
        for bind, arrays in (self.binding.bind_input, self._inputs), (self.binding.bind_output, outputs):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)


class GraphEngine(Engine):
    """The engine that runs on ONNX Runtime. A stream's handle is the index of its row in a shared pool of state.

    The graph never changes the pool: it reads rows and returns what to write. So attention memory, nearly all of the
    state, need not be copied.
    """

    name = "onnx"
    chains = False

    def __init__(self, session: onnxruntime.InferenceSession, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._session = session
        self._pools = [np.zeros((state.layers, 0, *state.shape), np.float32) for state in manifest.states]
        self._offsets: list[int] = []
        self.max_windows = 64 if manifest.task == "kws" else 128
        values = session.get_inputs()[0], *session.get_outputs()
        self._buffers = {each.name: np.empty(math.prod(_shape(each, self.max_windows)), np.float32) for each in values}
        """For every call's samples and outputs, so that they stay in the cache."""
        self._calls: dict[tuple[int, ...], _Call] = {}
        self._free: list[int] = []
        self._released: deque[int] = deque()

    def acquire(self) -> int:
        """Clear the pool's lowest free row, and return its index."""
        while self._released:
            heapq.heappush(self._free, self._released.popleft())
        if not self._free:
            self._grow()
        handle = heapq.heappop(self._free)
        self._offsets[handle] = 0
        for pool in self._pools:
            pool[:, handle] = 0
        return handle

    def release(self, handle: int) -> None:
        self._released.append(handle)

    def offline_encoder(self, folder: Path) -> OfflineEncoder:
        graph = open_graph(folder / OFFLINE_ENCODER, self._session.get_session_options().intra_op_num_threads)
        return lambda frames, *_: graph.run(None, {"frames": frames[None]})[0][0]

    def _grow(self) -> None:
        size = len(self._offsets)
        grown = max(2 * size, 1)
        for index, pool in enumerate(self._pools):
            self._pools[index] = np.zeros((len(pool), grown, *pool.shape[2:]), np.float32)
            self._pools[index][:, :size] = pool
        self._offsets += [0] * (grown - size)
        self._free = list(range(size, grown))
        self._calls = {}

    def step(self, handles: list[int], windows: Sequence[bytearray]) -> list[Floats]:
        call = self._calls.get(key := tuple(handles))
        if call is None:
            call = _Call(self._session, self._manifest, self._pools, self._buffers, handles)
            if len(self._calls) == _KEPT_CALLS:
                self._calls.clear()
            if call.in_place:
                self._calls[key] = call
        call.samples[:] = b"".join(windows)
        if call.rings:
            call.offsets[:] = [self._offsets[handle] for handle in handles]
        self._session.run_with_iobinding(call.binding)

        for pool, update in call.replaced:
            pool[:, call.chosen] = update
        if call.rings:
            self._write_rings(call)
        return call.results

    def _write_rings(self, call: _Call) -> None:
        frames = self._manifest.timing.chunk_ms // self._manifest.timing.frame_ms
        for index, handle in enumerate(call.handles):
            for pool, update in call.rings:
                slot = self._offsets[handle] % pool.shape[3]  # a ring holds whole chunks, so one never wraps
                pool[:, handle, :, slot : slot + frames] = update[:, index]
            self._offsets[handle] += frames
