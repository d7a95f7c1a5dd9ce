"""Gives examples their labels and teacher targets, and pads them into a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from firstword.asr.models.frontend import FRAME_SAMPLES, SUBSAMPLING, SUBSAMPLING_WINDOW, frame_count
from firstword.asr.student.augmentation import FeatureEdit
from firstword.asr.student.sampling import Example, Failure
from firstword.asr.teachers.cache import NotCached, TeacherOutputs
from firstword.asr.teachers.posteriors import Posteriors
from firstword.asr.teachers.retime import frames_needed, retime, spikes
from firstword.asr.tokens import Tokenizer, is_unknown
from firstword.data.left_out import UNREADABLE
from firstword.data.utterance import Utterance
from firstword.runtime.asr.text import BLANK, WORD_MARK, Speller
from firstword.runtime.samples import Samples

TOO_SHORT = "with more tokens than 40 ms frames"
UNKNOWN_TOKENS = "with characters that the teacher's vocabulary lacks; data.transcripts=false would use its own output"

_LENGTH_MULTIPLE = 8  # PyTorch's CPU kernels are compiled for each shape, so lengths are rounded up to few
_LONGEST_JOINED_FRAMES = 500  # longer clips hold several phrases as they are


class LabelledExample(NamedTuple):
    """One sequence of a batch, before padding: the student's audio, its label and the teacher's targets."""

    samples: Samples
    """A whole number of frames."""
    edit: FeatureEdit
    label: list[int]
    targets: Posteriors | None
    """The teacher's, one for each of the student's frames."""

    @property
    def frames(self) -> int:
        return len(self.samples) // FRAME_SAMPLES


class Batch(NamedTuple):
    """A padded training batch: audio, feature edits, labels and the teacher's targets."""

    samples: Tensor
    """(B, T * 640)"""
    frames: Tensor
    """(B,) real encoder frames."""
    feature_source: Tensor
    """(B, 4T + 3); with the next two, a FeatureEdit for each clip."""
    kept_frames: Tensor
    kept_bins: Tensor
    labels: Tensor
    """(B, U), padded with the blank to more than the longest."""
    label_lengths: Tensor
    targets: Posteriors | None

    @property
    def size(self) -> int:
        """The number of real frames, over which the loss is a mean."""
        return int(self.frames.sum())


Unusable = tuple[Utterance, str, str | None]
"""An utterance that was left out, with the reason and any detail."""


class Labelled(NamedTuple):
    """A batch, or None if no example could be used, and the utterances that were left out of it."""

    batch: Batch | None
    unusable: list[Unusable]


