"""The Conformer encoder: teacher and student, whole utterances and single chunks."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.asr.models.attention import Chunking, Layout, SelfAttention, lay_out
from firstword.depthwise import Depthwise
from firstword.runtime.networks import EncoderConfig


class BlockState(NamedTuple):
    """What a block remembers of earlier frames."""

    keys: Tensor
    """(B, heads, frames, width / heads)"""
    values: Tensor
    """As `keys`."""
    convolution: Tensor
    """(B, history, width): the depthwise convolution's last inputs."""


class EncoderState(NamedTuple):
    """A stream's memory, of fixed size. Its slots may be in any order, so a runtime can keep them in a ring."""

    ages: Tensor
    """(B, L): how many frames ago each slot was filled; 0 for an empty one."""
    blocks: list[BlockState]

    def after(self, added: list[BlockState]) -> EncoderState:
        """The state once the frames that gave `added` have passed, oldest slot first."""
        count = added[0].keys.shape[2]
        slots = self.ages.shape[1]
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
    """Dropout that is cheaper on a CPU: it takes four mask values from each random number.

    There, nn.Dropout's draws cost a tenth of a small model's training step.
    """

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


_NORMS = {"layer": nn.LayerNorm, "frozen_batch": FrozenBatchNorm, "none": nn.Identity}


class WindowTaps(nn.Module):
    """A depthwise convolution with a kernel for each place in a window.

    Each place sees a different share of the future. (B, history + window, width) to (B, window, width).
    """

    def __init__(self, width: int, history: int, window: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width, history + window, window))
        self.bias = nn.Parameter(torch.zeros(window, width))

    def forward(self, frames: Tensor) -> Tensor:
        by_channel = frames.flatten(0, 1).T.contiguous().unflatten(1, frames.shape[:2])
        mixed = by_channel @ self.weight
        if mixed.requires_grad:  # given a transposed gradient, PyTorch would copy and multiply one channel at a time
            mixed.register_hook(Tensor.contiguous)
        mixed = mixed.flatten(1).T.contiguous()
        return mixed.unflatten(0, (len(frames), -1)) + self.bias.to(mixed.dtype)


class Convolution(nn.Module):
    """The Conformer's convolution module: a gated linear unit, a depthwise convolution, a norm and a projection."""

    depthwise: nn.Module

    def __init__(self, config: EncoderConfig, windows: Chunking | None = None) -> None:
        """With `windows`, a centred convolution reads no further than the end of each window."""
        super().__init__()
        self.windows = windows
        self.history, self.future = config.history, config.kernel - 1 - config.history
        self.expand = nn.Linear(config.width, 2 * config.width)
        if windows is None:
            self.depthwise = Depthwise(config.width, config.kernel)
        else:
            self.depthwise = WindowTaps(config.width, self.history, windows.window_frames)
        self.norm = _NORMS[config.convolution_norm](config.width)
        self.output = nn.Linear(config.width, config.width)

    def forward(self, frames: Tensor, real: Tensor | None, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """(B, T, width) to the same, and the history that is the next call's `past`. `real` is false over padding."""
        gated = F.glu(self.expand(frames))
        if self.future and real is not None:
            gated = gated * real[..., None]
        kept = self.windows.kept(gated) if self.windows else gated
        with_history = F.pad(kept, (0, 0, self.history, 0)) if past is None else torch.cat([past, kept], 1)
        if self.windows is None:
            mixed = self.depthwise(F.pad(with_history, (0, 0, 0, self.future)) if self.future else with_history)
        elif past is not None and gated.shape[1] == self.windows.window_frames:
            mixed = self.depthwise(torch.cat([past, gated], 1))
        else:
            windows = gated.unflatten(1, (-1, self.windows.window_frames))
            before = with_history[:, :-1].unfold(1, self.history, self.windows.chunk_frames).movedim(-1, 2)
            mixed = self.depthwise(torch.cat([before, windows], 2).flatten(0, 1)).reshape_as(gated)
        return self.output(F.silu(self.norm(mixed))), with_history[:, -self.history :]


class FeedForward(nn.Module):
    """The Conformer's feed-forward module: a layer norm, then two linear layers with a SiLU between them."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, hidden)
        self.output = nn.Linear(hidden, width)

    def forward(self, frames: Tensor) -> Tensor:
        return self.output(F.silu(self.expand(self.norm(frames))))


class Block(nn.Module):
    """One Conformer block: self-attention and convolution, between two feed-forward modules at half weight."""

    def __init__(self, config: EncoderConfig, windows: Chunking | None = None) -> None:
        super().__init__()
        self.before = FeedForward(config.width, config.feed_forward)
        self.attention_norm = nn.LayerNorm(config.width)
        self.attention = SelfAttention(config.width, config.heads)
        self.convolution_norm = nn.LayerNorm(config.width)
        self.convolution = Convolution(config, windows)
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
    """The encoder: a stack of Conformer blocks, which runs whole utterances or a stream's chunks."""

    def __init__(self, config: EncoderConfig, windows: Chunking | None = None) -> None:
        super().__init__()
        self.config = config
        self.blocks = nn.ModuleList(Block(config, windows) for _ in range(config.blocks))

    def initial_state(self, batch: int, left_frames: int) -> EncoderState:
        config = self.config
        memory = (batch, config.heads, left_frames, config.width // config.heads)
        history = (batch, config.history, config.width)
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

        Without `state` the frames start a stream. Without `chunking` they have full context. With look-ahead
        they are whole chunks and then one look-ahead, and the output is as `Chunking.output` says.
        """
        windows = chunking or Chunking(frames.shape[1], 0)
        real = None if lengths is None else torch.arange(frames.shape[1], device=frames.device) < lengths[:, None]
        frames = windows.spread(frames)
        real = None if real is None else windows.spread(real)
        layout = lay_out(frames, chunking, real, None if state is None else state.ages)
        added = []
        for index, block in enumerate(self.blocks):
            frames, (keys, values, history) = block(frames, layout, real, state and state.blocks[index])
            added.append(BlockState(windows.kept(keys, 2), windows.kept(values, 2), history))
        return windows.output(frames), added
