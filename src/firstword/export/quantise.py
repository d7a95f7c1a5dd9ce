"""int8 matrix products with a scale for each row of activations and each column of weights.

ONNX Runtime's own dynamic quantisation takes one scale over the whole batch, so a quiet stream's words would
depend on its loud neighbours. A scale per row needs no calibration data either.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from firstword.export.lowering import MATRIX

# Without VNNI, x86 adds two byte products into 16 bits. 2 * 255 * 64 fits there; 2 * 255 * 127 would saturate.
_LARGEST_WEIGHT = 64
_SMALLEST_DEPTH = 32  # below this many inputs, scaling the outputs costs more than the product saves
_CONTRIB = "com.microsoft"


def quantise(model: onnx.ModelProto, per_row: bool = True) -> onnx.ModelProto:
    """Without `per_row`, products use ONNX Runtime's fused dynamic form, which is right only for a batch of one."""
    model = copy.deepcopy(model)
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    matrices = {name for name, tensor in stored.items() if name.endswith(MATRIX) and tensor.dims[0] >= _SMALLEST_DEPTH}
    nodes: list[onnx.NodeProto] = []

    def constant(name: str, value: Any) -> str:
        stored[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def add(op: str, inputs: list[str], output: str, domain: str = "") -> str:
        nodes.append(helper.make_node(op, inputs, [output], domain=domain))
        return output

    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in matrices:
            nodes.append(node)
            continue
        (rows, name), (out,) = node.input, node.output
        weight = numpy_helper.to_array(stored[name])
        column_scale = np.maximum(np.abs(weight).max(0), np.float32(1e-12)) / np.float32(_LARGEST_WEIGHT)
        integers = constant(f"{name}.int8", np.rint(weight / column_scale).astype(np.int8))
        scales = constant(f"{name}.scale", column_scale)
        if not per_row:
            add("DynamicQuantizeMatMul", [rows, integers, scales], out, _CONTRIB)
            continue
        step, zero = constant("int8.step", np.float32(1 / 127)), constant("int8.zero", np.uint8(128))
        # A row of zeros divides 0 by 0; whatever bytes that gives are multiplied by 0 again.
        peak = add("ReduceMax", [add("Abs", [rows], f"{out}.abs"), constant("int8.axis", [-1])], f"{out}.peak")
        unit = add("QuantizeLinear", [add("Div", [rows, peak], f"{out}.unit"), step, zero], f"{out}.bytes")
        add(
            "Mul",
            [add("MatMulIntegerToFloat", [unit, integers, step, scales, zero], f"{out}.sum", _CONTRIB), peak],
            out,
        )

    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in stored.items() if name in used]
    described = [value for value in graph.value_info if value.name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept, value_info=described))
    model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
    return model
