"""The graphs of a recogniser's bundle: one streaming step, a converted model's front end, and rescoring."""

from __future__ import annotations

from typing import Any

import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.export import Dim

from firstword.asr.models.attention import Chunking
from firstword.asr.models.conformer import BlockState, Conformer, EncoderState
from firstword.asr.models.decoder import Decoder
from firstword.asr.models.network import Network
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.export.tracing import trace
from firstword.runtime.bundle import STATISTICS, AsrManifest, State


class _StudentStep(nn.Module):
    """One streaming step of a new student, as exported: a window's samples and state, to outputs and new state."""

    def __init__(self, network: Network, chunking: Chunking) -> None:
        super().__init__()
        self.network, self.chunking = network, chunking

    def forward(self, samples: Tensor, offset: Tensor, states: list[list[Tensor]]) -> tuple[Tensor, ...]:
        state = _ring_state(offset, states, self.chunking.left_frames)
        log_probs, encoded, added = self.network(self.network.features(samples), self.chunking, state=state)
        return log_probs, encoded, *_stack_layers(added)


def _window_features(network: StreamingParakeet, samples: Tensor, statistics: Tensor) -> tuple[Tensor, Tensor]:
    """A window's normalised features, and the running norm's statistics for the next step.

    The next window begins a chunk later, so its statistics are those after a chunk of filterbank frames.
    """
    features, sums = network.norm(network.filterbank(samples), statistics)
    return features, sums[:, network.chunking.chunk_frames * network.config.subsampling - 1][None]


class _ConvertedFront(nn.Module):
    """A converted model's front end alone, as exported: a window's samples to the encoder's input frames."""

    def __init__(self, network: StreamingParakeet) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Tensor, statistics: Tensor) -> tuple[Tensor, Tensor]:
        features, statistics = _window_features(self.network, samples, statistics)
        return self.network.subsampling(features), statistics


class _ConvertedStep(nn.Module):
    """One streaming step of a converted model, as exported. Its last state is the running norm's statistics."""

    def __init__(self, network: StreamingParakeet) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Tensor, offset: Tensor, states: list[list[Tensor]]) -> tuple[Tensor, ...]:
        network = self.network
        *memory, (statistics,) = states
        features, statistics = _window_features(network, samples, statistics)
        log_probs, encoded, added = network(features, _ring_state(offset, memory, network.chunking.left_frames))
        return log_probs, encoded, *_stack_layers(added), statistics


def _ring_state(offset: Tensor, states: list[list[Tensor]], slots: int) -> EncoderState:
    """The encoder's state, from the runtime's ring buffers.

    `offset` counts each stream's frames so far. Frame n is in slot n mod L, which gives every slot's age.
    """
    ages = (offset[:, None] + (slots - 1 - torch.arange(slots))) % slots + 1
    blocks = [BlockState(*parts) for parts in zip(*states, strict=True)]
    return EncoderState(torch.where(ages <= offset[:, None], ages, 0), blocks)


def _stack_layers(added: list[BlockState]) -> list[Tensor]:
    """Each kind of state by layer. torch.stack would export as one more node for each layer."""
    return [torch.cat(layers).unflatten(0, (len(layers), layers[0].shape[0])) for layers in zip(*added, strict=True)]


class _Rescoring(nn.Module):
    """The attention decoder as exported: it scores several hypotheses against one utterance's encoded frames."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, encoded: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        return self.decoder(encoded, None, labels, lengths)


def chunking_of(manifest: AsrManifest) -> Chunking:
    timing = manifest.timing
    chunk, left = timing.chunk_ms // timing.frame_ms, timing.left_context_ms // timing.frame_ms
    return Chunking(chunk, left, timing.lookahead_frames, timing.revises)


def describe_states(encoder: Conformer, left_frames: int) -> list[State]:
    """The manifest's entries for what the encoder remembers between steps."""
    blocks = encoder.initial_state(1, left_frames).blocks
    return [
        State(name=name, layers=len(blocks), shape=list(tensor.shape[1:]), ring=name != "convolution")
        for name, tensor in blocks[0]._asdict().items()
    ]


def _step_signature(manifest: AsrManifest) -> tuple[tuple[Any, ...], list[str], list[str], Any]:
    """What `trace` needs for a step: example inputs, the inputs' and outputs' names, and the batch axes."""
    streams = 3
    batch = {0: Dim("batch")}
    states = [[torch.zeros(streams, *state.shape) for _ in range(state.layers)] for state in manifest.states]
    return (
        (torch.zeros(streams, manifest.window_samples), torch.zeros(streams, dtype=torch.long), states),
        ["samples", "offset", *(name for state in manifest.states for name in state.inputs)],
        ["frames" if manifest.transducer else "log_probs", "encoded", *(state.name for state in manifest.states)],
        (batch, batch, [[batch] * state.layers for state in manifest.states]),
    )


def step_graph(network: Network | StreamingParakeet, manifest: AsrManifest) -> ir.Model:
    """The ONNX graph of one streaming step, for any number of streams."""
    step = _StudentStep(network, chunking_of(manifest)) if isinstance(network, Network) else _ConvertedStep(network)
    return trace(step, *_step_signature(manifest))


def front_graph(network: StreamingParakeet, manifest: AsrManifest) -> ir.Model:
    """The ONNX graph of a converted model's front end, which feeds the compiled engine."""
    example = (torch.zeros(3, manifest.window_samples), torch.zeros(3, *manifest.states[-1].shape))
    batch = Dim("batch")
    inputs, outputs = ["samples", f"{STATISTICS}.0"], ["frames", STATISTICS]
    return trace(_ConvertedFront(network), example, inputs, outputs, ({0: batch}, {0: batch}))


def rescoring_graph(decoder: Decoder, width: int) -> ir.Model:
    """The ONNX graph of attention rescoring."""
    hypotheses = Dim("hypotheses")
    return trace(
        _Rescoring(decoder),
        (torch.zeros(1, 11, width), torch.zeros(3, 7, dtype=torch.long), torch.ones(3, dtype=torch.long)),
        ["encoded", "labels", "lengths"],
        ["scores"],
        ({1: Dim("frames")}, {0: hypotheses, 1: Dim("tokens")}, {0: hypotheses}),
    )
