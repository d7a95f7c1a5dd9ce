"""A keyword student's 20 ms step as an ONNX graph: samples and state in, smoothed scores and state out.

A step is so small that its cost is mostly its number of nodes, so the graph is laid out by hand and not traced. Every
export is checked against the student's own forward pass.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx
import torch

from firstword.kws.export.builder import GraphBuilder
from firstword.kws.models import logmel
from firstword.kws.models.causal_cnn import (
    PATCH_BANDS,
    PATCH_STRIDE,
    CausalConv,
    PlainStudent,
    ResidualStudent,
    Student,
)
from firstword.kws.models.logmel import BANDS, FFT, HOP, LEFT_SAMPLES, STEP_FRAMES, STEP_SAMPLES, WINDOW, LogMel
from firstword.runtime.networks import FAST_BLOCKS

SMOOTHING = (0.2, 0.4, 0.4)
"""The 50 ms moving average of the scores, over three 20 ms steps, the oldest first."""

_STATE = "state.0"
_RADIX = 16


class _Step(NamedTuple):
    """The outputs of a step's graph: the names of its scores and of its next state, and that state's size."""

    scores: str
    state: str
    state_size: int


def spotter_graph(student: Student) -> tuple[onnx.ModelProto, int]:
    """Build the ONNX graph of one step. Returns it with the size of one stream's state."""
    graph = GraphBuilder()
    logs = _log_energies(graph)
    assert isinstance(student, ResidualStudent | PlainStudent)
    step = _residual(graph, student, logs) if isinstance(student, ResidualStudent) else _plain(graph, student, logs)
    graph.rename(step.scores, "scores")
    graph.rename(step.state, "state")
    inputs = {"samples": [LEFT_SAMPLES + STEP_SAMPLES], _STATE: [step.state_size]}
    return graph.model(inputs, {"scores": [student.head.out_features], "state": [step.state_size]}), step.state_size


