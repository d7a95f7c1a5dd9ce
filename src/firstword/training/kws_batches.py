"""Batches of mixed clips. Each follows from the seed and its place alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from firstword.data.mixing import Mixer
from firstword.runtime.samples import SAMPLE_RATE


class Batch(NamedTuple):
    samples: Tensor
    """(B, N)"""
    labels: Tensor
    starts: Tensor
    ends: Tensor
    """(B,): a keyword's place, in samples."""

    def to(self, device: torch.device) -> Batch:
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Batches(Dataset[Batch]):
    def __init__(self, mixer: Mixer, batch_seconds: float, seed: Sequence[int], mined: Sequence[int] = ()) -> None:
        self._mixer, self._seed, self._mined = mixer, seed, mined
        self.clips = max(round(batch_seconds * SAMPLE_RATE / mixer.window_samples), 2)

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([*self._seed, index])
        clips = [self._mixer.draw(rng, self._mined) for _ in range(self.clips)]
        return Batch(*(torch.from_numpy(np.array(column)) for column in zip(*clips, strict=True)))

    def load(self, indices: range, workers: int) -> Iterator[tuple[int, Batch]]:
        return zip(indices, DataLoader(self, batch_size=None, sampler=indices, num_workers=workers), strict=True)
