"""int8 matrix products whose result for a stream does not depend on the others in its batch.

ONNX Runtime's own dynamic quantisation takes one scale over the whole batch, so a quiet stream's words would depend
on its loud neighbours. Here each input has a fixed, calibrated scale, which is faster too. Weights have a scale for
each column.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from firstword.export.lowering import MATRIX, Product
from firstword.models.attention import Chunking
from firstword.models.frontend import with_margins
from firstword.models.network import Network
from firstword.runtime.samples import Samples

# Without VNNI, x86 adds two byte products into 16 bits. 2 * 255 * 64 fits there; 2 * 255 * 127 would saturate.
_LARGEST_WEIGHT = 64
_SMALLEST_DEPTH = 32  # below this many inputs, scaling the outputs costs more than the product saves
_HEADROOM = 1.2
_CONTRIB = "com.microsoft"
_MOVES = {"Gather", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}

Ranges = dict[str, tuple[float, float]]
"""The least and greatest input of each matrix, by its name in the graph."""


@torch.no_grad()
def input_ranges(portable: Network, chunking: Chunking, audio: Sequence[Samples]) -> Ranges:
    """What the matrices of a lowered network meet on `audio`."""
    ranges: Ranges = {}
    names = {layer: f"network.{name}{MATRIX}" for name, layer in portable.named_modules() if isinstance(layer, Product)}

    def record(layer: Any, inputs: tuple[torch.Tensor]) -> None:
        low, high = ranges.get(names[layer], (0.0, 1e-6))
        ranges[names[layer]] = min(low, float(inputs[0].min())), max(high, float(inputs[0].max()))

    hooks = [layer.register_forward_pre_hook(record) for layer in names]
    for samples in audio:
        portable(portable.features(with_margins(torch.tensor(samples)[None])), chunking)
    for hook in hooks:
        hook.remove()
    return ranges


def _as_bytes(nodes: list[onnx.NodeProto], readers: Counter[str], value: str, scale: list[str]) -> str:
    """Add the node that rounds `value`, ahead of any that only move it: they then move a quarter as much."""
    rounded, place = f"{value}.{scale[0]}", len(nodes)
    result = rounded
    for index in reversed(range(len(nodes))):
        if (node := nodes[index]).output[0] == value:
            if node.op_type not in _MOVES or readers[value] > 1:
                break
            value, place, node.output[0] = node.input[0], index, rounded
            node.input[0] = rounded = f"{value}.{scale[0]}"
    nodes.insert(place, helper.make_node("QuantizeLinear", [value, *scale], [rounded]))
    return result


def quantise(model: onnx.ModelProto, ranges: Ranges | None) -> onnx.ModelProto:
    """With no `ranges`, products take ONNX Runtime's usual dynamic form, which is right only for a batch of one."""
    model = copy.deepcopy(model)
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    matrices = {name for name, tensor in stored.items() if name.endswith(MATRIX) and tensor.dims[0] >= _SMALLEST_DEPTH}
    products = {node.output[0]: node for node in graph.node if node.op_type == "MatMul" and node.input[1] in matrices}
    readers = Counter(name for node in graph.node for name in node.input) + Counter(out.name for out in graph.output)
    nodes: list[onnx.NodeProto] = []

    def constant(name: str, value: Any) -> str:
        stored[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    for node in graph.node:
        if node.output[0] in products:
            continue  # it is replaced together with the Add of its bias, which always follows
        if node.op_type != "Add" or node.input[0] not in products:
            nodes.append(node)
            continue
        (rows, name), bias, out = products[node.input[0]].input, node.input[1], node.output[0]
        weight = numpy_helper.to_array(stored[name])
        column_scale = np.maximum(np.abs(weight).max(0), np.float32(1e-12)) / np.float32(_LARGEST_WEIGHT)
        integers = constant(f"{name}.int8", np.rint(weight / column_scale).astype(np.int8))
        scales = constant(f"{name}.scale", column_scale)
        if ranges is None:
            inputs = [rows, integers, scales, "", bias]
            nodes.append(helper.make_node("DynamicQuantizeMatMul", inputs, [out], domain=_CONTRIB))
            continue
        low, high = ranges[name]
        step = constant(f"{name}.step", np.float32(_HEADROOM * (high - low) / 255))
        zero = constant(f"{name}.zero", np.uint8(round(255 * low / (low - high))))
        inputs = [_as_bytes(nodes, readers, rows, [step, zero]), integers, step, scales, zero, "", bias]
        nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, [out], domain=_CONTRIB))

    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in stored.items() if name in used]
    described = [value for value in graph.value_info if value.name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept, value_info=described))
    model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
    return model
