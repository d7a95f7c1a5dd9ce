"""The graphs of a transducer's predictor and joint network, and their check against PyTorch."""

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
from firstword.runtime.building.rounding import TRANSDUCER_BITS

_PROBE_TOKENS = 12
_BATCH = {0: Dim("batch")}


def rounded_transducer(transducer: Transducer) -> Transducer:
    """A copy whose predictor and joint network are in int8. It can only be traced."""
    rounded = copy.deepcopy(transducer)
    for name, layer in transducer.named_modules():
        if isinstance(layer, nn.Linear):
            rounded.set_submodule(name, GroupProduct(layer.weight, layer.bias, TRANSDUCER_BITS))
    return rounded


def predictor_graph(transducer: Transducer) -> ir.Model:
    example = torch.zeros(3, dtype=torch.long), torch.zeros(3, *transducer.predictor.state_shape)
    return trace(transducer.predictor, example, ["tokens", "state"], ["output", "after"], (_BATCH, _BATCH))


def joint_graph(transducer: Transducer) -> ir.Model:
    return trace(transducer, (torch.zeros(3, transducer.config.width),), ["sums"], ["log_probs"], (_BATCH,))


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
            rows.append(torch.from_numpy((yield Request([context], frames.numpy()))[..., : transducer.classes]))
            context = Context(token, context.state)
        return torch.cat(rows)

    (got,) = graphs.run([along(graphs.start)])
    require_close(name, got.numpy(), expected, TOLERANCE[precision])
