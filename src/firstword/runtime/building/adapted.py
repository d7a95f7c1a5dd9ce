"""What adapters mean: how the streaming network's weights follow from them and from the offline network's.

Each change is in units of the weights that it changes. Parakeet's differ in size by a thousand times, and so one
learning rate serves them all. The units are part of the adapters' stored format.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
LazyTensors = dict[str, Callable[[], Floats]]
"""Tensors by name. Each is read or worked out when it is called for, so that a large model is never held whole."""

TAPS = "convolution.depthwise"
"""Ends the name of the layer whose one kernel becomes a kernel for each place in a window."""

_PACE = 0.3
_STORED_WHOLE = "norm.", "filterbank."


def low_rank_unit(weight: Floats, rank: int) -> Floats:
    """(1, outputs): a low-rank adapter adds `(up * unit).T @ down` to `weight`."""
    return _row_rms(weight).T / np.float32(rank**0.5)


def change_unit(name: str, base: Floats) -> Floats:
    """A trained change adds `change * unit` to the tensor of this name."""
    if name.endswith(f"{TAPS}.weight"):  # they have lost half of their inputs, and have the furthest to go
        return _row_rms(base)
    if name.endswith(f"{TAPS}.bias"):
        return np.ones((), np.float32)
    return _PACE * (_row_rms(base) if base.ndim > 1 else np.abs(base) / 2 + _row_rms(base[None])[0] / 2)


def _row_rms(weight: Floats) -> Floats:
    rows = weight.reshape(len(weight), -1)
    return np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1]).reshape(-1, *[1] * (weight.ndim - 1))


def for_windows(tensor: Floats, window: int) -> Floats:
    """A centred convolution's (width, kernel) weight or its bias, for each place in a window.

    Taps that reach past the window are dropped.
    """
    if tensor.ndim == 1:
        return np.tile(tensor, (window, 1))
    seen = tensor.shape[1] // 2 + window
    return np.stack([np.pad(tensor, ((0, 0), (place, window)))[:, :seen] for place in range(window)], 2)


class AdaptedWeights:
    """An offline network's weights and a conversion's adapters. `streaming` has the two merged."""

    def __init__(self, offline: LazyTensors, adapters: Mapping[str, Floats], window_frames: int) -> None:
        self._offline, self._adapters, self._window = offline, adapters, window_frames
        self.streaming: LazyTensors = {name: partial(self._merged, name) for name in offline}
        self.streaming |= {name: tensor.view for name, tensor in adapters.items() if name.startswith(_STORED_WHOLE)}
        self.shared_layers = [
            name.removesuffix(".down")
            for name in adapters
            if name.endswith(".down") and name.startswith(("encoder.", "head."))
        ]
        """The large linear layers, whose merged matrices the offline network uses too."""

    def _merged(self, name: str) -> Floats:
        layer, _, part = name.rpartition(".")
        base = self._offline[name]()
        if layer.endswith(TAPS):
            base = for_windows(base, self._window)
        if part == "weight" and f"{layer}.down" in self._adapters:
            return base + self._up(layer, base) @ self._adapters[f"{layer}.down"]
        change = self._adapters.get(f"{layer}.parametrizations.{part}.original")
        return base if change is None else base + change * change_unit(name, base)

    def _up(self, layer: str, base: Floats) -> Floats:
        up = self._adapters[f"{layer}.up"]
        return np.ascontiguousarray((up * low_rank_unit(base, len(up))).T)

    def correction(self, layer: str) -> LazyTensors:
        """Two small linear layers, `down` and `up`, whose output turns a shared layer's back into the offline one."""
        down, weight, bias = self._adapters[f"{layer}.down"], f"{layer}.weight", f"{layer}.bias"
        return {
            "down.weight": down.view,
            "down.bias": lambda: np.zeros(len(down), np.float32),
            "up.weight": lambda: -self._up(layer, self._offline[weight]()),
            "up.bias": lambda: self._offline[bias]() - self.streaming[bias](),
        }
