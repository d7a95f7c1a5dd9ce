"""Self-attention over chunks, with relative positions."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

MASKED = -1e4
"""Added to a score to hide its key."""


class Chunking(NamedTuple):
    """The sizes, in frames, that limit what a streaming encoder's attention sees.

    A frame sees its own chunk, `left_frames` before that chunk, and `lookahead_frames` after it.

    A chunk and its look-ahead make a window, and every layer runs the whole window. Only the chunk is kept and
    remembered, so the look-ahead does not add up over the layers.
    """

    chunk_frames: int
    left_frames: int
    lookahead_frames: int = 0
    revises: bool = False
    """Whether the look-ahead's frames are output too. They give provisional text, which the next window revises."""

    @property
    def window_frames(self) -> int:
        return self.chunk_frames + self.lookahead_frames

    def spread(self, frames: Tensor) -> Tensor:
        """Cut (B, whole chunks and one look-ahead, ...) into its windows, which are laid end to end."""
        if not self.lookahead_frames or frames.shape[1] == self.window_frames:
            return frames
        return frames.unfold(1, self.window_frames, self.chunk_frames).movedim(-1, 2).flatten(1, 2)

    def kept(self, rows: Tensor, axis: int = 1) -> Tensor:
        """Drop the look-ahead from windows that lie end to end, which leaves their chunks."""
        if not self.lookahead_frames:
            return rows
        if rows.shape[axis] == self.window_frames:
            return rows.narrow(axis, 0, self.chunk_frames)
        windows = rows.unflatten(axis, (-1, self.window_frames))
        return windows.narrow(axis + 1, 0, self.chunk_frames).flatten(axis, axis + 1)

    def output(self, rows: Tensor) -> Tensor:
        """Of (B, windows end to end, ...), the frames that a stream's search is given."""
        return rows if self.revises else self.kept(rows)

    def readings(self, output: Tensor) -> list[Tensor]:
        """Sort `output` into whole readings of the audio: the chunks, and then each with a chunk less of look-ahead.

        Reading r starts r chunks into the audio.
        """
        if not self.revises:
            return [output]
        windows = output.unflatten(1, (-1, self.window_frames))
        return [part.flatten(1, 2) for part in windows.split(self.chunk_frames, 2)]


class Layout(NamedTuple):
    """The attention mask and relative positions of one pass. They are worked out once, and every block shares them."""

    mask: Tensor
    """(B, 1, T, K): 0 where a key is seen, else HIDDEN."""
    offsets: Tensor
    """(B or 1, 1, T, K): each pair's row in `positions`."""
    positions: Tensor
    """(R, width): the sinusoid of each distance from key to query that can be seen."""


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(N,) to (N, width), sine and cosine interleaved."""
    angles = positions[:, None].float() * 10000.0 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def lay_out(frames: Tensor, chunking: Chunking | None, real: Tensor | None, ages: Tensor | None) -> Layout:
    """Work out which keys each query sees, and how far away they are.

    The keys are a stream's L remembered frames, if any, and then the T new ones.

    Args:
        frames: (B, T, width), starting at a chunk's edge; with look-ahead, windows end to end.
        chunking: None lets every frame see every other.
        real: (B, T), false over padding.
        ages: (B, L), how many frames before the first new one each remembered frame lies; 0 if there is none.
    """
    _, count, width = frames.shape
    chunk, left, lookahead, _ = chunking or Chunking(count, 0)
    indices = torch.arange(count, device=frames.device)
    chunk_start = indices // (chunk + lookahead) * chunk
    place = indices - indices // (chunk + lookahead) * (chunk + lookahead)  # % by a varying length does not export
    query = chunk_start + place
    key = query[None]
    same_window = chunk_start[:, None] == chunk_start
    in_chunk = place < chunk
    exists = torch.ones_like(key, dtype=torch.bool) if real is None else real
    if ages is not None:
        key = torch.cat([-ages, key.expand(ages.shape[0], -1)], 1)
        exists = torch.cat([ages > 0, exists.expand(ages.shape[0], -1)], 1)
        same_window = torch.cat([same_window.new_zeros(count, ages.shape[1]), same_window], 1)
        in_chunk = torch.cat([in_chunk.new_ones(ages.shape[1]), in_chunk])
    key = key[:, None, None]
    exists = exists[:, None, None]
    query = query[:, None]
    chunk_start = chunk_start[:, None]
    visible = exists & (same_window | in_chunk & (key >= chunk_start - left) & (key < chunk_start))
    nearest, farthest = 1 - chunk - lookahead, left + chunk + lookahead - 1
    return Layout(
        torch.where(visible, 0.0, MASKED),
        (query - key).clamp(nearest, farthest) - nearest,
        sinusoids(torch.arange(nearest, farthest + 1, device=frames.device), width),
    )


class RelativePositions(nn.Module):
    """The position term of Transformer-XL, which depends only on the distance from key to query."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(heads, 1, width // heads))

    def forward(self, queries: Tensor, layout: Layout) -> Tensor:
        """(B, H, T, D) to scores (B, H, T, K)."""
        batch, heads, count, size = queries.shape
        table = self.project(layout.positions).view(-1, heads, size).permute(1, 2, 0)
        by_distance = (queries + self.bias.to(queries.dtype)) @ table
        return by_distance.gather(-1, layout.offsets.expand(batch, heads, count, -1))


class SelfAttention(nn.Module):
    """Multi-head self-attention with relative positions, over new frames and a cache of keys and values."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.content_bias = nn.Parameter(torch.zeros(heads, 1, width // heads))
        self.positions = RelativePositions(width, heads)
        self.output = nn.Linear(width, width)

    def forward(
        self, frames: Tensor, layout: Layout, past: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(B, T, width) and remembered keys and values (B, H, L, D), to frames and their own keys and values.

        Remembered and new keys are scored apart: joining them would copy the whole memory at every step.
        """
        projected = self.query_key_value(frames).unflatten(-1, (3 * self.heads, -1)).transpose(1, 2)
        queries, keys, values = projected.split(self.heads, 1)
        biased = queries + self.content_bias.to(queries.dtype)
        scores = biased @ keys.transpose(2, 3)
        if past is not None:
            scores = torch.cat([biased @ past[0].transpose(2, 3), scores], -1)
        scores = (scores + self.positions(queries, layout)) * queries.shape[-1] ** -0.5
        weights = (scores + layout.mask.to(scores.dtype)).softmax(-1)
        if past is None:
            mixed = weights @ values
        else:
            old, new = weights.split([past[1].shape[2], values.shape[2]], -1)
            mixed = old @ past[1] + new @ values
        return self.output(mixed.transpose(1, 2).flatten(2)), keys, values
