"""The offline model's Conformer, compiled: one utterance with full context, on the streaming model's own matrices.

Those have the adapters merged in, so each product is followed by a low-rank one that takes the adapter out again.
"""

from __future__ import annotations

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from firstword.runtime.bundle import ConvertedManifest
from firstword.runtime.engines.compiled.conformer import (
    StreamPointers,
    Work,
    attend,
    empty_work,
    normalise_in_place,
    quantise_normalised,
    quantise_rows,
    to_log_probs,
)
from firstword.runtime.engines.compiled.elementwise import gated
from firstword.runtime.engines.compiled.machine import ZERO, inner, kernel, pad_rows, zeros
from firstword.runtime.engines.compiled.product import (
    Matrices,
    Quantised,
    empty_quantised,
    multiply,
    multiply_corrected,
    padded,
    quantise,
    read_matrices,
)
from firstword.runtime.engines.compiled.team import new_team, share_of, take_share
from firstword.runtime.engines.compiled.vectors import LENGTH, load, multiply_add, store
from firstword.runtime.engines.compiled.weights import Attention, BlockReader, KernelSizes, Weights
from firstword.runtime.packed import GROUP, HEAD, OFFLINE, BlockName, Correction, Packed
from firstword.runtime.samples import Floats


class Layer(NamedTuple):
    """One linear layer of every block: the shared matrices, plus `up` times `down`."""

    shared: Matrices
    down: Matrices
    up: Matrices


class FeedForward(NamedTuple):
    """The weights of one feed-forward module of every block."""

    norm: Floats
    expand: Layer
    output: Layer


class OfflineWeights(NamedTuple):
    """All the weights of the offline model's blocks and head."""

    before: FeedForward
    attention: Attention
    query_key_value: Layer
    attention_output: Layer
    convolution_norm: Floats
    convolution_expand: Layer
    taps: Floats
    """(blocks, kernel and then the bias, padded width)"""
    convolution_output: Layer
    after: FeedForward
    norm: Floats
    head: Layer
    is_ctc: bool


class OfflineWork(NamedTuple):
    """What the offline pass needs beyond a streaming step's working memory. The threads of a team share it."""

    hidden: Floats
    low_rank: Floats
    rounded: Quantised
    rank: int


def read_offline(packed: Packed, live: Weights, manifest: ConvertedManifest) -> OfflineWeights:
    sizes, rank, kernel_size = live.sizes, manifest.adapter_rank or 0, manifest.network.encoder.kernel
    read, width = BlockReader(packed, sizes, OFFLINE), sizes.width

    def layer(shared: Matrices, names: list[str], inputs: int, outputs: int) -> Layer:
        down = read_matrices(packed, [f"{name}.{Correction.DOWN}" for name in names], inputs, rank, whole_groups=False)
        return Layer(shared, down, read_matrices(packed, [f"{name}.{Correction.UP}" for name in names], rank, outputs))

    def feed_forward(
        norm: BlockName, expand: BlockName, output: BlockName, shared: tuple[Matrices, ...]
    ) -> FeedForward:
        return FeedForward(
            read.norm(norm),
            layer(shared[0], read.names(expand), width, sizes.hidden),
            layer(shared[1], read.names(output), sizes.hidden, width),
        )

    attention = live.attention
    taps = read.stacked(BlockName.KERNEL, width, kernel_size).swapaxes(1, 2)
    return OfflineWeights(
        feed_forward(BlockName.BEFORE_NORM, BlockName.BEFORE_EXPAND, BlockName.BEFORE_OUTPUT, live.before[1:]),
        read.attention(attention.query_key_value, attention.output, 2 * manifest.offline_frames - 1),
        layer(attention.query_key_value, read.names(BlockName.QUERY_KEY_VALUE), width, 3 * width),
        layer(attention.output, read.names(BlockName.ATTENTION_OUTPUT), width, width),
        read.norm(BlockName.CONVOLUTION_NORM),
        layer(live.convolution.expand, read.names(BlockName.CONVOLUTION_EXPAND), width, 2 * width),
        pad_rows(np.concatenate([taps, read.stacked(BlockName.TAP_BIAS, width)[:, None]], 1), padded(width)),
        layer(live.convolution.output, read.names(BlockName.CONVOLUTION_OUTPUT), width, width),
        feed_forward(BlockName.AFTER_NORM, BlockName.AFTER_EXPAND, BlockName.AFTER_OUTPUT, live.after[1:]),
        read.norm(BlockName.NORM),
        layer(live.head, [f"{OFFLINE}{HEAD}"], width, sizes.classes),
        live.is_ctc,
    )


