"""The Conformer encoder: teacher and student, whole utterances and single chunks."""

from __future__ import annotations

from contextlib import nullcontext
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.models.attention import Chunking, Layout, SelfAttention, lay_out
from firstword.models.config import EncoderConfig


class BlockState(NamedTuple):
    """What a block remembers of earlier frames."""

    keys: Tensor
    """(B, heads, frames, width / heads)"""
    values: Tensor
    """As `keys`."""
    convolution: Tensor
    """(B, kernel - 1, width): the depthwise convolution's last inputs."""


class EncoderState(NamedTuple):
    """A stream's memory, of fixed size. Its slots may be in any order, so a runtime can keep them in a ring."""

    ages: Tensor
    """(B, L): how many frames ago each slot was filled; 0 for an empty one."""
    blocks: list[BlockState]

    def after(self, added: list[BlockState]) -> EncoderState:
        """The state once the frames that gave `added` have passed, oldest slot first."""
        count, slots = added[0].keys.shape[2], self.ages.shape[1]
        newest = torch.arange(count, 0, -1, device=self.ages.device).expand(self.ages.shape[0], -1)
        ages = torch.cat([torch.where(self.ages > 0, self.ages + count, 0), newest], 1)[:, -slots:]
        blocks = [
            BlockState(
                torch.cat([old.keys, new.keys], 2)[:, :, -slots:],
                torch.cat([old.values, new.values], 2)[:, :, -slots:],
                new.convolution,
            )
            for old, new in zip(self.blocks, added, strict=True)
        ]
        return EncoderState(ages, blocks)


class Dropout(nn.Dropout):
    """Takes four masks from each random number: on a CPU, nn.Dropout's draws cost a tenth of a small model's step."""

    def forward(self, frames: Tensor) -> Tensor:
        if not (self.training and self.p and frames.is_cpu):
            return super().forward(frames)
        draws = torch.empty(frames.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: frames.numel()].view(frames.shape) >= int(self.p * 2**16) - 2**15
        return frames * kept.view(torch.uint8).to(frames.dtype) / (1 - self.p)


class FrozenBatchNorm(nn.Module):
    """Batch norm with its statistics folded in, so that no frame depends on its batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, frames: Tensor) -> Tensor:
        return frames * self.weight + self.bias


class Depthwise(nn.Module):
    """An unpadded convolution of each channel over time: (B, T + kernel - 1, width) to (B, T, width)."""

    def __init__(self, width: int, kernel: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width, kernel).uniform_(-1, 1) / kernel**0.5)
        self.bias = nn.Parameter(torch.zeros(width)) if bias else None

    def forward(self, frames: Tensor) -> Tensor:
        image = frames[:, None].permute(0, 3, 1, 2)  # as a channels-last image it needs no copy
        width = len(self.weight)
        # In bfloat16, PyTorch 2.13's CPU kernel compiler loops for ever on a long kernel at some of these widths.
        in_float32 = frames.is_cpu and (width < 64 or width % 32 != 0)
        with torch.autocast("cpu", enabled=False) if in_float32 else nullcontext():
            image = F.conv2d(
                image.float() if in_float32 else image, self.weight[:, None, None], self.bias, groups=width
            )
        return image.permute(0, 2, 3, 1)[:, 0]


class Convolution(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.future = (config.kernel - 1) // 2 if config.convolution == "centred" else 0
        self.history = config.kernel - 1 - self.future
        self.expand = nn.Linear(config.width, 2 * config.width)
        self.depthwise = Depthwise(config.width, config.kernel)
        self.norm = nn.LayerNorm(config.width) if config.convolution_norm == "layer" else FrozenBatchNorm(config.width)
        self.output = nn.Linear(config.width, config.width)

    def forward(self, frames: Tensor, real: Tensor | None, past: Tensor | None) -> tuple[Tensor, Tensor]:
        gated = F.glu(self.expand(frames))
        if self.future and real is not None:
            gated = gated * real[..., None]
        seen = F.pad(gated, (0, 0, self.history, 0)) if past is None else torch.cat([past, gated], 1)
        mixed = self.depthwise(F.pad(seen, (0, 0, 0, self.future)) if self.future else seen)
        return self.output(F.silu(self.norm(mixed))), seen[:, -self.history :]


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, hidden)
        self.output = nn.Linear(hidden, width)

    def forward(self, frames: Tensor) -> Tensor:
        return self.output(F.silu(self.expand(self.norm(frames))))


class Block(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.before = FeedForward(config.width, config.feed_forward)
        self.attention_norm = nn.LayerNorm(config.width)
        self.attention = SelfAttention(config.width, config.heads)
        self.convolution_norm = nn.LayerNorm(config.width)
        self.convolution = Convolution(config)
        self.after = FeedForward(config.width, config.feed_forward)
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)

    def forward(
        self, frames: Tensor, layout: Layout, real: Tensor | None, state: BlockState | None
    ) -> tuple[Tensor, BlockState]:
        frames = frames + 0.5 * self.dropout(self.before(frames))
        past = None if state is None else (state.keys, state.values)
        attended, keys, values = self.attention(self.attention_norm(frames), layout, past)
        frames = frames + self.dropout(attended)
        history = None if state is None else state.convolution
        convolved, history = self.convolution(self.convolution_norm(frames), real, history)
        frames = frames + self.dropout(convolved)
        frames = frames + 0.5 * self.dropout(self.after(frames))
        return self.norm(frames), BlockState(keys, values, history)


class Conformer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))

    def initial_state(self, batch: int, left_frames: int) -> EncoderState:
        config = self.config
        memory = (batch, config.heads, left_frames, config.width // config.heads)
        history = (batch, config.kernel - 1, config.width)
        blocks = [BlockState(torch.zeros(memory), torch.zeros(memory), torch.zeros(history)) for _ in self.blocks]
        return EncoderState(torch.zeros(batch, left_frames, dtype=torch.long), blocks)

    def forward(
        self,
        frames: Tensor,
        chunking: Chunking | None = None,
        lengths: Tensor | None = None,
        state: EncoderState | None = None,
    ) -> tuple[Tensor, list[BlockState]]:
        """(B, T, width) to the same, and what these frames add to the state (see `EncoderState.after`).

        Without `state` the frames start a stream. Without `chunking` they have full context.
        """
        real = None if lengths is None else torch.arange(frames.shape[1], device=frames.device) < lengths[:, None]
        layout = lay_out(frames, chunking, real, None if state is None else state.ages)
        added = []
        for index, block in enumerate(self.blocks):
            frames, memory = block(frames, layout, real, None if state is None else state.blocks[index])
            added.append(memory)
        return frames, added
