"""Which utterances make each batch, and their audio."""

from __future__ import annotations

import itertools
import math
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from lhotse import CutSet, MonoCut
from lhotse.dataset import DynamicBucketingSampler
from torch.utils.data import DataLoader, Dataset

from firstword.asr.models.frontend import SUBSAMPLING, frame_count
from firstword.asr.student.augmentation import FeatureEdit, Pacing, StudentAugment, edit_features, vary_samples
from firstword.data.index import Entry
from firstword.data.utterance import Clip, Utterance
from firstword.runtime.cores import count_cores
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Samples
from firstword.training.loop import Share

T = TypeVar("T")

POOL_SIZE = 50_000
"""The most utterances in a pool of an epoch: they are bucketed together, and so held in memory."""
_MOST_BUCKETS = 30
_MEMORY_BYTES = 2**30  # decoded audio kept in memory, over all loading processes


class Example(NamedTuple):
    """One utterance's loaded audio, as the teacher and the student each hear it, not yet labelled."""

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
    """An utterance whose audio could not be loaded, and why."""

    utterance: Utterance
    message: str


def load_clip(utterance: Utterance, speed: float = 1.0) -> Clip | Failure:
    """Load an utterance. A failure is returned, not counted, as it may have to travel from a loading process."""
    try:
        return utterance.load(speed)
    except FirstwordError as error:
        return Failure(utterance, str(error))


class Entries(Protocol):
    """A corpus's entries, read by position."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Entry: ...


class Draw(NamedTuple):
    """The utterances drawn for one batch, and that batch's place in training."""

    epoch: int
    batch: int
    """The pool's number times POOL_SIZE, plus the batch's place in it."""
    members: list[Utterance]


def draws(corpus: Entries, batch_seconds: float, seed: int, epoch: int, skip: int) -> Iterator[Draw]:
    """Endless batches of utterances of similar length.

    Starting anywhere costs bucketing one pool of at most POOL_SIZE utterances, and reads no audio.
    """
    pools = math.ceil(len(corpus) / POOL_SIZE)
    for current in itertools.count(epoch):
        for pool in range(skip // POOL_SIZE if current == epoch else 0, pools):
            entries = [corpus[index] for index in _pool_indices(len(corpus), pool, pools, f"{seed}/{current}")]
            batches = _bucket_into_batches(
                [entry.seconds for entry in entries], batch_seconds, seed, current * pools + pool
            )
            for index, members in enumerate(batches, start=pool * POOL_SIZE):
                if current > epoch or index >= skip:
                    yield Draw(current, index, [entries[member].utterance for member in members])


def _pool_indices(count: int, pool: int, pools: int, seed: str) -> list[int]:
    """The corpus indices in one pool of an epoch, whose order goes by a random stride and so needs no table."""
    rng = random.Random(seed)
    stride = next(n for n in itertools.count(int(count * rng.uniform(0.2, 0.8))) if math.gcd(n, count) == 1)
    places = np.arange(count * pool // pools, count * (pool + 1) // pools)
    return np.sort((places * stride + rng.randrange(count)) % count).tolist()


def _bucket_into_batches(seconds: Sequence[float], batch_seconds: float, seed: int, turn: int) -> list[list[int]]:
    cuts = [MonoCut(str(index), 0.0, length, 0) for index, length in enumerate(seconds)]
    buckets = min(int(sum(seconds) / batch_seconds / 4), len(cuts) // 2, _MOST_BUCKETS)
    order = random.Random(f"{seed}/{turn}").sample(cuts, len(cuts))  # Lhotse shuffles only within its buffer
    # It advises reading lazily what is in memory already, and warns of a clip that fills a batch by itself.
    with warnings.catch_warnings(action="ignore"):
        sampler = DynamicBucketingSampler(
            CutSet(order),
            max_duration=batch_seconds,
            duration_bins=np.quantile(seconds, np.linspace(0, 1, max(buckets, 1) + 1)[1:-1]).tolist(),
            shuffle=True,
            seed=seed,
            sync_buckets=True,  # without it, Lhotse 1.33 ends the epoch at the first empty bucket
            world_size=1,  # the processes share each batch, so all draw the same
            rank=0,
        )
        sampler.set_epoch(turn)
        return [[int(cut.id) for cut in batch] for batch in sampler]


class Examples(Dataset[tuple[Draw, list[T]]], Generic[T]):
    """The dataset that loads and augments the audio of each `Draw`.

    Augmentation depends on the seed and the place in the epoch, never on the loading process.
    """

    def __init__(
        self,
        augment: StudentAugment,
        seed: int,
        workers: int,
        share: Share,
        finish: Callable[[list[Example | Failure]], T],
    ) -> None:
        """`finish` is given each part's examples, in the loading process."""
        self._augment = augment
        self._seed = seed
        self._workers = min(workers, count_cores())
        self._share = share
        self._finish = finish
        self._clips: dict[tuple[Utterance, float], Clip] = {}
        self._room_bytes = _MEMORY_BYTES // max(self._workers, 1)

    def load(self, batches: Iterator[Draw]) -> Iterator[tuple[Draw, list[T]]]:
        return iter(DataLoader(self, batch_size=None, sampler=batches, num_workers=self._workers, collate_fn=_as_is))

    def __getitem__(self, draw: Draw) -> tuple[Draw, list[T]]:
        seed = [self._seed, draw.epoch, draw.batch]
        finished = []
        pacing = Pacing.draw(self._augment, np.random.default_rng(seed))
        for part in self._share.own:
            rng = np.random.default_rng([*seed, 1 + part])  # to NumPy, a seed's last 0 is the same as none
            members = draw.members[part :: self._share.parts]
            finished.append(self._finish([self._example(member, pacing, rng) for member in members]))
        return draw, finished

    def _example(self, utterance: Utterance, pacing: Pacing, rng: np.random.Generator) -> Example | Failure:
        augment = self._augment
        speed = pacing.speed
        clip = self._clips.get((utterance, speed))
        if clip is None:
            loaded = load_clip(utterance, speed)
            if isinstance(loaded, Failure):
                return loaded
            clip = loaded
            if clip.samples.nbytes <= self._room_bytes:
                self._clips[utterance, speed] = clip
                self._room_bytes -= clip.samples.nbytes
        samples = vary_samples(clip.samples, pacing, augment, rng)
        edit = edit_features(max(frame_count(len(samples)), 1) * SUBSAMPLING, augment, rng)
        return Example(utterance, clip, samples, pacing.lead_frames, edit, pacing.join_gap_frames)


def _as_is(loaded: object) -> object:
    return loaded
