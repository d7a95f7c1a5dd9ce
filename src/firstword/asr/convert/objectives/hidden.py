"""The term that every conversion's loss has: the student's hidden states are matched to the teacher's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from firstword.asr.convert.recipe import ConvertDistillSettings
from firstword.asr.models.attention import Chunking
from firstword.asr.models.conformer import Conformer


def hidden_loss(student: Sequence[Tensor], teacher: Sequence[Tensor], chunking: Chunking, counted: Tensor) -> Tensor:
    """The mean over blocks of the kept frames' relative error. `counted` (B, T, 1) is false over made-up pauses."""
    pairs = zip(student, teacher, strict=True)
    return torch.stack(
        [_relative_error(chunking.kept(own).float(), target.float(), counted) for own, target in pairs]
    ).mean()


def _relative_error(state: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """The squared error over the target's variance, for each of (B, T, width) by itself; the mean of them."""
    mean = (target * counted).sum(1, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)
    error, variance = (((tensor - target).square() * counted).sum((1, 2)) for tensor in (state, mean))
    # An excerpt of pure silence has next to no variance; its size then sets the scale.
    return (error / variance.maximum(0.05 * (target.square() * counted).sum((1, 2))).clamp(min=1e-6)).mean()


def matched_blocks(encoder: Conformer, settings: ConvertDistillSettings) -> list[nn.Module]:
    """The deepest block that is matched, and every `hidden_every`-th block before it."""
    deepest = math.ceil(settings.hidden_depth * len(encoder.blocks))
    return list(encoder.blocks)[deepest - 1 :: -settings.hidden_every]


@contextmanager
def hidden_states(encoder: Conformer, settings: ConvertDistillSettings) -> Iterator[list[Tensor]]:
    """Collect the output of each block that is matched."""
    states: list[Tensor] = []
    with ExitStack() as hooks:
        for block in matched_blocks(encoder, settings):
            hooks.enter_context(block.register_forward_hook(lambda _, __, output: states.append(output[0])))
        yield states
