"""`asr.models.conformer.Block` and the head, compiled, over the windows of many streams laid end to end.

A stream's cache is rings, written in place: frame n is in slot n mod slots. A look-ahead's frames go there too, and the
next window writes over them. Slots before a stream's first frame are never read, so nothing is cleared.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.engines.compiled.elementwise import exponentials, gated, layer_norm, to_int8
from firstword.runtime.engines.compiled.machine import (
    ONE,
    ZERO,
    array_at,
    inlined,
    inner,
    kernel,
    part_of_caller,
    zeros,
)
from firstword.runtime.engines.compiled.product import (
    Quantised,
    empty_quantised,
    multiply,
    multiply_panel,
    padded,
    quantise,
)
from firstword.runtime.engines.compiled.team import Team, new_team, share_of, take_share
from firstword.runtime.engines.compiled.tiles import PANEL
from firstword.runtime.engines.compiled.vectors import (
    LENGTH,
    broadcast,
    fetch,
    in_whole_vectors,
    load,
    multiply_add,
    store,
    total,
)
from firstword.runtime.engines.compiled.weights import Attention, Convolution, FeedForward, KernelSizes, Weights
from firstword.runtime.packed import GROUP
from firstword.runtime.samples import Floats

StreamPointers = NDArray[np.int64]
"""(windows, 5): the number of each one's first frame in its stream, the addresses of that stream's `StreamCache`,
and that of its front end's state."""


class StreamCache(NamedTuple):
    """One stream's cache of attention keys and values, and of the convolution's past inputs."""

    keys_values: NDArray[np.int8]
    """(blocks, heads, 2, left + window, head room). They are most of what a step reads for a stream."""
    scales: Floats
    """(blocks, heads, 2, left + window): what 1 stands for in each."""
    convolution: Floats
    """(blocks, history + window, padded width)"""


def empty_cache(sizes: KernelSizes) -> StreamCache:
    slots = sizes.blocks, sizes.heads, 2, sizes.left + sizes.window
    convolution = zeros(sizes.blocks, sizes.history + sizes.window, padded(sizes.width))
    return StreamCache(zeros(*slots, sizes.padded_head_size, dtype=np.int8), zeros(*slots), convolution)


class Activations(NamedTuple):
    """A step's intermediate values, a row for each frame. The threads of a team share them."""

    frames: Floats
    narrow: Floats
    wide: Floats
    inputs: Quantised
    hidden: Quantised


class Work(NamedTuple):
    """One thread's working memory for the Conformer's blocks."""

    team: Team
    shared: Activations
    head: Floats
    """(3, head room): a query for content, one for position, and the values that they mix."""
    scores: Floats
    classes: Floats
    group: Floats
    """(rows, GROUP): as much of a feed-forward layer's hidden values as is ever held in float32."""
    sums: Floats
    like: StreamCache
    """Only for its shapes."""


def empty_work(sizes: KernelSizes, windows: int, weight_bits: int) -> Work:
    rows, width = windows * sizes.window, padded(sizes.width)
    activations = Activations(
        zeros(rows, width),
        zeros(rows, width),
        zeros(rows, padded(3 * sizes.width) + 16),  # rows a power of two apart would compete for lines of the cache
        empty_quantised(rows, sizes.width, weight_bits),
        empty_quantised(rows, sizes.hidden, weight_bits),
    )
    return Work(
        new_team(1)[0],
        activations,
        zeros(3, sizes.padded_head_size),
        zeros(2, in_whole_vectors(sizes.left + sizes.window)),
        zeros(in_whole_vectors(sizes.classes)),
        zeros(rows, GROUP),
        zeros(rows, PANEL),
        empty_cache(sizes),
    )


@inner
def quantise_rows(frames: Floats, inputs: Quantised, team: Team) -> None:
    while take_share(team, len(frames)):
        for row in share_of(team):
            quantise(frames[row], inputs, row, ZERO, len(inputs.scales))


@inner
def quantise_normalised(frames: Floats, norm: Floats, normalised: Floats, inputs: Quantised, team: Team) -> None:
    while take_share(team, len(frames)):
        for row in share_of(team):
            layer_norm(frames[row], norm, normalised[row])
            quantise(normalised[row], inputs, row, ZERO, len(inputs.scales))


