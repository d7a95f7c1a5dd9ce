"""Writes a converted network as a bundle. Its int8 graph and the compiled engine read the same file of weights."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from firstword.export.bundle import write_manifest
from firstword.export.graphs import describe_states, ring_state, stacked, step_signature
from firstword.export.lowering import SpectrumProduct, trace, trace_to_file
from firstword.export.packed import for_one_window
from firstword.export.parity import check_steps, probe_audio
from firstword.models.parakeet import Streaming
from firstword.runtime import bundle
from firstword.runtime.checksums import write_checksums
from firstword.weights import save_network


def _features(network: Streaming, samples: Tensor, statistics: Tensor) -> tuple[Tensor, Tensor]:
    """The next window begins a chunk later, so its statistics are those after a chunk of filterbank frames."""
    features, sums = network.norm(network.filterbank(samples), statistics)
    return features, sums[:, network.chunking.chunk_frames * network.config.subsampling - 1][None]


class _Front(nn.Module):
    def __init__(self, network: Streaming) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Tensor, statistics: Tensor) -> tuple[Tensor, Tensor]:
        features, statistics = _features(self.network, samples, statistics)
        return self.network.subsampling(features), statistics


class _Step(nn.Module):
    def __init__(self, network: Streaming) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Tensor, offset: Tensor, states: list[list[Tensor]]) -> tuple[Tensor, ...]:
        network, (*memory, (statistics,)) = self.network, states
        features, statistics = _features(network, samples, statistics)
        log_probs, encoded, added = network(features, ring_state(offset, memory, network.chunking.left_frames))
        return log_probs, encoded, *stacked(added), statistics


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
    statistics = bundle.State(name=bundle.STATISTICS, layers=1, shape=[2 + config.mels], ring=False)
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
    _write_graphs(folder, network, manifest, float32)
    write_checksums(folder)
    steps = max(3 * network.chunking.left_frames // (2 * network.chunking.chunk_frames), 16)  # so that the ring wraps
    audio = probe_audio(3, steps * manifest.step_samples)
    check_steps(folder, bundle.precisions(folder), audio, network(network.features(torch.from_numpy(audio))))


def _write_graphs(folder: Path, network: Streaming, manifest: bundle.AsrManifest, float32: bool) -> None:
    step = copy.deepcopy(network, {id(parameter): parameter for parameter in network.parameters()})
    step.filterbank.spectrum = SpectrumProduct(network.filterbank.spectrum)  # type: ignore[assignment]
    example = torch.zeros(3, manifest.window_samples), torch.zeros(3, *manifest.states[-1].shape)
    names, batch = (["samples", f"{bundle.STATISTICS}.0"], ["frames", bundle.STATISTICS]), {0: Dim("batch")}
    onnx.save(trace(_Front(step), example, *names, (batch, batch)), folder / bundle.FRONT)

    precisions: list[bundle.Precision] = ["int8", "float32"] if float32 else ["int8"]
    for precision in precisions:
        parts, shared = for_one_window(network.encoder, network.head, network.chunking, precision == "int8"), None
        for name, part in parts.items():
            setattr(step, name, part)
        if precision == "int8":
            save_network(parts, shared := folder / bundle.PACKED)
        trace_to_file(folder / bundle.ENCODERS[precision], shared, _Step(step), *step_signature(manifest))
