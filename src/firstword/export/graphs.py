"""The two graphs of a bundle: one streaming step, and the second pass."""

from __future__ import annotations

from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from firstword.export.lowering import trace
from firstword.models.attention import Chunking
from firstword.models.conformer import BlockState, Conformer, EncoderState
from firstword.models.decoder import Decoder
from firstword.models.network import Network
from firstword.runtime.bundle import Manifest, State


class _Step(nn.Module):
    def __init__(self, network: Network, chunking: Chunking) -> None:
        super().__init__()
        self.network, self.chunking = network, chunking

    def forward(self, samples: Tensor, offset: Tensor, states: list[list[Tensor]]) -> tuple[Tensor, ...]:
        state = ring_state(offset, states, self.chunking.left_frames)
        log_probs, encoded, added = self.network(self.network.features(samples), self.chunking, state=state)
        return log_probs, encoded, *stacked(added)


def ring_state(offset: Tensor, states: list[list[Tensor]], slots: int) -> EncoderState:
    """`offset` counts each stream's frames so far. Frame n is in slot n mod L, which gives every slot's age."""
    ages = (offset[:, None] + (slots - 1 - torch.arange(slots))) % slots + 1
    blocks = [BlockState(*parts) for parts in zip(*states, strict=True)]
    return EncoderState(torch.where(ages <= offset[:, None], ages, 0), blocks)


def stacked(added: list[BlockState]) -> list[Tensor]:
    """Each kind of state by layer. torch.stack would export as one more node for each layer."""
    return [torch.cat(layers).unflatten(0, (len(layers), layers[0].shape[0])) for layers in zip(*added, strict=True)]


class _SecondPass(nn.Module):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, encoded: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        return self.decoder(encoded, None, labels, lengths)


def chunking_of(manifest: Manifest) -> Chunking:
    timing = manifest.timing
    return Chunking(timing.chunk_ms // timing.frame_ms, timing.left_context_ms // timing.frame_ms)


def describe_states(encoder: Conformer, left_frames: int) -> list[State]:
    blocks = encoder.initial_state(1, left_frames).blocks
    return [
        State(name=name, layers=len(blocks), shape=list(tensor.shape[1:]), ring=name != "convolution")
        for name, tensor in blocks[0]._asdict().items()
    ]


def step_signature(manifest: Manifest) -> tuple[tuple[Any, ...], list[str], list[str], Any]:
    """What `trace` needs for a step: example inputs, the inputs' and outputs' names, and the batch axes."""
    rows, batch = 3, {0: Dim("batch")}
    states = [[torch.zeros(rows, *state.shape) for _ in range(state.layers)] for state in manifest.states]
    return (
        (torch.zeros(rows, manifest.window_samples), torch.zeros(rows, dtype=torch.long), states),
        ["samples", "offset", *(name for state in manifest.states for name in state.inputs)],
        ["log_probs", "encoded", *(state.name for state in manifest.states)],
        (batch, batch, [[batch] * state.layers for state in manifest.states]),
    )


def step_graph(network: Network, manifest: Manifest) -> onnx.ModelProto:
    return trace(_Step(network, chunking_of(manifest)), *step_signature(manifest))


def second_pass_graph(decoder: Decoder, width: int) -> onnx.ModelProto:
    hypotheses = Dim("hypotheses")
    return trace(
        _SecondPass(decoder),
        (torch.zeros(1, 11, width), torch.zeros(3, 7, dtype=torch.long), torch.ones(3, dtype=torch.long)),
        ["encoded", "labels", "lengths"],
        ["scores"],
        ({1: Dim("frames")}, {0: hypotheses, 1: Dim("tokens")}, {0: hypotheses}),
    )
