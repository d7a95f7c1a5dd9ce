"""Batches of mixed clips. Each follows from the seed and its place alone."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from firstword.kws.data.mixing import Mixer
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training.loop import WHOLE, Share

_ECHO_GROUP = 16

T = TypeVar("T")


@dataclass
class Batch:
    samples: Tensor
    """(B, N)"""
    labels: Tensor
    starts: Tensor
    ends: Tensor
    """(B,): a keyword's place, in samples."""
    _kept: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.labels)

    def to(self, device: torch.device) -> Batch:
        tensors = (tensor.to(device) for tensor in (self.samples, self.labels, self.starts, self.ends))
        self.samples, self.labels, self.starts, self.ends = tensors
        return self

    def once(self, name: str, compute: Callable[[], T]) -> T:
        """For what no trained weight affects, and so holds when the batch comes again."""
        if name not in self._kept:
            self._kept[name] = compute()
        return self._kept[name]


class Batches(Dataset[list[Batch]]):
    """Each item is this process's parts of one batch."""

    def __init__(
        self, mixer: Mixer, batch_seconds: float, seed: Sequence[int], mined: Sequence[int] = (), share: Share = WHOLE
    ) -> None:
        self._mixer, self._seed, self._mined = mixer, seed, mined
        clips = max(round(batch_seconds * SAMPLE_RATE / mixer.window_samples), 2)
        self._sizes = {part: len(range(part, clips, share.parts)) for part in share.own if part < clips}

    def __getitem__(self, index: int) -> list[Batch]:
        return [self._part(size, [index, part] if part else [index]) for part, size in self._sizes.items()]

    def _part(self, size: int, place: list[int]) -> Batch:
        rng = np.random.default_rng([*self._seed, *place])
        clips = [self._mixer.draw(rng, self._mined) for _ in range(size)]
        samples, labels, starts, ends = (torch.from_numpy(np.array(column)) for column in zip(*clips, strict=True))
        return Batch(samples, labels, starts, ends)

    def load(self, steps: range, echo: int, workers: int) -> Iterator[tuple[int, list[Batch]]]:
        """A batch for each step. A group of them comes `echo` times over, as mixing and the teacher cost the most."""
        span = _ECHO_GROUP * echo
        groups = range(steps.start // span, -(-steps.stop // span))
        indices = range(groups.start * _ECHO_GROUP, groups.stop * _ECHO_GROUP)
        fresh = iter(DataLoader(self, batch_size=None, sampler=indices, num_workers=workers))
        for group in groups:
            echoed = itertools.cycle(itertools.islice(fresh, _ECHO_GROUP))
            for step, batch in zip(range(group * span, min((group + 1) * span, steps.stop)), echoed, strict=False):
                if step >= steps.start:
                    yield step, batch
