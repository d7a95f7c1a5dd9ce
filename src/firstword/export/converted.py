"""Writes a converted network as a bundle.

Its products take ONNX Runtime's block-wise int8 form, in which every 128 weights, and every 128 inputs of one frame,
have a scale of their own. Parakeet's activations have outliers that a single scale cannot hold; this form needs no
calibration audio, and no stream depends on its batch.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.export.builder import as_int8
from firstword.export.bundle import write_manifest
from firstword.export.graphs import describe_states, ring_state, stacked, step_signature
from firstword.export.lowering import SpectrumProduct, trace_to_file
from firstword.export.parity import check_steps, probe_audio
from firstword.models.attention import RelativePositions, lay_out
from firstword.models.conformer import WindowTaps
from firstword.models.parakeet import EmphasisedSpectrum, Streaming
from firstword.runtime import bundle

_BLOCK = 128
_STATISTICS = "statistics"


class BlockProduct(nn.Module):
    """A linear layer as MatMulNBits. It can only be traced."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        blocks = F.pad(linear.weight, (0, -linear.in_features % _BLOCK)).unflatten(1, (-1, _BLOCK))
        integers, scales = as_int8(blocks.flatten(0, 1))
        self.register_buffer("integers", (integers.short() + 128).to(torch.uint8).view(blocks.shape))
        self.register_buffer("scales", scales.view(blocks.shape[:2]))
        self.bias, self._sizes = linear.bias, {"K": linear.in_features, "N": linear.out_features}

    def forward(self, frames: Tensor) -> Tensor:
        inputs: Any = frames, self.integers, self.scales, None, None, self.bias
        return torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            inputs,
            {**self._sizes, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4},
            dtype=frames.dtype,
            shape=(*frames.shape[:-1], self._sizes["N"]),
            version=1,
        )


class _TapSum(nn.Module):
    """`WindowTaps` as a weighted sum, which needs no transposing."""

    def __init__(self, layer: WindowTaps) -> None:
        super().__init__()
        self.taps, self.bias = nn.Parameter(layer.weight.permute(2, 1, 0).contiguous()), layer.bias

    def forward(self, frames: Tensor) -> Tensor:
        return (frames[:, None] * self.taps).sum(2) + self.bias


class _Table(nn.Module):
    """The projected positions, which are the same at every step."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table)

    def forward(self, _: Tensor) -> Tensor:
        return self.table


class _Step(nn.Module):
    def __init__(self, network: Streaming) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Tensor, offset: Tensor, states: list[list[Tensor]]) -> tuple[Tensor, ...]:
        """The next window begins a chunk later, so its statistics are those after a chunk of filterbank frames."""
        network, (*memory, (statistics,)) = self.network, states
        features, sums = network.norm(network.filterbank(samples), statistics)
        log_probs, encoded, added = network(features, ring_state(offset, memory, network.chunking.left_frames))
        passed = network.chunking.chunk_frames * network.config.subsampling
        return log_probs, encoded, *stacked(added), sums[:, passed - 1][None]


def describe(
    network: Streaming,
    tokens: list[str],
    flush_ms: int,
    decoding: bundle.Decoding,
    made: dict[str, Any],
    licences: Sequence[str] = (),
) -> bundle.AsrManifest:
    config, (chunk, left, _) = network.config, network.chunking
    with torch.device("meta"):
        plain = Streaming(config, network.chunking)  # what adapters left frozen is no parameter of `network`
    statistics = bundle.State(name=_STATISTICS, layers=1, shape=[2 + config.mels], ring=False)
    return bundle.AsrManifest(
        parameters=sum(parameter.numel() for parameter in plain.parameters()),
        front_end=bundle.FrontEnd(
            features=f"nemo-fbank-{config.mels}",
            left_samples=network.left_samples,
            right_samples=network.right_samples,
        ),
        timing=bundle.Timing(
            frame_ms=config.frame_ms,
            chunk_ms=chunk * config.frame_ms,
            left_context_ms=left * config.frame_ms,
            flush_ms=flush_ms,
        ),
        states=[*describe_states(network.encoder, left), statistics],
        precision="int8",
        rescoring=False,
        decoding=decoding,
        network=config.model_dump(),
        made=made,
        licences=list(licences),
        tokens=tokens,
    )


@torch.no_grad()
def write_bundle(folder: Path, network: Streaming, manifest: bundle.AsrManifest, float32: bool = False) -> None:
    """Fill a new folder, and check it against `network`. Call it inside `staged`, so a failure leaves nothing."""
    folder.mkdir(exist_ok=True)
    write_manifest(folder, manifest)
    precisions: list[bundle.Precision] = ["int8", "float32"] if float32 else ["int8"]
    for precision in precisions:
        step = _Step(_lowered(network, precision == "int8"))
        trace_to_file(folder / bundle.ENCODERS[precision], step, *step_signature(manifest))
    steps = max(3 * network.chunking.left_frames // (2 * network.chunking.chunk_frames), 16)  # so that the ring wraps
    audio = probe_audio(3, steps * manifest.step_samples)
    check_steps(folder, precisions, audio, network(network.features(torch.from_numpy(audio))))


def _lowered(network: Streaming, int8: bool) -> Streaming:
    """A copy that shares the weights which it does not replace."""
    network = copy.deepcopy(network, {id(parameter): parameter for parameter in network.parameters()})
    window = torch.zeros(1, network.chunking.window_frames, network.config.encoder.width)
    positions = lay_out(window, network.chunking, None, None).positions
    for path, parent in list(network.named_modules()):
        for name, layer in parent.named_children():
            if isinstance(parent, RelativePositions):
                setattr(parent, name, _Table(layer(positions)))
            elif isinstance(layer, nn.Linear) and int8 and not path.startswith("subsampling"):
                setattr(parent, name, BlockProduct(layer))
            elif isinstance(layer, WindowTaps):
                setattr(parent, name, _TapSum(layer))
            elif isinstance(layer, EmphasisedSpectrum):
                setattr(parent, name, SpectrumProduct(layer))
    return network
