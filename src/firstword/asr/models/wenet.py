"""WeNet's Conformer, out of our own parts. It runs with full context only."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.asr.models.attention import Layout, RelativePositions, sinusoids
from firstword.asr.models.conformer import Block, Conformer
from firstword.asr.models.frontend import MELS, Filterbank, Subsampling
from firstword.runtime.networks import EncoderConfig

NYQUIST_HZ = 8000.0


class AbsolutePositions(RelativePositions):
    """WeNet's position term, which depends on where the key is and not on its distance from the query.

    WeNet leaves out Transformer-XL's shift.
    """

    def forward(self, queries: Tensor, layout: Layout) -> Tensor:
        _, heads, count, size = queries.shape
        table = self.project(sinusoids(torch.arange(count, device=queries.device), heads * size))
        return (queries + self.bias) @ table.view(count, heads, size).permute(1, 2, 0)


class Wenet(nn.Module):
    """A WeNet model's front end, Conformer encoder and CTC head, for whole utterances."""

    mean: Tensor
    scale: Tensor

    def __init__(self, config: EncoderConfig, classes: int) -> None:
        super().__init__()
        self.config = config
        self.filterbank = Filterbank(NYQUIST_HZ)
        self.register_buffer("mean", torch.zeros(MELS))
        self.register_buffer("scale", torch.ones(MELS))
        self.subsampling = Subsampling(config.subsampling_channels, config.width)
        self.encoder = Conformer(config)
        self._blocks = [block for block in self.encoder.blocks if isinstance(block, Block)]
        for block in self._blocks:
            block.attention.positions = AbsolutePositions(config.width, config.heads)
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, classes)

    def forward(self, features: Tensor) -> Tensor:
        """One clip's (N, 80) filterbanks, before normalisation, to (T, C) log-probabilities."""
        frames = self.subsampling((features[None] - self.mean) * self.scale) * self.config.width**0.5
        with torch.device(frames.device):
            state = self.encoder.initial_state(1, 0)
        if self.config.convolution == "causal":  # WeNet pads before the gate, so the start holds the gated bias
            for block, (_, _, history) in zip(self._blocks, state.blocks, strict=True):
                history += F.glu(block.convolution.expand.bias)
        return self.head(self.norm(self.encoder(frames, state=state)[0]))[0].log_softmax(-1)
