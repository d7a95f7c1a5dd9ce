"""`kws.models.causal_cnn`, compiled: a keyword student's whole step, from samples to smoothed scores.

The weights are int8 and the arithmetic is float32. A stream's memory is one array, of zeros at first: a ring of past
inputs for each block, in which step n has slot n mod slots, and then three rows that both kinds of student have.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.engines.compiled.elementwise import exponentials, layer_norm
from firstword.runtime.engines.compiled.machine import ONE, ZERO, array_at, inlined, inner, kernel, pad_rows, zeros
from firstword.runtime.engines.compiled.spectrum import BINS, HOP, WINDOW, MelBank, mel_bank, mel_energies
from firstword.runtime.engines.compiled.vectors import LENGTH, broadcast, in_whole_vectors, load, multiply_add, store
from firstword.runtime.networks import FAST_BLOCKS, StudentConfig
from firstword.runtime.packed import HEAD, Packed, SpotterName, TensorPart
from firstword.runtime.samples import Floats

STEP_FRAMES = 2  # the filterbank frames in a chunk
BANDS = 64
_PATCH_BANDS, _PATCH_STRIDE = 8, 4
_PLACES = (BANDS - _PATCH_BANDS) // _PATCH_STRIDE + 1
_TAPS = 3  # of a plain student
_MOST_DILATION = 2**12
_BEFORE_LAST, _LAST, _CLOCK = -3, -2, -1  # rows of memory: two steps' probabilities, and the step's number
_RELU, _NO_RELU = ONE, ZERO


class Linears(NamedTuple):
    """The int8 weights of one linear layer of every block. Its outputs are padded to whole vectors."""

    integers: NDArray[np.int8]
    """(blocks, inputs, outputs)"""
    scales: Floats
    bias: Floats


class Ends(NamedTuple):
    """What both kinds of student have around their blocks: the filterbank, the head, smoothing and working memory."""

    bank: MelBank
    levels: Floats
    """A feature is levels[0] * log(energy + levels[1])."""
    head: Linears
    smoothing: Floats
    features: Floats
    values: Floats
    """Three rows for the layers' inputs and outputs."""
    like: Floats
    """A stream's memory, only for its shape."""


class Residual(NamedTuple):
    """The weights of a residual student: patches, then blocks of a depthwise convolution and a perceptron."""

    ends: Ends
    patches: Linears
    stem: Linears
    taps: Floats
    """(blocks, slots, padded width), the oldest first."""
    expand: Linears
    project: Linears
    plain_norm: Floats
    """A layer norm's weight and bias, as ones and zeros."""
    channels: int


class Plain(NamedTuple):
    """The weights of a plain student: a stack of dilated causal convolutions."""

    ends: Ends
    stem: Linears
    convolutions: Linears
    dilations: NDArray[np.int64]


def _read_linears(packed: Packed, layers: Sequence[str], inputs: int, outputs: int) -> Linears:
    integers = [packed.tensor(f"{layer}.{TensorPart.INTEGERS}", outputs, inputs, dtype=np.int8).T for layer in layers]
    scales = [packed.tensor(f"{layer}.{TensorPart.SCALES}", outputs) for layer in layers]
    bias = [packed.tensor(f"{layer}.{TensorPart.BIAS}", outputs) for layer in layers]
    return Linears._make(pad_rows(np.stack(each), in_whole_vectors(outputs)) for each in (integers, scales, bias))


def _read_ends(packed: Packed, width: int, classes: int, ring_rows: int, widest: int) -> Ends:
    spread, floor, gain = packed.tensor(SpotterName.LEVELS, 3)
    distances = np.abs(packed.tensor(SpotterName.MEL_PLACES, BINS)[:, None] - np.arange(BANDS, dtype=np.float32))
    return Ends(
        mel_bank(np.hanning(WINDOW + 1)[:-1], 0, gain * np.maximum(1 - distances, 0)),
        np.array([spread, floor]),
        _read_linears(packed, [HEAD], width, classes),
        packed.tensor(SpotterName.SMOOTHING, 3),
        zeros(STEP_FRAMES * BANDS),
        zeros(3, in_whole_vectors(max(widest, width, classes))),
        zeros(ring_rows + 3, in_whole_vectors(max(width, classes))),
    )


def read_residual(packed: Packed, sizes: StudentConfig, classes: int, slots: int) -> Residual:
    blocks, width = sizes.blocks, sizes.width
    hidden, channels = sizes.hidden, sizes.patch_channels
    taps = np.stack([packed.tensor(SpotterName.TAPS.of(block), width, slots).T for block in range(blocks)])
    return Residual(
        _read_ends(packed, width, classes, blocks * slots, max(hidden, _PLACES * channels, STEP_FRAMES * _PATCH_BANDS)),
        _read_linears(packed, [SpotterName.PATCHES], STEP_FRAMES * _PATCH_BANDS, channels),
        _read_linears(packed, [SpotterName.STEM], _PLACES * channels, width),
        pad_rows(taps, in_whole_vectors(width)),
        _read_linears(packed, [SpotterName.EXPAND.of(block) for block in range(blocks)], width, hidden),
        _read_linears(packed, [SpotterName.PROJECT.of(block) for block in range(blocks)], hidden, width),
        np.stack([np.ones(width, np.float32), np.zeros(width, np.float32)]),
        channels,
    )


