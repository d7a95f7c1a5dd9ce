"""Batches of mixed keyword clips. Each follows from the seed and its index alone."""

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
from firstword.runtime.cores import count_cores
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training.loop import WHOLE, Share

_ECHO_GROUP = 16

T = TypeVar("T")


@dataclass
class Batch:
    """Clips of one length, with each one's class and the span of its keyword."""

    samples: Tensor
    """(B, N)"""
    labels: Tensor
    starts: Tensor
    ends: Tensor
    """(B,): a keyword's place, in samples."""
    _cache: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.labels)

    def to(self, device: torch.device) -> Batch:
        tensors = (tensor.to(device) for tensor in (self.samples, self.labels, self.starts, self.ends))
        self.samples, self.labels, self.starts, self.ends = tensors
        return self

    def once(self, name: str, compute: Callable[[], T]) -> T:
        """Cache `compute()` under `name`. It must not depend on a trained weight, as batches repeat."""
        if name not in self._cache:
            self._cache[name] = compute()
        return self._cache[name]


class Batches(Dataset[list[Batch]]):
    """An endless, seeded dataset of batches of freshly mixed clips.

    Each item is this process's parts of one batch.
    """

    def __init__(
        self, mixer: Mixer, batch_seconds: float, seed: Sequence[int], mined: Sequence[int] = (), share: Share = WHOLE
    ) -> None:
        self._mixer = mixer
        self._seed = seed
        self._mined = mined
        clips = max(round(batch_seconds * SAMPLE_RATE / mixer.window_samples), 2)
        self._sizes = {part: len(range(part, clips, share.parts)) for part in share.own if part < clips}

    def __getitem__(self, index: int) -> list[Batch]:
        return [self._mix_part(size, [index, part]) for part, size in self._sizes.items()]

    def _mix_part(self, size: int, key: list[int]) -> Batch:
        rng = np.random.default_rng([*self._seed, *key])
        clips = [self._mixer.draw(rng, self._mined) for _ in range(size)]
        samples, labels, starts, ends = (torch.from_numpy(np.array(column)) for column in zip(*clips, strict=True))
        return Batch(samples, labels, starts, ends)

    def load(self, steps: range, echo: int, workers: int) -> Iterator[tuple[int, list[Batch]]]:
        """Yield each step with its batch.

        A group of batches comes `echo` times over, as mixing and the teacher cost the most.
        """
        span = _ECHO_GROUP * echo
        groups = range(steps.start // span, -(-steps.stop // span))
        indices = range(groups.start * _ECHO_GROUP, groups.stop * _ECHO_GROUP)
        fresh = iter(DataLoader(self, batch_size=None, sampler=indices, num_workers=min(workers, count_cores())))
        for group in groups:
            echoed = itertools.cycle(itertools.islice(fresh, _ECHO_GROUP))
            for step, batch in zip(range(group * span, min((group + 1) * span, steps.stop)), echoed, strict=False):
                if step >= steps.start:
                    yield step, batch
