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


def write_transducer(folder: Path, transducer: Transducer) -> None:
    """Write both graphs, in each precision that `folder` has an encoder for."""
    batch = {0: Dim("batch")}
    tokens, state = torch.zeros(3, dtype=torch.long), torch.zeros(3, *transducer.predictor.state_shape)
    for precision in bundle.precisions(folder):
        step = _in_int8(transducer) if precision == "int8" else transducer
        predictor = trace(step.predictor, (tokens, state), ["tokens", "state"], ["output", "after"], (batch, batch))
        ir.save(predictor, folder / bundle.PREDICTORS[precision])
        joint = trace(step.joint, (torch.zeros(3, transducer.config.width),), ["sums"], ["log_probs"], (batch,))
        ir.save(joint, folder / bundle.JOINTS[precision])


@torch.no_grad()
def _in_int8(transducer: Transducer) -> Transducer:
    """A copy whose matrices have 8 bits, whatever the encoder's have: they are few, and choose every token."""
    rounded = copy.deepcopy(transducer)
    for name, layer in transducer.named_modules():
        if isinstance(layer, nn.Linear):
            rounded.set_submodule(name, GroupProduct(layer.weight, layer.bias, 8))
    return rounded


def check_transducer(folder: Path, transducer: Transducer, frames: Tensor) -> None:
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

    for precision in bundle.precisions(folder):
        graphs = TransducerGraphs(folder, transducer.config, precision, threads=1)
        (got,) = graphs.run([along(graphs.start)])
        require_close(bundle.JOINTS[precision], got.numpy(), expected, TOLERANCE[precision])
