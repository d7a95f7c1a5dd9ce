"""The two keyword students: causal CNNs that give class logits every 20 ms, and start from zero state.

Neither has batch norm, so a clip's output never depends on its batch.
"""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.depthwise import Depthwise
from firstword.kws.models.logmel import BANDS, STEP_FRAMES, STEP_MS
from firstword.runtime.networks import FAST_BLOCKS, StudentConfig

PATCH_BANDS, PATCH_STRIDE = 8, 4


class Student(nn.Module):
    """The base class of the keyword students: a causal encoder of log-mels, under a linear head."""

    config: StudentConfig
    head: nn.Linear
    past_steps: int
    """How many earlier steps an output can depend on."""

    def encode(self, features: Tensor) -> Tensor:
        """(B, T, 2, 64) log-mels to the last temporal layer's (B, T, width)."""
        raise NotImplementedError

    def step_macs(self) -> float:
        """Multiply-accumulates in a mean step, without the front end."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, T, classes) and features (B, T, width)."""
        encoded = self.encode(features)
        return self.head(encoded).float(), encoded

    @property
    def macs_per_second(self) -> int:
        return round(self.step_macs() * 1000 / STEP_MS)


class CausalConv(nn.Module):
    """A dilated causal convolution: three taps, `dilation` frames apart, and a ReLU."""

    TAPS = 3

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.past = (self.TAPS - 1) * dilation
        self.linear = nn.Linear(self.TAPS * width, width)
        nn.init.kaiming_normal_(self.linear.weight)

    def forward(self, frames: Tensor) -> Tensor:
        padded = F.pad(frames, (0, 0, self.past, 0))
        length = frames.shape[1]
        taps = [padded[:, start : start + length] for start in range(0, self.past + 1, self.dilation)]
        return self.linear(torch.cat(taps, 2)).relu()


class PlainStudent(Student):
    """The paper's kind of student: a stack of dilated causal convolutions and nothing else.

    The paper gives no layers; these meet its parameters and MACs.
    The first two run at every step. The others run at even steps, and their output holds for the next.
    """

    def __init__(self, config: StudentConfig, classes: int, past_steps: int) -> None:
        super().__init__()
        self.config = config
        slow = config.blocks - FAST_BLOCKS
        growth = 1.0
        while sum(round(growth**layer) for layer in range(slow)) * 4 < past_steps - 6:
            growth += 0.01
        dilations = [1, 2, *(round(growth**layer) for layer in range(slow))]
        self.stem = nn.Linear(STEP_FRAMES * BANDS, config.width)
        self.convolutions = [CausalConv(config.width, dilation) for dilation in dilations]
        self.blocks = nn.ModuleList(self.convolutions)
        self.head = nn.Linear(config.width, classes)
        self.past_steps = 2 * sum(dilations) + 2 * sum(dilations[FAST_BLOCKS:]) + 1

    def encode(self, features: Tensor) -> Tensor:
        frames = self.stem(features.flatten(2)).relu()
        for index, block in enumerate(self.blocks):
            frames = block(frames[:, ::2] if index == FAST_BLOCKS else frames)
        return frames.repeat_interleave(2, 1)[:, : features.shape[1]]

    def step_macs(self) -> float:
        return _macs(self.stem, self.blocks[:FAST_BLOCKS]) + _macs(self.blocks[FAST_BLOCKS:], self.head) / 2


class ResidualBlock(nn.Module):
    """A residual block of a causal depthwise convolution and a feed-forward layer.

    Each channel adds a weighted sum of its own past; a two-layer perceptron then mixes the channels.
    """

    def __init__(self, width: int, hidden: int, past: int) -> None:
        super().__init__()
        self.past = past
        self.depthwise = Depthwise(width, past, bias=False)
        self.expand = nn.Linear(width, hidden)
        self.project = nn.Linear(hidden, width, bias=False)

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames + self.depthwise(F.pad(frames, (0, 0, self.past, -1)))
        return frames + self.project(self.expand(F.layer_norm(frames, frames.shape[-1:])).relu())


class ResidualStudent(Student):
    """A student of filters shared along frequency, then residual blocks with long depthwise kernels."""

    def __init__(self, config: StudentConfig, classes: int, past_steps: int) -> None:
        super().__init__()
        self.config = config
        past = max(math.ceil(past_steps / config.blocks), 2)
        self.places = (BANDS - PATCH_BANDS) // PATCH_STRIDE + 1
        self.patches = nn.Linear(PATCH_BANDS * STEP_FRAMES, config.patch_channels)
        self.stem = nn.Linear(self.places * config.patch_channels, config.width)
        self.residual_blocks = [ResidualBlock(config.width, config.hidden, past) for _ in range(config.blocks)]
        self.blocks = nn.ModuleList(self.residual_blocks)
        self.head = nn.Linear(config.width, classes)
        self.past_steps = past * config.blocks

    def patch_matrix(self) -> Tensor:
        """`patches` at every place as one (places * channels, 2 * 64) matrix, which is faster than cutting them out."""
        filters = self.patches.weight.unflatten(1, (STEP_FRAMES, PATCH_BANDS))
        starts = range(0, BANDS - PATCH_BANDS + 1, PATCH_STRIDE)
        return torch.cat([F.pad(filters, (start, BANDS - PATCH_BANDS - start)) for start in starts]).flatten(1)

    def encode(self, features: Tensor) -> Tensor:
        frames = self.stem(
            F.linear(features.flatten(2), self.patch_matrix(), self.patches.bias.repeat(self.places)).relu()
        )
        for block in self.blocks:
            frames = block(frames)
        return F.layer_norm(frames, frames.shape[-1:])

    def step_macs(self) -> float:
        return self.places * _macs(self.patches) + _macs(self.stem, self.blocks, self.head)


def make_student(config: StudentConfig, classes: int, past_ms: int) -> Student:
    """A student that hears at least `past_ms` back."""
    kind = PlainStudent if config.kind == "plain" else ResidualStudent
    return kind(config, classes, math.ceil(past_ms / STEP_MS))


def _macs(*layers: nn.Module) -> int:
    return sum(weight.numel() for layer in layers for weight in layer.parameters() if weight.ndim == 2)
