"""A Conformer's weights as the kernels take them. Each array holds all the blocks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from firstword.runtime.bundle import AsrManifest
from firstword.runtime.engines.compiled.machine import pad_rows, zeros
from firstword.runtime.engines.compiled.product import Matrices, padded, read_matrices
from firstword.runtime.engines.compiled.vectors import in_whole_vectors
from firstword.runtime.packed import HEAD, BlockName, Packed, TensorPart
from firstword.runtime.samples import Floats


class KernelSizes(NamedTuple):
    """A streaming Conformer's dimensions as plain integers, which the compiled kernels can take.

    The last five count frames.
    """

    blocks: int
    width: int
    heads: int
    hidden: int
    classes: int
    """The size of the head's output."""
    chunk: int
    window: int
    output: int
    """How many of a window's, from its start, go through the head."""
    left: int
    history: int

    @property
    def padded_head_size(self) -> int:
        """A head's size, in whole vectors. The rest is zeros."""
        return in_whole_vectors(self.width // self.heads)


class FeedForward(NamedTuple):
    """The weights of one feed-forward module of every block."""

    norm: Floats
    """(blocks, 2, width): weight and bias, as in every norm."""
    expand: Matrices
    output: Matrices


class Attention(NamedTuple):
    """The weights of every block's self-attention, with its relative positions already projected."""

    norm: Floats
    query_key_value: Matrices
    biases: Floats
    """(blocks, 2, heads, size): for content, and for position."""
    positions: Floats
    """(blocks, heads, distances, head room), from the farthest key after a query to the farthest before it."""
    output: Matrices


class Convolution(NamedTuple):
    """The weights of every block's convolution module."""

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
    """All the weights of a Conformer's blocks and head."""

    sizes: KernelSizes
    before: FeedForward
    attention: Attention
    convolution: Convolution
    after: FeedForward
    norm: Floats
    head: Matrices
    is_ctc: bool
    """If false, the head gives a joint network's input, and not log-probabilities."""


def _sizes(manifest: AsrManifest) -> KernelSizes:
    encoder, timing = manifest.network.encoder, manifest.timing
    chunk = timing.chunk_ms // timing.frame_ms
    sizes = KernelSizes(
        blocks=encoder.blocks,
        width=encoder.width,
        heads=encoder.heads,
        hidden=encoder.feed_forward,
        classes=manifest.transducer.width if manifest.transducer else len(manifest.tokens),
        chunk=chunk,
        window=chunk + timing.lookahead_frames,
        output=chunk + timing.lookahead_frames * timing.revises,
        left=timing.left_context_ms // timing.frame_ms,
        history=encoder.history,
    )
    if min(sizes) < 1:
        raise ValueError("the manifest's sizes cannot be a network's")
    return sizes


class BlockReader(NamedTuple):
    """Reads one layer of every block from a packed file."""

    packed: Packed
    sizes: KernelSizes
    prefix: str = ""

    def names(self, name: BlockName) -> list[str]:
        return [self.prefix + name.of(block) for block in range(self.sizes.blocks)]

    def stacked(self, name: BlockName, *shape: int) -> Floats:
        return np.stack([self.packed.tensor(each, *shape) for each in self.names(name)])

    def norm(self, name: BlockName) -> Floats:
        parts, width = (TensorPart.WEIGHT, TensorPart.BIAS), self.sizes.width
        rows = [[self.packed.tensor(f"{each}.{part}", width) for part in parts] for each in self.names(name)]
        return pad_rows(np.array(rows), width)

    def linear(self, name: BlockName, inputs: int, outputs: int) -> Matrices:
        return read_matrices(self.packed, self.names(name), inputs, outputs)

    def attention(self, query_key_value: Matrices, output: Matrices, distances: int) -> Attention:
        sizes = self.sizes
        heads, size = sizes.heads, sizes.width // sizes.heads
        names = BlockName.CONTENT_BIAS, BlockName.POSITION_BIAS
        biases = np.stack([self.stacked(name, heads, 1, size)[:, :, 0] for name in names], 1)
        positions = zeros(sizes.blocks, heads, distances, sizes.padded_head_size)
        for table, name in zip(positions, self.names(BlockName.POSITIONS), strict=True):
            stored = self.packed.tensor(name, distances, sizes.width)
            table[..., :size] = stored.reshape(distances, heads, size).swapaxes(0, 1)
        return Attention(self.norm(BlockName.ATTENTION_NORM), query_key_value, biases, positions, output)


def read_weights(packed: Packed, manifest: AsrManifest) -> Weights:
    sizes = _sizes(manifest)
    width, window = sizes.width, sizes.window
    read = BlockReader(packed, sizes)

    def feed_forward(first: BlockName, expand: BlockName, output: BlockName) -> FeedForward:
        return FeedForward(
            read.norm(first), read.linear(expand, width, sizes.hidden), read.linear(output, sizes.hidden, width)
        )

    layer_norm = manifest.network.encoder.convolution_norm == "layer"
    return Weights(
        sizes,
        feed_forward(BlockName.BEFORE_NORM, BlockName.BEFORE_EXPAND, BlockName.BEFORE_OUTPUT),
        read.attention(
            read.linear(BlockName.QUERY_KEY_VALUE, width, 3 * width),
            read.linear(BlockName.ATTENTION_OUTPUT, width, width),
            sizes.left + 2 * window - 1,
        ),
        Convolution(
            read.norm(BlockName.CONVOLUTION_NORM),
            read.linear(BlockName.CONVOLUTION_EXPAND, width, 2 * width),
            pad_rows(read.stacked(BlockName.TAPS, window, sizes.history + window, width), padded(width)),
            pad_rows(read.stacked(BlockName.TAP_BIAS, window, width), padded(width)),
            layer_norm,
            read.norm(BlockName.INNER_NORM) if layer_norm else zeros(0, 2, width),
            read.linear(BlockName.CONVOLUTION_OUTPUT, width, width),
        ),
        feed_forward(BlockName.AFTER_NORM, BlockName.AFTER_EXPAND, BlockName.AFTER_OUTPUT),
        read.norm(BlockName.NORM),
        read_matrices(packed, [HEAD], width, sizes.classes),
        manifest.transducer is None,
    )