@inner
def _feed_forward(frames: Floats, layer: FeedForward, block: int, work: Work) -> None:
    shared = work.shared
    sums = work.sums[: len(frames)]
    panels = GROUP // PANEL
    quantise_normalised(frames, layer.norm[block], shared.narrow, shared.inputs, work.team)
    while take_share(work.team, len(shared.hidden.scales)):
        for group in share_of(work.team):
            for panel in range(panels):
                multiply_panel(shared.inputs, layer.expand, block, group * panels + panel, sums)
                for row in range(len(sums)):
                    for at in range(0, PANEL, LENGTH):
                        hidden = load(sums, row * PANEL + at)
                        store(work.group, row * GROUP + panel * PANEL + at, gated(hidden, hidden))
            for row in range(len(sums)):
                quantise(work.group[row], shared.hidden, row, group, ONE)
    multiply(shared.hidden, layer.output, block, sums, frames, 0.5, work.team)


@inlined
def _score(keys: NDArray[np.int8], scales: Floats, positions: Floats, newest: int, head: Floats, out: Floats) -> None:
    """Write one query's attention scores to `out`.

    `positions` has a row for each key, starting with the one in slot `newest`. The values are fetched meanwhile.
    """
    slots, room = keys.shape
    for slot in range(len(out)):
        age = newest - slot if slot <= newest else newest - slot + slots
        by_content = by_position = broadcast(0)
        for at in range(0, room, LENGTH):
            fetch(keys, (slots + slot) * room + at)
            by_content = multiply_add(load(head, at), load(keys, slot * room + at), by_content)
            by_position = multiply_add(load(head, room + at), load(positions, age * room + at), by_position)
        out[slot] = total(multiply_add(broadcast(scales[slot]), by_content, by_position))


@inlined
def _mix(values: NDArray[np.int8], weights: Floats, upcoming: NDArray[np.int8], out: Floats) -> None:
    """Write the weighted sum of the values to `out`. The `upcoming` keys are fetched meanwhile."""
    room = len(out)
    for at in range(0, room, LENGTH):
        mixed = broadcast(0)
        for slot in range(len(weights)):
            fetch(upcoming, slot * room + at)
            mixed = multiply_add(broadcast(weights[slot]), load(values, slot * room + at), mixed)
        store(out, at, mixed)


@inner
def attend(layer: Attention, block: int, head: int, pointers: StreamPointers, sizes: KernelSizes, work: Work) -> None:
    """Run one head, from the projected frames in `wide` to `narrow`. Its positions stay in the nearest cache."""
    mixed, projected, like = work.shared.narrow, work.shared.wide, work.like
    window = sizes.window
    slots = sizes.left + sizes.window
    size = sizes.width // sizes.heads
    scale = np.float32(size**-0.5)
    unused = (layer.positions.shape[2] + 1 - sizes.left) // 2 - window  # the table may be for a longer window
    for index in range(len(pointers)):
        first = pointers[index, 0]
        following = pointers[min(index + 1, len(pointers) - 1)]
        ring = array_at(pointers[index, 1], like.keys_values)[block, head]
        scales = array_at(pointers[index, 2], like.scales)[block, head]
        upcoming = array_at(following[1], like.keys_values)[block, head]
        for at in range(0, 2 * slots, LENGTH):
            fetch(array_at(following[2], like.scales)[block, head], at)
        for place in range(window):
            row, slot = index * window + place, (first + place) % slots
            for part in range(2):
                new = projected[row, (1 + part) * sizes.width + head * size :]
                for i in range(size):
                    work.head[part, i] = new[i]
                scales[part, slot] = to_int8(work.head[part], ring[part, slot], work.head.shape[1])[0]
        count = min(first + window, slots)
        newest = (first + window - 1) % slots
        scores, weights = work.scores[0, :count], work.scores[1, :count]
        for place in range(window):
            row = index * window + place
            query, out = projected[row, head * size :], mixed[row, head * size :]
            for part in range(2):
                for i in range(size):
                    work.head[part, i] = (query[i] + layer.biases[block, part, head, i]) * scale
            _score(ring[0], scales[0], layer.positions[block, head, unused + place :], newest, work.head, scores)
            inverse_sum = np.float32(1) / exponentials(work.scores[0], count, work.scores[1])[1]
            for slot in range(count):
                weights[slot] *= inverse_sum * scales[1, slot]
            _mix(ring[1], weights, upcoming, work.head[2])
            for i in range(size):
                out[i] = work.head[2, i]


@part_of_caller
def _attention(
    frames: Floats, layer: Attention, block: int, pointers: StreamPointers, sizes: KernelSizes, work: Work
) -> None:
    shared, sums = work.shared, work.sums[: len(frames)]
    quantise_normalised(frames, layer.norm[block], shared.narrow, shared.inputs, work.team)
    multiply(shared.inputs, layer.query_key_value, block, sums, shared.wide, 0.0, work.team)
    while take_share(work.team, sizes.heads):
        for head in share_of(work.team):
            attend(layer, block, head, pointers, sizes, work)
    quantise_rows(shared.narrow[: len(frames)], shared.inputs, work.team)
    multiply(shared.inputs, layer.output, block, sums, frames, 1.0, work.team)


