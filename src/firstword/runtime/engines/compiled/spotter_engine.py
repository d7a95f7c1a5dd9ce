"""Steps streams through a compiled keyword student. A step is too short to share between threads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from firstword.runtime import bundle
from firstword.runtime.engines.base import Engine
from firstword.runtime.engines.compiled.causal_cnn import (
    STEP_FRAMES,
    read_plain,
    read_residual,
    run_plain,
    run_residual,
)
from firstword.runtime.engines.compiled.machine import zeros
from firstword.runtime.engines.compiled.spectrum import HOP, WINDOW
from firstword.runtime.kws.classes import class_names
from firstword.runtime.packed import open_packed
from firstword.runtime.samples import Floats


class CompiledSpotterEngine(Engine):
    """The engine that runs a keyword student as one kernel. A stream's handle is the address of its memory."""

    name = "compiled"
    chains = True
    max_windows = 256

    def __init__(self, folder: Path, manifest: bundle.KwsManifest) -> None:
        super().__init__(manifest)
        network = manifest.network
        timing = manifest.timing
        classes = len(class_names(manifest.keywords))
        with open_packed(folder / bundle.PACKED) as packed:
            if manifest.window_samples != WINDOW + (STEP_FRAMES - 1) * HOP:
                raise ValueError("the manifest's margins are not this front end's")
            if network.kind == "plain":
                plain = read_plain(packed, network, classes)
                self._run = partial(run_plain, plain)
                self._shape = plain.ends.like.shape
            else:
                slots = timing.left_context_ms // timing.chunk_ms // network.blocks
                residual = read_residual(packed, network, classes, slots)
                self._run = partial(run_residual, residual)
                self._shape = residual.ends.like.shape
        self._scores = zeros(self.max_windows, classes)
        self._memories: dict[int, Floats] = {}
        self.run_clips(np.zeros((1, 1), np.float32))  # the first call compiles, and no live stream should wait for it

    def acquire(self) -> int:
        memory = zeros(*self._shape)
        self._memories[memory.ctypes.data] = memory
        return memory.ctypes.data

    def release(self, handle: int) -> None:
        del self._memories[handle]

    def step(self, handles: list[int], windows: Sequence[bytearray]) -> list[Floats]:
        size = len(handles)
        assert size <= self.max_windows
        self._run(np.frombuffer(b"".join(windows), np.float32).reshape(size, -1), np.array(handles), self._scores)
        return [self._scores[:size]]
