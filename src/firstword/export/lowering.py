"""Rewrites a network's layers into equal forms that ONNX Runtime runs faster, and traces it.

The weights and the arithmetic stay the same, and `parity` checks each export against the original network.
"""

from __future__ import annotations

import copy
import json
import logging
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxscript import ir
from torch import Tensor, nn

from firstword.models.conformer import Depthwise
from firstword.models.frontend import HOP, WINDOW, Framing, Spectrum
from firstword.models.network import Network
from firstword.models.parakeet import EmphasisedSpectrum

OPSET, IR_VERSION = 18, 9
MATRIX = ".matrix"
"""Ends the name of each weight that `quantise` makes int8."""


class Product(nn.Module):
    """A linear layer whose weight is stored as MatMul takes it."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.matrix = nn.Parameter(weight.detach().flatten(1).T.contiguous())
        self.bias = nn.Parameter(bias.detach())

    def forward(self, frames: Tensor) -> Tensor:
        return frames @ self.matrix + self.bias


class PatchProduct(nn.Module):
    """An unpadded 2-D convolution as a product over its patches, which can be int8."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        assert convolution.bias is not None
        self.kernel, self.stride = convolution.kernel_size[0], convolution.stride[0]
        self.product = Product(convolution.weight.permute(0, 2, 3, 1), convolution.bias)

    def forward(self, image: Tensor) -> Tensor:
        batch, channels, height, width = image.shape
        places = torch.arange(height * width).view(height, width)
        patches = places.unfold(0, self.kernel, self.stride).unfold(1, self.kernel, self.stride)
        rows, columns = patches.shape[:2]
        pixels = image.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, patches.flatten())
        pixels = pixels.view(batch, rows * columns, self.kernel**2 * channels)
        # The first stays float32, where a flat product takes its bias in the same node.
        mixed = self.product(pixels.flatten(0, 1) if channels == 1 else pixels)
        return mixed.view(batch, rows, columns, -1).permute(0, 3, 1, 2)


class WindowSum(nn.Module):
    """A depthwise convolution as a weighted sum. ONNX Runtime's own runs a tiny product for each channel."""

    def __init__(self, depthwise: Depthwise) -> None:
        super().__init__()
        self.taps = nn.Parameter(depthwise.weight.detach().T.contiguous())
        assert depthwise.bias is not None
        self.bias = depthwise.bias

    def forward(self, frames: Tensor) -> Tensor:
        kernel = len(self.taps)
        if frames.shape[1] == kernel:
            return (frames * self.taps).sum(1, keepdim=True) + self.bias
        windows = torch.arange(frames.shape[1]).unfold(0, kernel, 1)
        return (frames.index_select(1, windows.flatten()).unflatten(1, windows.shape) * self.taps).sum(2) + self.bias


class RunFraming(nn.Module):
    """Copies samples in runs. ONNX Runtime's Gather would take them one by one."""

    def forward(self, samples: Tensor) -> Tensor:
        run = math.gcd(WINDOW, HOP)
        runs = samples[:, : samples.shape[1] // run * run].unflatten(1, (-1, run))
        places = torch.arange(runs.shape[1]).unfold(0, WINDOW // run, HOP // run)
        return runs.index_select(1, places.flatten()).view(samples.shape[0], len(places), WINDOW)


class SpectrumProduct(nn.Module):
    """The spectrum as one float32 product, which is several times faster than ONNX Runtime's DFT."""

    def __init__(self, spectrum: Spectrum | EmphasisedSpectrum) -> None:
        super().__init__()
        self.basis = nn.Parameter(torch.cat(spectrum(torch.eye(spectrum.size, dtype=torch.float64)), 1).float())

    def forward(self, windows: Tensor) -> tuple[Tensor, ...]:
        return (windows @ self.basis).split(self.basis.shape[1] // 2, -1)


def lowered(network: Network) -> Network:
    network = copy.deepcopy(network).eval()
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and layer.bias is not None:  # the position table has none, and folds away
                setattr(parent, name, Product(layer.weight, layer.bias))
            elif isinstance(layer, nn.Conv2d):
                setattr(parent, name, PatchProduct(layer))
            elif isinstance(layer, Depthwise):
                setattr(parent, name, WindowSum(layer))
            elif isinstance(layer, Framing):
                setattr(parent, name, RunFraming())
            elif isinstance(layer, Spectrum):
                setattr(parent, name, SpectrumProduct(layer))
    return network


def trace(
    graph: nn.Module, example: tuple[Any, ...], inputs: Sequence[str], outputs: Sequence[str], dynamic: Any = None
) -> onnx.ModelProto:
    """`dynamic` mirrors `example`, and names the axes that may vary."""
    model: onnx.ModelProto = _program(graph, example, inputs, outputs, dynamic).model_proto
    return model


def trace_to_file(path: Path, shared: Path | None, *arguments: Any) -> None:
    """As `trace`, for weights that may pass ONNX's 2 GB. They go to `path`.data.

    With `shared`, a safetensors file beside `path`, the graph points into that for the int8 matrices.
    """
    program = _program(*arguments)
    if shared:
        with shared.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        for name, value in program.model.graph.initializers.items():
            if name.endswith(".integers") and (held := value.const_value) is not None:
                offset = start + header[name.removeprefix("network.")]["data_offsets"][0]
                value.const_value = ir.ExternalTensor(
                    shared.name, offset, held.nbytes, held.dtype, shape=ir.Shape(held.shape.numpy()), name=name
                )
    ir.save(program.model, path, external_data=None if shared else f"{path.name}.data")


def _program(
    graph: nn.Module, example: tuple[Any, ...], inputs: Sequence[str], outputs: Sequence[str], dynamic: Any
) -> torch.onnx.ONNXProgram:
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
    return program
