"""The attention decoder of U2++: one Transformer that reads left to right, and one right to left."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.asr.models.attention import MASKED, sinusoids
from firstword.asr.models.conformer import Dropout, FeedForward
from firstword.runtime.networks import NetworkConfig

EDGE = 0
"""The CTC blank, which no transcript contains, starts and ends each sequence."""


class Attention(nn.Module):
    """The decoder's multi-head attention, after a layer norm: self-attention or cross-attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor, source: Tensor | None, mask: Tensor | None) -> Tensor:
        """(B, U, width) attending to a (B or 1, T, width) source, or with None to themselves."""
        tokens = self.norm(tokens)
        queries = self.query(tokens).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        pairs = self.key_value(tokens if source is None else source).unflatten(-1, (2 * self.heads, -1))
        keys, values = pairs.transpose(1, 2).split(self.heads, 1)
        scores = queries * queries.shape[-1] ** -0.5 @ keys.transpose(2, 3)
        weights = (scores if mask is None else scores + mask.to(scores.dtype)).softmax(-1)
        return self.output((weights @ values).transpose(1, 2).flatten(2))


class DecoderBlock(nn.Module):
    """One Transformer decoder block: causal self-attention, attention to the encoded frames, and feed-forward."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.own = Attention(config.encoder.width, config.encoder.heads)
        self.cross = Attention(config.encoder.width, config.encoder.heads)
        self.feed_forward = FeedForward(config.encoder.width, config.decoder.feed_forward)
        self.dropout = Dropout(config.encoder.dropout)

    def forward(self, tokens: Tensor, future: Tensor, encoded: Tensor, padding: Tensor | None) -> Tensor:
        tokens = tokens + self.dropout(self.own(tokens, None, future))
        tokens = tokens + self.dropout(self.cross(tokens, encoded, padding))
        return tokens + self.dropout(self.feed_forward(tokens))


class OneWayDecoder(nn.Module):
    """A Transformer decoder that predicts each token from those before it and the encoded frames."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.classes, config.encoder.width)
        self.blocks = nn.ModuleList(DecoderBlock(config) for _ in range(config.decoder.blocks))
        self.norm = nn.LayerNorm(config.encoder.width)
        self.output = nn.Linear(config.encoder.width, config.classes)

    def forward(self, targets: Tensor, encoded: Tensor, padding: Tensor | None) -> Tensor:
        """Log-probabilities (B, U, C) for each of `targets` (B, U), given those before it."""
        positions = torch.arange(targets.shape[1], device=targets.device)
        tokens = self.embedding(F.pad(targets, (1, 0), value=EDGE)[:, :-1]) + sinusoids(positions, encoded.shape[2])
        future = torch.where(positions > positions[:, None], MASKED, 0.0)
        for block in self.blocks:
            tokens = block(tokens, future, encoded, padding)
        return self.output(self.norm(tokens)).float().log_softmax(-1)


class Decoder(nn.Module):
    """The bidirectional attention decoder, which scores whole labels for the attention loss and for rescoring."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.left_to_right = OneWayDecoder(config)
        self.right_to_left = OneWayDecoder(config)

    def forward(
        self, encoded: Tensor, frames: Tensor | None, labels: Tensor, lengths: Tensor, smoothing: float = 0.0
    ) -> Tensor:
        """The log-likelihood of each label and its end, as (2, B): left to right, then right to left.

        Args:
            encoded: (B, T, width), or (1, T, width) to score B hypotheses of one utterance.
            frames: (B,) real frames, or None when all are.
            labels: (B, U), padded with EDGE to more than the longest.
            lengths: (B,) tokens in each label.
            smoothing: the share of each target that is spread over all classes.
        """
        times = torch.arange(encoded.shape[1], device=encoded.device)
        encoded = encoded + sinusoids(times, encoded.shape[2])  # the encoder's own positions are only relative
        padding = None if frames is None else torch.where(times < frames[:, None, None, None], 0.0, MASKED)
        positions = torch.arange(labels.shape[1], device=labels.device)
        ends = lengths[:, None]
        backwards = labels.gather(1, torch.where(positions < ends, ends - 1 - positions, positions))
        scores = []
        for decoder, targets in (self.left_to_right, labels), (self.right_to_left, backwards):
            log_probs = decoder(targets, encoded, padding)
            token_scores = log_probs.gather(2, targets[..., None])[..., 0]
            if smoothing:
                token_scores = (1 - smoothing) * token_scores + smoothing * log_probs.mean(2)
            scores.append((token_scores * (positions <= ends)).sum(1))
        return torch.stack(scores)