@inner
def _depthwise(layer: Convolution, block: int, pointers: StreamPointers, sizes: KernelSizes, work: Work) -> None:
    """From the expanded frames in `wide` to `narrow`: the gate, the convolution over time, its norm and SiLU."""
    mixed, expanded = work.shared.narrow, work.shared.wide
    width = sizes.width
    window = sizes.window
    slots = sizes.history + sizes.window
    for index in range(len(pointers)):
        ring = array_at(pointers[index, 3], work.like.convolution)[block]
        upcoming = array_at(pointers[min(index + 1, len(pointers) - 1), 3], work.like.convolution)[block]
        first = pointers[index, 0]
        skipped = max(sizes.history - pointers[index, 0], 0)
        oldest = (first - sizes.history + skipped) % slots
        for place in range(window):
            row = index * window + place
            new = ring[(first + place) % slots]
            for at in range(0, width, LENGTH):  # what runs past the width has taps of zero
                store(new, at, gated(load(expanded[row], at), load(expanded[row], width + at)))
        for place in range(window):
            row = index * window + place
            taps = layer.taps[block, place]
            room = ring.shape[1]
            summed = expanded[row] if layer.layer_norm else mixed[row]
            for at in range(0, width, LENGTH):
                sums, slot = load(layer.bias[block, place], at), oldest
                for tap in range(skipped, slots):
                    fetch(upcoming, tap * room + at)
                    sums = multiply_add(load(taps, tap * room + at), load(ring, slot * room + at), sums)
                    slot = slot + 1 if slot + 1 < slots else 0
                store(summed, at, sums)
            if layer.layer_norm:
                layer_norm(summed, layer.inner_norm[block], mixed[row])
            for at in range(0, width, LENGTH):
                store(mixed[row], at, gated(load(mixed[row], at), load(mixed[row], at)))


@part_of_caller
def _convolution(
    frames: Floats, layer: Convolution, block: int, pointers: StreamPointers, sizes: KernelSizes, work: Work
) -> None:
    shared, sums = work.shared, work.sums[: len(frames)]
    quantise_normalised(frames, layer.norm[block], shared.narrow, shared.inputs, work.team)
    multiply(shared.inputs, layer.expand, block, sums, shared.wide, 0.0, work.team)
    while take_share(work.team, ONE):
        _depthwise(layer, block, pointers, sizes, work)
    quantise_rows(shared.narrow[: len(frames)], shared.inputs, work.team)
    multiply(shared.inputs, layer.output, block, sums, frames, 1.0, work.team)


@inner
def normalise_in_place(frames: Floats, norm: Floats, work: Work) -> None:
    normalised = work.shared.narrow
    while take_share(work.team, len(frames)):
        for row in share_of(work.team):
            layer_norm(frames[row], norm, normalised[row])
            for i in range(norm.shape[1]):
                frames[row, i] = normalised[row, i]


@inner
def to_log_probs(rows: Floats, classes: int, work: Work) -> None:
    while take_share(work.team, len(rows)):
        for row in share_of(work.team):
            logits = rows[row]
            peak, mass = exponentials(logits, classes, work.classes)
            shift = peak + np.log(mass)
            for i in range(classes):
                logits[i] -= shift


@part_of_caller
def _head(frames: Floats, weights: Weights, work: Work, log_probs: Floats, encoded: Floats) -> None:
    sizes = weights.sizes
    rows = len(encoded)
    inputs = work.shared.inputs
    while take_share(work.team, rows):
        for row in share_of(work.team):
            kept = frames[row // sizes.output * sizes.window + row % sizes.output]
            for i in range(len(kept)):
                encoded[row, i] = kept[i]
            quantise(kept, inputs, row, ZERO, len(inputs.scales))
    multiply(inputs, weights.head, ZERO, work.sums[:rows], log_probs, 0.0, work.team)
    if weights.is_ctc:
        to_log_probs(log_probs, sizes.classes, work)


@kernel
def run_blocks(
    weights: Weights, first: int, last: int, pointers: StreamPointers, work: Work, log_probs: Floats, encoded: Floats
) -> None:
    """Take the shared frames through these blocks. After the network's last, write the outputs."""
    sizes = weights.sizes
    frames = work.shared.frames[: len(pointers) * sizes.window]
    for block in range(first, last):
        _feed_forward(frames, weights.before, block, work)
        _attention(frames, weights.attention, block, pointers, sizes, work)
        _convolution(frames, weights.convolution, block, pointers, sizes, work)
        _feed_forward(frames, weights.after, block, work)
        normalise_in_place(frames, weights.norm[block], work)
    if last == sizes.blocks:
        _head(frames, weights, work, log_probs, encoded)
