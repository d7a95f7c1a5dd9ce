"""A Conformer's weights as the kernels take them. Each array holds all the blocks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from firstword.runtime.bundle import AsrManifest
from firstword.runtime.compiled.machine import zeros
from firstword.runtime.compiled.product import Matrices, padded
from firstword.runtime.compiled.stored import Stored, widened
from firstword.runtime.compiled.vectors import LENGTH
from firstword.runtime.samples import Floats


class Sizes(NamedTuple):
    """Counts; the last four are of frames. A window is a chunk and its look-ahead."""

    blocks: int
    width: int
    heads: int
    hidden: int
    classes: int
    chunk: int
    window: int
    left: int
    history: int

    @property
    def head_room(self) -> int:
        """A head's size, in whole vectors. The rest is zeros."""
        return -(-self.width // self.heads // LENGTH) * LENGTH


class FeedForward(NamedTuple):
    norm: Floats
    """(blocks, 2, width): weight and bias, as in every norm."""
    expand: Matrices
    output: Matrices


class Attention(NamedTuple):
    norm: Floats
    query_key_value: Matrices
    biases: Floats
    """(blocks, 2, heads, size): for content, and for position."""
    positions: Floats
    """(blocks, heads, distances, head room), from the farthest key after a query to the farthest before it."""
    output: Matrices


class Convolution(NamedTuple):
    norm: Floats
    expand: Matrices
    taps: Floats
    """(blocks, window, history + window, padded width)"""
    bias: Floats
    """(blocks, window, padded width)"""
    layer_norm: bool
    """If false, the taps and their bias already hold whatever norm there is."""
    inner_norm: Floats
    output: Matrices


class Weights(NamedTuple):
    sizes: Sizes
    before: FeedForward
    attention: Attention
    convolution: Convolution
    after: FeedForward
    norm: Floats
    head: Matrices


def _sizes(manifest: AsrManifest) -> Sizes:
    encoder, timing = manifest.network["encoder"], manifest.timing
    chunk, ahead = timing.chunk_ms // timing.frame_ms, int(manifest.lookahead_ms) * manifest.is_converted
    sizes = Sizes(
        blocks=int(encoder["blocks"]),
        width=int(encoder["width"]),
        heads=int(encoder["heads"]),
        hidden=int(encoder["feed_forward"]),
        classes=len(manifest.tokens),
        chunk=chunk,
        window=chunk + ahead // timing.frame_ms,
        left=timing.left_context_ms // timing.frame_ms,
        history={state.name: state.shape[0] for state in manifest.states}["convolution"],
    )
    if min(sizes) < 1 or sizes.width % sizes.heads:
        raise ValueError("the manifest's sizes cannot be a network's")
    return sizes


def read_weights(stored: Stored, manifest: AsrManifest) -> Weights:
    sizes = _sizes(manifest)
    width, window = sizes.width, sizes.window
    blocks = [f"encoder.blocks.{block}." for block in range(sizes.blocks)]

    def stacked(name: str, *shape: int) -> Floats:
        return np.stack([stored.tensor(block + name, *shape) for block in blocks])

    def norm(name: str) -> Floats:
        parts = [stacked(f"{name}.{part}", width) for part in ("weight", "bias")]
        return np.stack(parts, 1, out=zeros(len(blocks), 2, width))

    def linear(name: str, inputs: int, outputs: int) -> Matrices:
        return stored.matrices([block + name for block in blocks], inputs, outputs)

    def feed_forward(name: str) -> FeedForward:
        expand, output = linear(f"{name}.expand", width, sizes.hidden), linear(f"{name}.output", sizes.hidden, width)
        return FeedForward(norm(f"{name}.norm"), expand, output)

    heads, size, distances = sizes.heads, width // sizes.heads, sizes.left + 2 * window - 1
    biases = [stacked(f"attention.{name}", heads, 1, size)[:, :, 0] for name in ("content_bias", "positions.bias")]
    positions = stacked("attention.positions.project.table", distances, width).reshape(-1, distances, heads, size)
    layer_norm = manifest.network["encoder"]["convolution_norm"] == "layer"
    return Weights(
        sizes,
        feed_forward("before"),
        Attention(
            norm("attention_norm"),
            linear("attention.query_key_value", width, 3 * width),
            np.stack(biases, 1),
            widened(positions.swapaxes(1, 2), sizes.head_room),
            linear("attention.output", width, width),
        ),
        Convolution(
            norm("convolution_norm"),
            linear("convolution.expand", width, 2 * width),
            widened(stacked("convolution.depthwise.taps", window, sizes.history + window, width), padded(width)),
            widened(stacked("convolution.depthwise.bias", window, width), padded(width)),
            layer_norm,
            norm("convolution.norm") if layer_norm else zeros(0, 2, width),
            linear("convolution.output", width, width),
        ),
        feed_forward("after"),
        norm("norm"),
        stored.matrices(["head"], width, sizes.classes),
    )