class CompiledOffline:
    """Runs the offline encoder. Each call has working memory of its own, so any number of threads may call at once."""

    def __init__(self, packed: Packed, live: Weights, manifest: ConvertedManifest) -> None:
        self._weights = read_offline(packed, live, manifest)
        self._sizes, self._bits = live.sizes, packed.weight_bits
        self._rank, self._most_frames = manifest.adapter_rank or 0, manifest.offline_frames

    def __call__(self, frames: Floats, threads: int, unwanted: threading.Event) -> Floats:
        rows = len(frames)
        assert 0 < rows <= self._most_frames
        sizes = self._sizes._replace(chunk=rows, window=rows, output=rows, left=0)
        works = [empty_work(sizes, 1, self._bits) for _ in range(min(threads, os.cpu_count() or 1))]
        shared, cache = works[0].shared, works[0].like
        shared.frames[:, : sizes.width] = frames
        own = OfflineWork(
            zeros(rows, padded(sizes.hidden) + 16),
            zeros(rows, padded(self._rank)),
            empty_quantised(rows, self._rank, self._bits),
            self._rank,
        )
        pointers = np.array([[0, *(array.ctypes.data for array in cache), 0]], np.int64)
        out = zeros(rows, padded(sizes.classes))

        def run(work: Work) -> None:
            for block in range(sizes.blocks):
                if not unwanted.is_set():
                    _run_block(self._weights, block, pointers, sizes, work, own, out)

        members = [
            work._replace(team=team, shared=shared) for work, team in zip(works, new_team(len(works)), strict=True)
        ]
        with ThreadPoolExecutor(len(members)) as pool:
            helpers = pool.map(run, members[1:])
            run(members[0])
            list(helpers)
        return out[:, : sizes.classes]


@inner
def _linear(
    inputs: Quantised, layer: Layer, block: int, out: Floats, share: float, work: Work, own: OfflineWork
) -> None:
    """As `multiply`, for a corrected layer."""
    multiply(inputs, layer.down, block, work.sums, own.low_rank, 0.0, work.team)
    quantise_rows(own.low_rank, own.rounded, work.team)
    multiply_corrected(inputs, layer.shared, own.rounded, layer.up, own.rank, block, work.sums, out, share, work.team)


@inner
def _feed_forward(layer: FeedForward, block: int, work: Work, own: OfflineWork) -> None:
    shared = work.shared
    quantise_normalised(shared.frames, layer.norm[block], shared.narrow, shared.inputs, work.team)
    _linear(shared.inputs, layer.expand, block, own.hidden, 0.0, work, own)
    while take_share(work.team, len(own.hidden)):
        for row in share_of(work.team):
            hidden = own.hidden[row]
            for at in range(0, len(shared.hidden.scales) * GROUP, LENGTH):
                store(hidden, at, gated(load(hidden, at), load(hidden, at)))
            quantise(hidden, shared.hidden, row, ZERO, len(shared.hidden.scales))
    _linear(shared.hidden, layer.output, block, shared.frames, 0.5, work, own)


@inner
def _depthwise(taps: Floats, width: int, work: Work) -> None:
    """From the expanded frames in `wide` to `narrow`: the gate, the centred convolution over time, and SiLU."""
    mixed, expanded = work.shared.narrow, work.shared.wide
    rows, size = len(mixed), len(taps) - 1
    while take_share(work.team, rows):
        for row in share_of(work.team):
            for at in range(0, width, LENGTH):  # what runs past the width has taps of zero
                store(mixed[row], at, gated(load(expanded[row], at), load(expanded[row], width + at)))
            for at in range(0, width, LENGTH):
                store(expanded[row], at, load(mixed[row], at))
    while take_share(work.team, rows):
        for row in share_of(work.team):
            first = row - size // 2
            for at in range(0, width, LENGTH):
                sums = load(taps[size], at)
                for tap in range(max(-first, 0), min(size, rows - first)):
                    sums = multiply_add(load(taps[tap], at), load(expanded[first + tap], at), sums)
                store(mixed[row], at, gated(sums, sums))


@kernel
def _run_block(
    weights: OfflineWeights,
    block: int,
    pointers: StreamPointers,
    sizes: KernelSizes,
    work: Work,
    own: OfflineWork,
    out: Floats,
) -> None:
    """Take the shared frames through one block. After the network's last, write the head's output to `out`."""
    shared, team = work.shared, work.team
    frames, inputs = shared.frames, shared.inputs
    _feed_forward(weights.before, block, work, own)

    quantise_normalised(frames, weights.attention.norm[block], shared.narrow, inputs, team)
    _linear(inputs, weights.query_key_value, block, shared.wide, 0.0, work, own)
    while take_share(team, sizes.heads):
        for head in share_of(team):
            attend(weights.attention, block, head, pointers, sizes, work)
    quantise_rows(shared.narrow, inputs, team)
    _linear(inputs, weights.attention_output, block, frames, 1.0, work, own)

    quantise_normalised(frames, weights.convolution_norm[block], shared.narrow, inputs, team)
    _linear(inputs, weights.convolution_expand, block, shared.wide, 0.0, work, own)
    _depthwise(weights.taps[block], sizes.width, work)
    quantise_rows(shared.narrow, inputs, team)
    _linear(inputs, weights.convolution_output, block, frames, 1.0, work, own)

    _feed_forward(weights.after, block, work, own)
    normalise_in_place(frames, weights.norm[block], work)
    if block == sizes.blocks - 1:
        quantise_rows(frames, inputs, team)
        _linear(inputs, weights.head, ZERO, out, 0.0, work, own)
        if weights.is_ctc:
            to_log_probs(out, sizes.classes, work)
