"""Writes an ONNX graph node by node."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from firstword.export.rounding import as_int8
from firstword.export.tracing import IR_VERSION, OPSET


class GraphBuilder:
    """An ONNX graph under construction, to which nodes are added one at a time.

    An input of a node is the name of a value; anything else becomes a constant.
    """

    def __init__(self, names: Iterator[int] | None = None) -> None:
        self._names = names or itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def branch(self) -> GraphBuilder:
        """A builder for a subgraph, which can read this graph's values."""
        return GraphBuilder(self._names)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node with one output, and return that output's name."""
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, outputs: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with so many `outputs`, and return their names."""
        names = [f"v{next(self._names)}" for _ in range(outputs)]
        self._nodes.append(helper.make_node(kind, [self._value(value) for value in inputs], names, **attributes))
        return names

    def split(self, value: str, sizes: Sequence[int]) -> list[str]:
        return self.ops(len(sizes), "Split", value, list(sizes), axis=1)

    def weight(self, weight: Tensor) -> str:
        """Add a weight matrix, stored as int8. ONNX Runtime makes it float32 once, as it loads the graph."""
        integers, scale = as_int8(weight)
        return self.op("Mul", self.op("Cast", integers, to=TensorProto.FLOAT), scale)

    def linear(self, rows: str, layer: nn.Linear, plus: str | None = None, scale: float = 1.0) -> str:
        """Add a linear layer, its weights times `scale`. `plus` stands in for the bias of a layer that has none."""
        return self.op("Gemm", rows, self.weight(layer.weight * scale), plus or layer.bias, transB=1)

    def graph(self, inputs: Mapping[str, Sequence[int]], outputs: Mapping[str, Sequence[int]]) -> onnx.GraphProto:
        """The finished graph. Each input and output is given with its shape after the batch axis."""
        typed = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]) for name, shape in ends.items()]
            for ends in (inputs, outputs)
        ]
        return helper.make_graph(self._nodes, "step", typed[0], typed[1], self._constants)

    def model(self, inputs: Mapping[str, Sequence[int]], outputs: Mapping[str, Sequence[int]]) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(self.graph(inputs, outputs), opset_imports=opsets, ir_version=IR_VERSION)

    def rename(self, value: str, name: str) -> None:
        for names in (ends for node in self._nodes for ends in (node.input, node.output)):
            names[:] = [name if old == value else old for old in names]

    def _value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = value.detach().numpy() if isinstance(value, Tensor) else np.asarray(value)
        name = f"c{next(self._names)}"
        self._constants.append(numpy_helper.from_array(array.astype("f") if array.dtype == float else array, name))
        return name
