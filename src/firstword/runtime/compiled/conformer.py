"""`models.conformer.Block` and the CTC head, over the windows of many streams laid end to end.

A stream's memory is rings, written in place: frame n is in slot n mod slots. A look-ahead's frames go there too, and
the next window writes over them. Slots before a stream's first frame are never read, so nothing is cleared.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.compiled.elementwise import exponentials, gated, layer_norm, to_int8
from firstword.runtime.compiled.machine import GROUP, TILE_COLUMNS, array_at, inlined, inner, kernel, zeros
from firstword.runtime.compiled.product import (
    ONLY,
    Matrices,
    Quantised,
    empty_quantised,
    multiply,
    multiply_panel,
    padded,
    quantise,
    quantise_group,
)
from firstword.runtime.compiled.vectors import LENGTH, fetch, load, multiply_add, spread, store, total
from firstword.runtime.compiled.weights import Attention, Convolution, FeedForward, Sizes, Weights
from firstword.runtime.samples import Floats

Places = NDArray[np.int64]
"""(windows, 5): the number of each one's first frame in its stream, the addresses of that stream's `Rings`,
and that of its front end's state."""


class Rings(NamedTuple):
    """One stream's memory."""

    keys_values: NDArray[np.int8]
    """(blocks, heads, 2, left + window, head room). They are most of what a step reads for a stream."""
    steps: Floats
    """(blocks, heads, 2, left + window): what 1 stands for in each."""
    convolution: Floats
    """(blocks, history + window, padded width)"""


def empty_rings(sizes: Sizes) -> Rings:
    slots = sizes.blocks, sizes.heads, 2, sizes.left + sizes.window
    convolution = zeros(sizes.blocks, sizes.history + sizes.window, padded(sizes.width))
    return Rings(zeros(*slots, sizes.head_room, dtype=np.int8), zeros(*slots), convolution)


class Work(NamedTuple):
    """One thread's working memory."""

    frames: Floats
    narrow: Floats
    wide: Floats
    head: Floats
    """(3, head room): a query for content, one for position, and the values that they mix."""
    scores: Floats
    classes: Floats
    inputs: Quantised
    hidden: Quantised
    group: Floats
    """(rows, GROUP): as much of a feed-forward layer's hidden values as is ever held in float32."""
    sums: Floats
    like: Rings
    """Only for its shapes."""


def empty_work(sizes: Sizes, windows: int) -> Work:
    rows, width = windows * sizes.window, padded(sizes.width)
    widest = padded(3 * sizes.width)
    return Work(
        zeros(rows, width),
        zeros(rows, width),
        zeros(rows, widest + 16),  # rows a power of two apart would compete for the same lines of the cache
        zeros(3, sizes.head_room),
        zeros(2, sizes.left + sizes.window),
        zeros(sizes.classes),
        empty_quantised(rows, sizes.width),
        empty_quantised(rows, sizes.hidden),
        zeros(rows, GROUP),
        zeros(rows, TILE_COLUMNS),
        empty_rings(sizes),
    )


@inner
def _normalise(frames: Floats, norm: Floats, out: Floats) -> None:
    for row in range(len(frames)):
        layer_norm(frames[row], norm, out[row])


@inner
def _linear(frames: Floats, matrices: Matrices, block: int, out: Floats, share: float, work: Work) -> None:
    quantise(frames, work.inputs)
    multiply(work.inputs, matrices, block, work.sums[: len(frames)], out, share)


@inner
def _feed_forward(frames: Floats, layer: FeedForward, block: int, work: Work) -> None:
    normed, sums, panels = work.narrow[: len(frames)], work.sums[: len(frames)], GROUP // TILE_COLUMNS
    _normalise(frames, layer.norm[block], normed)
    quantise(normed, work.inputs)
    for group in range(len(work.hidden.steps)):
        for panel in range(panels):
            multiply_panel(work.inputs, layer.expand, block, group * panels + panel, sums)
            for row in range(len(sums)):
                hidden = work.group[row, panel * TILE_COLUMNS :]
                for i in range(TILE_COLUMNS):
                    hidden[i] = gated(sums[row, i], sums[row, i])
        for row in range(len(sums)):
            quantise_group(work.group[row], work.hidden, group, row)
    multiply(work.hidden, layer.output, block, sums, frames, 0.5)


@inlined
def _score(keys: NDArray[np.int8], steps: Floats, positions: Floats, newest: int, head: Floats, out: Floats) -> None:
    """`positions` has a row for each key, starting with the one in slot `newest`. The values are fetched meanwhile."""
    slots, room = keys.shape
    for at in range(0, room, LENGTH):
        content, position, nothing = load(head, at), load(head, room + at), spread(np.float32(0))
        for slot in range(len(out)):
            fetch(keys, (slots + slot) * room + at)
            age = newest - slot if slot <= newest else newest - slot + slots
            by_place = multiply_add(position, load(positions, age * room + at), nothing)
            by_content = multiply_add(content, load(keys, slot * room + at), nothing)
            score = total(multiply_add(spread(steps[slot]), by_content, by_place))
            out[slot] = out[slot] + score if at else score


