"""Traces a PyTorch module to an ONNX graph, and saves one."""

from __future__ import annotations

import hashlib
import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from onnxscript import ir
from torch import nn

from firstword.runtime.building.packing import read_header

OPSET, IR_VERSION = 18, 9
_BYTES = ir.DataType.INT8, ir.DataType.UINT8
_LARGE_BYTES = 2**11


def trace(
    graph: nn.Module, example: tuple[Any, ...], inputs: Sequence[str], outputs: Sequence[str], dynamic: Any = None
) -> ir.Model:
    """Trace a module to an ONNX model. `dynamic` mirrors `example`, and names the axes that may vary."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            graph.eval(),
            example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=dynamic,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.ir_version = IR_VERSION
    body = program.model.graph
    values = [*body.inputs, *body.initializers.values(), *(value for node in body for value in node.outputs)]
    for part in body, *body, *values:
        part.metadata_props.clear()  # the exporter's stack traces hold the user's local paths
    return program.model


def places_in(packed: Path) -> dict[bytes, int]:
    """Where each tensor of a safetensors file begins, by the SHA-256 of its bytes."""
    with packed.open("rb") as file:
        header = json.loads(read_header(file))
        places = {}
        for first, last in sorted(entry["data_offsets"] for entry in header.values() if "data_offsets" in entry):
            place = file.tell()
            places[hashlib.sha256(file.read(last - first)).digest()] = place
    return places


def save_sharing(model: ir.Model, path: Path, packed: Path, places: dict[bytes, int]) -> None:
    """Save a graph without its large tensors: it points to the `places` where `packed` has the same."""
    for graph in model.graphs():
        for name, value in graph.initializers.items():
            tensor = value.const_value
            if tensor is None or (tensor.dtype not in _BYTES and tensor.nbytes < _LARGE_BYTES):
                continue
            digest = hashlib.sha256(tensor.tobytes()).digest()
            if tensor.dtype in _BYTES or digest in places:
                offset = places[digest]
                shape = ir.Shape(tensor.shape.numpy())
                value.const_value = ir.ExternalTensor(
                    packed.name, offset, tensor.nbytes, tensor.dtype, shape=shape, name=name
                )
    ir.save(model, path)