class Labeller:
    """Turns loaded examples into batches, with labels and the teacher's targets at the student's frame rate."""

    def __init__(self, tokenizer: Tokenizer, teacher: TeacherOutputs | None, targets: bool = True) -> None:
        """Without `targets`, the teacher only stands in for missing transcripts."""
        self._tokenizer = tokenizer
        self._teacher = teacher
        self._targets = targets
        self.speller = Speller(tokenizer.tokens)
        self._unknown = {index for index, token in enumerate(tokenizer.tokens) if is_unknown(token)}

    def batch(self, loaded: list[Example | Failure]) -> Labelled:
        rows, unusable = self.rows(loaded)
        gap = next((example.join_gap_frames for example in loaded if isinstance(example, Example)), None)
        return Labelled(collate(rows if gap is None else self.in_pairs(rows, gap)) if rows else None, unusable)

    def batch_if_cached(self, loaded: list[Example | Failure]) -> Labelled | list[Example | Failure]:
        """As `batch`, for a loading process, which has no teacher to run: it hands back what it cannot label."""
        try:
            return self.batch(loaded)
        except NotCached:
            return loaded

    def rows(
        self, loaded: list[Example | Failure], allow_unknown: bool = False
    ) -> tuple[list[LabelledExample], list[Unusable]]:
        rows = []
        unusable = list[Unusable]()
        for example in loaded:
            if isinstance(example, Failure):
                unusable.append((example.utterance, UNREADABLE, example.message))
            elif isinstance(row := self.row(example, allow_unknown), str):
                unusable.append((example.utterance, row, None))
            else:
                rows.append(row)
        return rows, unusable

    def row(self, example: Example, allow_unknown: bool = False) -> LabelledExample | str:
        """The row, or the reason that there is none. With no transcript, the teacher's output is the label."""
        clip_frames = frame_count(len(example.clip.samples))
        frames = frame_count(len(example.samples))
        label = self._tokenizer.encode(example.utterance.text or "")
        if not allow_unknown and self._unknown.intersection(label):
            return UNKNOWN_TOKENS
        targets = None
        if self._teacher is not None and clip_frames and (self._targets or example.utterance.text is None):
            posteriors = self._teacher(example.clip)
            best = posteriors.best()
            source = retime(best, self._teacher.teacher.frame_samples, FRAME_SAMPLES, clip_frames)
            if source is None:
                return TOO_SHORT
            kept = source[: frames - example.lead_frames]  # the student's tail may be trimmed
            tail = posteriors.blank(frames - len(kept) - example.lead_frames)
            targets = posteriors.blank(example.lead_frames).then(posteriors.at(kept), tail)
            if example.utterance.text is None:
                label = spikes(best)[0].tolist()
        if min(clip_frames, frames) < max(frames_needed(label), 1):
            return TOO_SHORT
        samples = np.pad(example.samples, (0, frames * FRAME_SAMPLES - len(example.samples)))
        return LabelledExample(
            samples, example.edit or FeatureEdit.none(frames * SUBSAMPLING), label, targets if self._targets else None
        )

    def in_pairs(self, rows: list[LabelledExample], gap_frames: int) -> list[LabelledExample]:
        """Join rows two by two. A student that only ever starts from an empty state garbles a stream's later speech."""
        if 2 * max(row.frames for row in rows) > _LONGEST_JOINED_FRAMES:
            return rows
        pairs = zip(rows[::2], rows[1::2], strict=False)
        return [self._join(*pair, gap_frames + 1) for pair in pairs] + rows[len(rows) // 2 * 2 :]

    def _join(self, first: LabelledExample, second: LabelledExample, gap_frames: int) -> LabelledExample:
        """Two rows as one, with silence between them.

        A gap of a frame or more has room for a space, or for a blank between two tokens that are the same.
        """
        words = self.speller.words
        tokens = self._tokenizer.tokens
        run_together = len(words(first.label + second.label)) < len(words(first.label)) + len(words(second.label))
        space = [tokens.index(WORD_MARK)] if run_together and WORD_MARK in tokens else []
        edit = FeatureEdit.none((first.frames + gap_frames + second.frames) * SUBSAMPLING)
        edit.place(first.edit, 0)
        edit.place(second.edit, (first.frames + gap_frames) * SUBSAMPLING)
        return LabelledExample(
            np.concatenate([first.samples, np.zeros(gap_frames * FRAME_SAMPLES, np.float32), second.samples]),
            edit,
            first.label + space + second.label,
            first.targets and second.targets and first.targets.then(first.targets.blank(gap_frames), second.targets),
        )


def collate(rows: Sequence[LabelledExample]) -> Batch:
    """Pad rows to one length, and stack them."""
    longest = _round_up(max(row.frames for row in rows))
    samples = np.zeros((len(rows), longest * FRAME_SAMPLES), np.float32)
    labels = np.full((len(rows), _round_up(max(len(row.label) for row in rows) + 1)), BLANK, np.int64)
    edits = [FeatureEdit.none((longest - 1) * SUBSAMPLING + SUBSAMPLING_WINDOW) for _ in rows]
    for index, row in enumerate(rows):
        samples[index, : len(row.samples)] = row.samples
        labels[index, : len(row.label)] = row.label
        edits[index].place(row.edit, 0)
    source, kept_frames, kept_bins = (torch.from_numpy(np.stack(part)) for part in zip(*edits, strict=True))
    targets = [row.targets.then(row.targets.blank(longest - row.frames)) for row in rows if row.targets]
    return Batch(
        torch.from_numpy(samples),
        torch.tensor([row.frames for row in rows]),
        source,
        kept_frames,
        kept_bins,
        torch.from_numpy(labels),
        torch.tensor([len(row.label) for row in rows]),
        Posteriors(*(torch.stack(part) for part in zip(*targets, strict=True))) if targets else None,
    )


def _round_up(length: int) -> int:
    return length + -length % _LENGTH_MULTIPLE