@inlined
def _mix(values: NDArray[np.int8], weights: Floats, upcoming: NDArray[np.int8], out: Floats) -> None:
    """The `upcoming` keys are fetched meanwhile."""
    room = len(out)
    for at in range(0, room, LENGTH):
        mixed = spread(np.float32(0))
        for slot in range(len(weights)):
            fetch(upcoming, slot * room + at)
            mixed = multiply_add(spread(weights[slot]), load(values, slot * room + at), mixed)
        store(out, at, mixed)


@inner
def _attention(frames: Floats, layer: Attention, block: int, places: Places, sizes: Sizes, work: Work) -> None:
    mixed, projected = work.narrow[: len(frames)], work.wide
    _normalise(frames, layer.norm[block], mixed)
    _linear(mixed, layer.query_key_value, block, projected, 0.0, work)
    window, slots, size = sizes.window, sizes.left + sizes.window, sizes.width // sizes.heads
    scale, like = np.float32(size**-0.5), work.like
    for head in range(sizes.heads):  # outermost, so that its positions stay in the nearest cache
        for index in range(len(places)):
            first, following = places[index, 0], places[min(index + 1, len(places) - 1)]
            ring = array_at(places[index, 1], like.keys_values)[block, head]
            steps = array_at(places[index, 2], like.steps)[block, head]
            upcoming = array_at(following[1], like.keys_values)[block, head]
            for at in range(0, 2 * slots, LENGTH):
                fetch(array_at(following[2], like.steps)[block, head], at)
            for place in range(window):
                row, slot = index * window + place, (first + place) % slots
                for part in range(2):
                    new = projected[row, (1 + part) * sizes.width + head * size :]
                    steps[part, slot] = to_int8(new, ring[part, slot], size)[0]
            count, newest = min(first + window, slots), (first + window - 1) % slots
            scores, weights = work.scores[0, :count], work.scores[1, :count]
            for place in range(window):
                row = index * window + place
                query, out = projected[row, head * size :], mixed[row, head * size :]
                for part in range(2):
                    for i in range(size):
                        work.head[part, i] = (query[i] + layer.biases[block, part, head, i]) * scale
                _score(ring[0], steps[0], layer.positions[block, head, place:], newest, work.head, scores)
                share = np.float32(1) / exponentials(scores, weights)[1]
                for slot in range(count):
                    weights[slot] *= share * steps[1, slot]
                _mix(ring[1], weights, upcoming, work.head[2])
                for i in range(size):
                    out[i] = work.head[2, i]
    _linear(mixed, layer.output, block, frames, 1.0, work)


@inner
def _convolution(frames: Floats, layer: Convolution, block: int, places: Places, sizes: Sizes, work: Work) -> None:
    mixed, expanded = work.narrow[: len(frames)], work.wide
    _normalise(frames, layer.norm[block], mixed)
    _linear(mixed, layer.expand, block, expanded, 0.0, work)
    width, window, slots = sizes.width, sizes.window, sizes.history + sizes.window
    for index in range(len(places)):
        ring = array_at(places[index, 3], work.like.convolution)[block]
        upcoming = array_at(places[min(index + 1, len(places) - 1), 3], work.like.convolution)[block]
        first, skipped = places[index, 0], max(sizes.history - places[index, 0], 0)
        oldest = (first - sizes.history + skipped) % slots
        for place in range(window):
            row, new = index * window + place, ring[(first + place) % slots]
            values, gates = expanded[row], expanded[row, width:]
            for i in range(width):
                new[i] = gated(values[i], gates[i])
        for place in range(window):
            row = index * window + place
            taps, room = layer.taps[block, place], ring.shape[1]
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
            for i in range(width):
                mixed[row, i] = gated(mixed[row, i], mixed[row, i])
    _linear(mixed, layer.output, block, frames, 1.0, work)


@inner
def _head(frames: Floats, weights: Weights, work: Work, log_probs: Floats, encoded: Floats) -> None:
    sizes, rows = weights.sizes, len(encoded)
    for row in range(rows):
        kept = frames[row // sizes.chunk * sizes.window + row % sizes.chunk]
        for i in range(len(kept)):
            encoded[row, i] = kept[i]
    _linear(encoded, weights.head, ONLY, log_probs, 0.0, work)
    for row in range(rows):
        logits = log_probs[row, : sizes.classes]
        peak, mass = exponentials(logits, work.classes)
        shift = peak + np.log(mass)
        for i in range(len(logits)):
            logits[i] -= shift


@kernel
def run_blocks(
    weights: Weights, first: int, last: int, places: Places, work: Work, log_probs: Floats, encoded: Floats
) -> None:
    """Take `work.frames` through these blocks. After the network's last, write the chunks' frames to the outputs."""
    sizes, frames = weights.sizes, work.frames[: len(places) * weights.sizes.window]
    for block in range(first, last):
        _feed_forward(frames, weights.before, block, work)
        _attention(frames, weights.attention, block, places, sizes, work)
        _convolution(frames, weights.convolution, block, places, sizes, work)
        _feed_forward(frames, weights.after, block, work)
        _normalise(frames, weights.norm[block], work.narrow)
        for row in range(len(frames)):
            for i in range(sizes.width):
                frames[row, i] = work.narrow[row, i]
    if last == sizes.blocks:
        _head(frames, weights, work, log_probs, encoded)
