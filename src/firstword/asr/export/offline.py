"""Adds the offline model to a converted bundle, for the second pass. It shares the streaming model's matrices."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator
from pathlib import Path

import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.export import Dim

from firstword.asr.export.lowering import with_matmuls
from firstword.asr.export.transducer import check_along, joint_graph, rounded_transducer
from firstword.asr.models.attention import RelativePositions, lay_out
from firstword.asr.models.parakeet import OfflineParakeet
from firstword.export.parity import CONVERTED_SHARE, TOLERANCE, require_close
from firstword.export.rounding import GroupProduct
from firstword.export.tracing import trace
from firstword.runtime import bundle
from firstword.runtime.asr.offline import OfflineModel
from firstword.runtime.asr.transducer import Transducer
from firstword.runtime.building.probe import probe_speech
from firstword.runtime.engines.base import Engine
from firstword.runtime.networks import ParakeetConfig
from firstword.runtime.packed import OFFLINE, Correction, FrontName, WeightBits

LONGEST_MS = 23_040
"""The longest clip that the second pass takes: 20 s between two cuts, and their context."""
_PROBE_SAMPLES = 70_001


class _PositionTable(nn.Module):
    """The projected positions of the longest clip, of which a shorter one takes the middle."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table)

    def forward(self, positions: Tensor) -> Tensor:
        count = positions.shape[0]
        return self.table.index_select(0, torch.arange(count) + (len(self.table) - count) // 2)


class RoundedOffline(nn.Module):
    """The offline model's encoder and head in int8, as exported: (1, T, width) frames to the head's output."""

    @torch.no_grad()
    def __init__(self, offline: OfflineParakeet, frames: int, weight_bits: WeightBits) -> None:
        super().__init__()
        same = {id(parameter): parameter for parameter in offline.parameters()}
        self.encoder, self.head = copy.deepcopy((offline.encoder, offline.head), same)
        positions = lay_out(torch.zeros(1, frames, offline.config.encoder.width), None, None, None).positions
        for parent in list(self.modules()):
            for name, layer in parent.named_children():
                if isinstance(parent, RelativePositions):
                    setattr(parent, name, _PositionTable(layer(positions)))
                elif isinstance(layer, nn.Linear):
                    setattr(parent, name, GroupProduct(layer.weight, layer.bias, weight_bits))
        self.subsampling = with_matmuls(offline.subsampling)
        self.transducer = rounded_transducer(offline.transducer) if offline.transducer else None

    def forward(self, frames: Tensor) -> Tensor:
        output = self.head(self.encoder(frames)[0])
        return output if self.transducer else output.log_softmax(-1)


def offline_tensors(rounded: RoundedOffline, offline: OfflineParakeet) -> dict[str, Tensor]:
    """What the packed file gains: all but the matrices and the predictor, which the streaming model has too."""
    shared = f".{Correction.SHARED}.", ".predictor."
    own = {name: tensor for name, tensor in rounded.state_dict().items() if not any(part in name for part in shared)}
    own[FrontName.MEL_WEIGHTS] = offline.filterbank.mel_weights
    return {OFFLINE + name: tensor for name, tensor in own.items()}


def offline_graphs(rounded: RoundedOffline, config: ParakeetConfig) -> Iterator[tuple[str, ir.Model]]:
    """The second pass's graphs, by their files' names."""
    features, frames = torch.zeros(1, 99, config.mels), torch.zeros(1, 11, config.encoder.width)
    any_length = ({1: Dim.DYNAMIC},)
    yield bundle.OFFLINE_FRONT, trace(rounded.subsampling, (features,), ["features"], ["frames"], any_length)
    yield bundle.OFFLINE_ENCODER, trace(rounded, (frames,), ["frames"], ["output"], any_length)
    if rounded.transducer:
        yield bundle.OFFLINE_JOINT, joint_graph(rounded.transducer)


@torch.no_grad()
def check_offline(folder: Path, manifest: bundle.ConvertedManifest, engine: Engine, offline: OfflineParakeet) -> None:
    """Check one engine's offline pass, from the samples on, against PyTorch's."""
    (audio,) = probe_speech(1, _PROBE_SAMPLES)
    expected = offline.whole(torch.from_numpy(audio))
    model = OfflineModel(folder, manifest, engine.offline_encoder(folder), None)
    got = model.output(audio, torch.get_num_threads(), threading.Event())
    require_close(f"the {engine.name} engine's second pass", got, expected, TOLERANCE["int8"], CONVERTED_SHARE["int8"])
    if offline.transducer:
        graphs = Transducer(folder, offline.transducer.config, "int8", threads=1).with_joint(
            folder / bundle.OFFLINE_JOINT
        )
        check_along(bundle.OFFLINE_JOINT, graphs, offline.transducer, expected, "int8")