def read_plain(packed: Packed, sizes: StudentConfig, classes: int) -> Plain:
    blocks, width = sizes.blocks, sizes.width
    dilations = packed.tensor(SpotterName.DILATIONS, blocks, dtype=np.int64)
    if dilations.min() < 1 or dilations.max() > _MOST_DILATION:
        raise ValueError(f"the dilations are {dilations}")
    return Plain(
        _read_ends(packed, width, classes, blocks * (_TAPS - 1) * int(dilations.max()), _TAPS * width),
        _read_linears(packed, [SpotterName.STEM], STEP_FRAMES * BANDS, width),
        _read_linears(packed, [SpotterName.CONVOLUTION.of(block) for block in range(blocks)], _TAPS * width, width),
        dilations,
    )


@inner
def _linear(inputs: Floats, layer: Linears, block: int, out: Floats, relu: int) -> None:
    integers = layer.integers[block]
    depth, width = integers.shape
    for at in range(0, width, LENGTH):
        sums = broadcast(0)
        for i in range(depth):
            sums = multiply_add(broadcast(inputs[i]), load(integers, i * width + at), sums)
        store(out, at, multiply_add(sums, load(layer.scales[block], at), load(layer.bias[block], at)))
    for i in range(width if relu else 0):
        out[i] = max(out[i], np.float32(0))


@inlined
def _copy(source: Floats, out: Floats, count: int) -> None:
    for i in range(count):
        out[i] = source[i]


@inner
def _features(samples: Floats, ends: Ends) -> None:
    for frame in range(STEP_FRAMES):
        mel_energies(samples[frame * HOP :], ends.bank, ends.features[frame * BANDS : (frame + 1) * BANDS])
    for i in range(STEP_FRAMES * BANDS):
        ends.features[i] = ends.levels[0] * np.log(ends.features[i] + ends.levels[1])


@inner
def _classify(frame: Floats, ends: Ends, out: Floats) -> None:
    logits = ends.values[2]
    _linear(frame, ends.head, ZERO, logits, _NO_RELU)
    mass = exponentials(logits, len(out), logits)[1]
    for i in range(len(out)):
        out[i] = logits[i] / mass


@inner
def _end_step(memory: Floats, smoothing: Floats, slots: int, scores: Floats) -> None:
    """Turn this step's probabilities into its smoothed scores, and move the stream's clock on."""
    for i in range(len(scores)):
        before_last, last, now = memory[_BEFORE_LAST, i], memory[_LAST, i], scores[i]
        scores[i] = smoothing[0] * before_last + smoothing[1] * last + smoothing[2] * now
        memory[_BEFORE_LAST, i], memory[_LAST, i] = last, now
    memory[_CLOCK, 0] = (int(memory[_CLOCK, 0]) + 1) % (2 * slots)  # by then even the slow rings have come round


@kernel
def run_residual(student: Residual, samples: Floats, addresses: NDArray[np.int64], scores: Floats) -> None:
    """Run a residual student on each window of `samples`, with the stream's memory at its address."""
    ends = student.ends
    blocks, slots, room = student.taps.shape
    frame, first, second = ends.values[0], ends.values[1], ends.values[2]
    for window in range(len(addresses)):
        memory = array_at(addresses[window], ends.like)
        _features(samples[window], ends)
        for place in range(_PLACES):
            for row in range(STEP_FRAMES):
                _copy(ends.features[row * BANDS + place * _PATCH_STRIDE :], frame[row * _PATCH_BANDS :], _PATCH_BANDS)
            _linear(frame, student.patches, ZERO, second, _RELU)
            _copy(second, first[place * student.channels :], student.channels)
        _linear(first, student.stem, ZERO, frame, _NO_RELU)
        oldest = int(memory[_CLOCK, 0]) % slots
        for block in range(blocks):
            ring = memory[block * slots :]
            for at in range(0, room, LENGTH):
                sums, slot = load(frame, at), oldest
                for tap in range(slots):
                    sums = multiply_add(load(student.taps[block, tap], at), load(ring[slot], at), sums)
                    slot = slot + 1 if slot + 1 < slots else 0
                store(ring[oldest], at, load(frame, at))
                store(frame, at, sums)
            layer_norm(frame, student.plain_norm, first)
            _linear(first, student.expand, block, second, _RELU)
            _linear(second, student.project, block, first, _NO_RELU)
            for i in range(room):
                frame[i] += first[i]
        layer_norm(frame, student.plain_norm, first)
        _classify(first, ends, scores[window])
        _end_step(memory, ends.smoothing, slots, scores[window])


@kernel
def run_plain(student: Plain, samples: Floats, addresses: NDArray[np.int64], scores: Floats) -> None:
    """Run a plain student, as `run_residual` does. The slow blocks run at even steps, and hold for the next."""
    ends, blocks = student.ends, len(student.dilations)
    slots = (len(ends.like) - 3) // blocks
    width = ends.head.integers.shape[1]
    frame, taps = ends.values[0], ends.values[1]
    for window in range(len(addresses)):
        memory = array_at(addresses[window], ends.like)
        step = int(memory[_CLOCK, 0])
        _features(samples[window], ends)
        _linear(ends.features, student.stem, ZERO, frame, _RELU)
        for block in range(min(FAST_BLOCKS, blocks) if step % 2 else blocks):
            ring = memory[block * slots :]
            now = step if block < FAST_BLOCKS else step // 2
            for tap in range(_TAPS - 1):
                _copy(ring[(now - (_TAPS - 1 - tap) * student.dilations[block]) % slots], taps[tap * width :], width)
            _copy(frame, taps[(_TAPS - 1) * width :], width)
            _copy(frame, ring[now % slots], width)
            _linear(taps, student.convolutions, block, frame, _RELU)
        if step % 2:
            _copy(memory[_LAST], scores[window], scores.shape[1])
        else:
            _classify(frame, ends, scores[window])
        _end_step(memory, ends.smoothing, slots, scores[window])
