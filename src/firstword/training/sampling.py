"""Which utterances make each batch, and their audio."""

from __future__ import annotations

import itertools
import random
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from lhotse import CutSet, MonoCut
from lhotse.dataset import DynamicBucketingSampler
from torch.utils.data import DataLoader, Dataset

from firstword.data.augment import Augment, FeatureEdit, Pacing, edit_features, vary_samples
from firstword.data.utterance import Clip, Utterance
from firstword.models.frontend import SUBSAMPLING, frame_count
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Samples

_MOST_BUCKETS = 30
_MEMORY_BYTES = 2**30  # decoded audio kept in memory, over all loading processes


class Example(NamedTuple):
    utterance: Utterance
    clip: Clip
    """What the teacher hears."""
    samples: Samples
    """What the student hears: the clip, starting `lead_frames` in."""
    lead_frames: int = 0
    edit: FeatureEdit | None = None
    join_gap_frames: int | None = None
    """If set, the batch's examples are joined in pairs, this far apart."""


class Failure(NamedTuple):
    utterance: Utterance
    message: str


class Draw(NamedTuple):
    epoch: int
    batch: int
    members: list[int]


def draws(seconds: Sequence[float], batch_seconds: float, seed: int, epoch: int, skip: int) -> Iterator[Draw]:
    """Endless batches of utterances of similar length. Skipping ahead reads no audio."""
    cuts = [MonoCut(str(index), 0.0, length, 0) for index, length in enumerate(seconds)]
    buckets = min(int(sum(seconds) / batch_seconds / 4), len(cuts) // 2, _MOST_BUCKETS)
    bins = np.quantile(seconds, np.linspace(0, 1, max(buckets, 1) + 1)[1:-1]).tolist()
    for current in itertools.count(epoch):
        order = random.Random(f"{seed}/{current}").sample(cuts, len(cuts))  # Lhotse shuffles only within its buffer
        # It advises reading lazily what is in memory already, and warns of a clip that fills a batch by itself.
        with warnings.catch_warnings(action="ignore"):
            sampler = DynamicBucketingSampler(
                CutSet(order),
                max_duration=batch_seconds,
                duration_bins=bins,
                shuffle=True,
                seed=seed,
                sync_buckets=True,  # without it, Lhotse 1.33 ends the epoch at the first empty bucket
            )
            sampler.set_epoch(current)
            batches = [[int(cut.id) for cut in batch] for batch in sampler]
        for index, members in enumerate(batches):
            if current > epoch or index >= skip:
                yield Draw(current, index, members)


class Examples(Dataset[tuple[Draw, list[Example | Failure]]]):
    """Augmentation depends on the seed and the place in the epoch, never on the loading process."""

    def __init__(self, utterances: Sequence[Utterance], augment: Augment, seed: int, workers: int) -> None:
        self._utterances, self._augment, self._seed, self._workers = utterances, augment, seed, workers
        self._clips: dict[tuple[int, float], Clip] = {}
        self._room_bytes = _MEMORY_BYTES // max(workers, 1)

    def load(self, batches: Iterator[Draw]) -> Iterator[tuple[Draw, list[Example | Failure]]]:
        return iter(DataLoader(self, batch_size=None, sampler=batches, num_workers=self._workers, collate_fn=_as_is))

    def __getitem__(self, draw: Draw) -> tuple[Draw, list[Example | Failure]]:
        rng = np.random.default_rng([self._seed, draw.epoch, draw.batch])
        pacing = Pacing.draw(self._augment, rng)
        return draw, [self._example(member, pacing, rng) for member in draw.members]

    def _example(self, member: int, pacing: Pacing, rng: np.random.Generator) -> Example | Failure:
        utterance, augment, speed = self._utterances[member], self._augment, pacing.speed
        clip = self._clips.get((member, speed))
        if clip is None:
            try:
                clip = utterance.load(speed)
            except FirstwordError as error:
                return Failure(utterance, str(error))
            if clip.samples.nbytes <= self._room_bytes:
                self._clips[member, speed] = clip
                self._room_bytes -= clip.samples.nbytes
        samples = vary_samples(clip.samples, pacing, augment, rng)
        edit = edit_features(max(frame_count(len(samples)), 1) * SUBSAMPLING, augment, rng)
        return Example(utterance, clip, samples, pacing.lead_frames, edit, pacing.join_gap_frames)


def _as_is(loaded: object) -> object:
    return loaded
