"""The two front ends that the compiled Conformer can follow."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from firstword.runtime import bundle
from firstword.runtime.engines.compiled.filterbank import KEPT_SHAPE, empty_front_work, read_front, run_front
from firstword.runtime.engines.compiled.weights import KernelSizes
from firstword.runtime.packed import Packed
from firstword.runtime.samples import Floats

_GRAPH_WINDOWS = 4  # with more at a time, the graph's images leave the cache


class FrontEnd(Protocol):
    """Turns samples into encoder frames. Each thread has its own."""

    state_shape: tuple[int, ...]

    def run(self, samples: Floats, states: list[Floats], pointers: NDArray[np.int64], out: Floats) -> None:
        """Write each window's frames to the next rows of `out`, and bring its stream's state up to date."""


class StudentFront:
    """A new student's front end: the filterbank and convolutional subsampling, compiled."""

    state_shape: tuple[int, ...] = KEPT_SHAPE

    def __init__(self, packed: Packed, manifest: bundle.AsrManifest, sizes: KernelSizes, windows: int) -> None:
        channels = manifest.network.encoder.subsampling_channels
        self._front = read_front(packed, channels, sizes.width)
        self._chunk = sizes.chunk
        self._work = empty_front_work(packed, channels, windows * sizes.chunk)
        if manifest.window_samples != 640 * sizes.chunk + 720:
            raise ValueError("the manifest's margins are not this front end's")

    def run(self, samples: Floats, states: list[Floats], pointers: NDArray[np.int64], out: Floats) -> None:
        run_front(self._front, samples, self._chunk, pointers, self._work, out)


class ConvertedFront:
    """A converted model's front end. It is a small share of the step, so it stays an ONNX graph."""

    def __init__(self, folder: Path, manifest: bundle.AsrManifest, sizes: KernelSizes) -> None:
        self._graph = bundle.open_graph(folder / bundle.FRONT, threads=1)
        self._sizes = sizes
        self.state_shape = tuple({state.name: state.shape for state in manifest.states}[bundle.STATISTICS])

    def run(self, samples: Floats, states: list[Floats], pointers: NDArray[np.int64], out: Floats) -> None:
        frames = out.reshape(-1, self._sizes.window, out.shape[1])[..., : self._sizes.width]
        first = 0
        while first < len(states):
            most = min(first + _GRAPH_WINDOWS, len(states))
            # A window needs the statistics that its stream's last one left.
            last = next((at for at in range(first + 1, most) if states[at] is states[at - 1]), most)
            feed = {"samples": samples[first:last], f"{bundle.STATISTICS}.0": np.array(states[first:last])}
            frames[first:last], (statistics,) = self._graph.run(None, feed)
            for state, row in zip(states[first:last], statistics, strict=True):
                state[:] = row
            first = last
