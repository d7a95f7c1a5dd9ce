"""Writes a transducer's predictor and joint network as graphs, and checks them against PyTorch."""

from __future__ import annotations

import copy
from pathlib import Path

import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.export import Dim

from firstword.asr.models.transducer import Transducer
from firstword.export.parity import TOLERANCE, require_close
from firstword.export.rounding import GroupProduct
from firstword.export.tracing import trace
from firstword.runtime import bundle
from firstword.runtime.asr.transducer import Context, Request, Searching
from firstword.runtime.asr.transducer import Transducer as TransducerGraphs

_PROBE_TOKENS = 12
_BATCH = {0: Dim("batch")}


def write_transducer(folder: Path, transducer: Transducer) -> None:
    """Write both graphs, in each precision that `folder` has an encoder for."""
    example = torch.zeros(3, dtype=torch.long), torch.zeros(3, *transducer.predictor.state_shape)
    for precision in bundle.precisions(folder):
        predictor = _in_precision(transducer.predictor, precision)
        graph = trace(predictor, example, ["tokens", "state"], ["output", "after"], (_BATCH, _BATCH))
        ir.save(graph, folder / bundle.PREDICTORS[precision])
        write_joint(folder / bundle.JOINTS[precision], transducer, precision)


def write_joint(path: Path, transducer: Transducer, precision: bundle.Precision) -> None:
    example = (torch.zeros(3, transducer.config.width),)
    ir.save(trace(_in_precision(transducer.joint, precision), example, ["sums"], ["log_probs"], (_BATCH,)), path)


@torch.no_grad()
def _in_precision(network: nn.Module, precision: bundle.Precision) -> nn.Module:
    """In int8 the matrices have 8 bits, whatever the encoder's have: they are few, and choose every token."""
    rounded = copy.deepcopy(network)
    for name, layer in network.named_modules():
        if precision == "int8" and isinstance(layer, nn.Linear):
            rounded.set_submodule(name, GroupProduct(layer.weight, layer.bias, 8))
    return rounded


def check_transducer(folder: Path, transducer: Transducer, frames: Tensor) -> None:
    """`check_along`, in each precision."""
    for precision in bundle.precisions(folder):
        graphs = TransducerGraphs(folder, transducer.config, precision, threads=1)
        check_along(bundle.JOINTS[precision], graphs, transducer, frames, precision)


def check_along(
    name: str, graphs: TransducerGraphs, transducer: Transducer, frames: Tensor, precision: bundle.Precision
) -> None:
    """Check the graphs along a sequence of random tokens, at some of the encoder's (T, width) frames."""
    frames = frames[:4]
    labels = torch.randint(1, transducer.classes, (1, _PROBE_TOKENS), generator=torch.Generator().manual_seed(0))
    expected = transducer.joint(frames + transducer.predictor.along(labels)[0, :-1, None])

    def along(context: Context) -> Searching[Tensor]:
        rows = []
        for token in labels[0].tolist():
            rows.append(torch.from_numpy((yield Request([context], frames.numpy()))))
            context = Context(token, context.state)
        return torch.cat(rows)

    (got,) = graphs.run([along(graphs.start)])
    require_close(name, got.numpy(), expected, TOLERANCE[precision])