def _log_energies(graph: GraphBuilder) -> str:
    """`LogMel` without its factor SPREAD, as (B * 2, 64).

    The Fourier transform is Cooley and Tukey's, in two stages of small products: sample 16 * n1 + n2 to bin
    k1 + 32 * k2. That takes half the time of ONNX Runtime's own, and a fortieth of the weights of one product.
    """
    front_end = LogMel()
    rows = FFT // _RADIX
    n1, k1, n2 = np.arange(WINDOW // _RADIX), np.arange(rows // 2 + 1), np.arange(_RADIX)
    first, twiddle, second = (
        np.exp(-2j * np.pi * np.outer(a, b) / size) for a, b, size in [(k1, n1, rows), (k1, n2, FFT), (n2, n2, _RADIX)]
    )
    # The twiddle's complex product is four real ones, which the second stage adds up.
    first = np.stack([first.real, first.imag, first.real, first.imag], 1).reshape(-1, len(n1))
    twiddle = np.stack([twiddle.real, twiddle.imag, twiddle.imag, twiddle.real], 1).reshape(-1, _RADIX)
    second = np.concatenate([second, -second, 1j * second, 1j * second])
    bins = k1[:, None] + rows * n2
    repeats = (bins > FFT // 2) & (k1[:, None] % (rows // 2) == 0)
    places = np.where(repeats, -1.0, front_end.places.numpy()[np.minimum(bins, FFT - bins)])
    distances = graph.op("Abs", graph.op("Sub", np.tile(places, 2).reshape(-1, 1), np.arange(BANDS, dtype=float)))
    triangles = graph.op("Mul", graph.op("Relu", graph.op("Sub", 1.0, distances)), logmel.GAIN)

    value = graph.op("Reshape", "samples", [0, -1, _RADIX])
    value = graph.op("Gather", value, np.arange(STEP_FRAMES)[:, None] * (HOP // _RADIX) + n1, axis=1)
    # With an epsilon that drowns the variance, this one node takes away the mean and applies the window.
    value = graph.op("LayerNormalization", value, front_end.window.view(-1, _RADIX) * 2**14, axis=2, epsilon=2.0**28)
    value = graph.op("MatMul", first, value)
    value = graph.op("Reshape", graph.op("Mul", value, twiddle), [-1, len(second)])
    value = graph.op("MatMul", value, np.concatenate([second.real, second.imag], 1))
    value = graph.op("Reshape", graph.op("Mul", value, value), [-1, 2 * places.size])
    return graph.op("Log", graph.op("Gemm", value, triangles, np.full(BANDS, logmel.FLOOR)))


def _residual(graph: GraphBuilder, student: ResidualStudent, logs: str) -> _Step:
    """Add a `ResidualStudent`'s step to the graph.

    The state has a row for each past step: every block's input, then the class probabilities.
    One weighted sum down its columns does the work of all the depthwise convolutions and of the smoothing.
    """
    blocks = student.residual_blocks
    width = student.head.in_features
    classes = student.head.out_features
    past = blocks[0].past
    ones = np.ones(width)
    smoothing = torch.tensor([0.0] * (past - 2) + list(SMOOTHING[:2])).expand(classes, past)
    taps = torch.cat([*(block.depthwise.weight for block in blocks), smoothing]).T
    summed = graph.op("ReduceSum", graph.op("Mul", graph.op("Reshape", _STATE, [0, past, -1]), taps), [1], keepdims=0)
    *sums, earlier = graph.split(summed, [width] * len(blocks) + [classes])

    filters = graph.op("Reshape", graph.weight(student.patches.weight * logmel.SPREAD), [-1, STEP_FRAMES, PATCH_BANDS])
    frame = graph.op("Reshape", logs, [-1, STEP_FRAMES, BANDS])
    frame = graph.op("Relu", graph.op("Conv", frame, filters, student.patches.bias, strides=[PATCH_STRIDE]))
    by_place = graph.op("Reshape", graph.weight(student.stem.weight), [width, student.places, -1])
    by_channel = graph.op("Flatten", graph.op("Transpose", by_place, perm=[0, 2, 1]))
    frame = graph.op("Gemm", graph.op("Flatten", frame), by_channel, student.stem.bias, transB=1)
    row = []
    for block, summed in zip(blocks, sums, strict=True):
        row.append(frame)
        frame = graph.op("Add", frame, summed)
        mixed = graph.op("LayerNormalization", frame, ones)
        frame = graph.linear(graph.op("Relu", graph.linear(mixed, block.expand)), block.project, plus=frame)
    now = graph.op("Softmax", graph.linear(graph.op("LayerNormalization", frame, ones), student.head))

    state = graph.op("Concat", graph.op("Slice", _STATE, [taps.shape[1]], [taps.numel()], [1]), *row, now, axis=1)
    return _Step(graph.op("Gemm", now, SMOOTHING[2] * np.eye(classes), earlier), state, taps.numel())


def _plain(graph: GraphBuilder, student: PlainStudent, logs: str) -> _Step:
    """Add a `PlainStudent`'s step to the graph.

    The state is flat: whether the step is odd, two steps' probabilities, and the inputs that each layer keeps.
    """
    classes = student.head.out_features
    fast, slow = student.convolutions[:FAST_BLOCKS], student.convolutions[FAST_BLOCKS:]
    sizes = [1, classes, classes, *(sum(map(_kept_size, layers)) for layers in (fast, slow))]
    odd, before, last, fast_state, slow_state = graph.split(_STATE, sizes)
    frame = graph.op("Reshape", logs, [-1, STEP_FRAMES * BANDS])
    frame = graph.op("Relu", graph.linear(frame, student.stem, scale=logmel.SPREAD))
    frame, fast_state = _convolutions(graph, fast, frame, fast_state)

    even = graph.branch()
    held = graph.branch()
    is_odd = graph.op("Greater", odd, 0.5)
    deep, advanced = _convolutions(even, slow, frame, slow_state)
    fresh = even.op("Softmax", even.linear(deep, student.head))
    branches = {
        "then_branch": (held, [held.op("Identity", last), held.op("Identity", slow_state)]),
        "else_branch": (even, [even.op("Where", is_odd, last, fresh), even.op("Where", is_odd, slow_state, advanced)]),
    }
    bodies = {name: body.graph({}, {a: [classes], b: sizes[-1:]}) for name, (body, (a, b)) in branches.items()}
    now, slow_state = graph.ops(2, "If", graph.op("Greater", graph.op("ReduceMin", odd), 0.5), **bodies)

    terms = (graph.op("Mul", value, weight) for value, weight in zip([before, last, now], SMOOTHING, strict=True))
    state = graph.op("Concat", graph.op("Sub", 1.0, odd), last, now, fast_state, slow_state, axis=1)
    return _Step(graph.op("Sum", *terms), state, sum(sizes))


def _convolutions(graph: GraphBuilder, layers: list[CausalConv], frame: str, state: str) -> tuple[str, str]:
    """The last layer's output, and the next state. Each layer keeps its past inputs end to end, the oldest first."""
    kept = []
    for layer, past in zip(layers, graph.split(state, list(map(_kept_size, layers))), strict=True):
        width = layer.linear.out_features
        starts = range(0, layer.past * width, layer.dilation * width)
        taps = [graph.op("Slice", past, [start], [start + width], [1]) for start in starts]
        kept += [graph.op("Slice", past, [width], [_kept_size(layer)], [1]), frame]
        frame = graph.op("Relu", graph.linear(graph.op("Concat", *taps, frame, axis=1), layer.linear))
    return frame, graph.op("Concat", *kept, axis=1)


def _kept_size(layer: CausalConv) -> int:
    return layer.past * layer.linear.out_features
