"""Gives examples their labels and teacher targets, and pads them into a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from firstword.data.augment import FeatureEdit
from firstword.data.tokens import Tokenizer
from firstword.models.frontend import FRAME_SAMPLES, SUBSAMPLING, SUBSAMPLING_WINDOW, frame_count
from firstword.runtime.text import BLANK
from firstword.teachers.cache import TeacherOutputs
from firstword.teachers.posteriors import Posteriors
from firstword.teachers.retime import frames_needed, retime, spikes
from firstword.training.sampling import Example

_SHAPE_STEP = 8  # PyTorch's CPU kernels are compiled for each shape, so lengths are rounded up to few


class Labelled(NamedTuple):
    example: Example
    label: list[int]
    targets: Posteriors | None
    """The teacher's, one for each of the student's frames."""


class Batch(NamedTuple):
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


def label(example: Example, tokenizer: Tokenizer, teacher: TeacherOutputs | None) -> Labelled | None:
    """None if the clip has too few frames for its tokens. With no transcript, the teacher's output is the label."""
    frames, text = frame_count(len(example.clip.samples)), example.utterance.text
    tokens = None if text is None else tokenizer.encode(text)
    if frames < max(frames_needed(tokens or []), 1):
        return None
    if teacher is None:
        return None if tokens is None else Labelled(example, tokens, None)

    posteriors = teacher(example.clip)
    best = posteriors.best()
    source = retime(best, teacher.teacher.frame_samples, FRAME_SAMPLES, frames)
    if source is None:
        return None
    # The silence added around the clip gets a target of pure blank.
    added = (example.lead_frames, frame_count(len(example.samples)) - frames - example.lead_frames)
    targets = posteriors.with_blank_frame().at(np.pad(source, added, constant_values=len(best)))
    return Labelled(example, spikes(best)[0].tolist() if tokens is None else tokens, targets)


def collate(items: Sequence[Labelled]) -> Batch:
    frames = [frame_count(len(item.example.samples)) for item in items]
    longest = _rounded_up(max(frames))
    samples = np.zeros((len(items), longest * FRAME_SAMPLES), np.float32)
    labels = np.full((len(items), _rounded_up(max(len(item.label) for item in items) + 1)), BLANK, np.int64)
    edits = [FeatureEdit.none((longest - 1) * SUBSAMPLING + SUBSAMPLING_WINDOW) for _ in items]
    for row, (example, tokens, _) in enumerate(items):
        samples[row, : len(example.samples)] = example.samples
        labels[row, : len(tokens)] = tokens
        for padded, own in zip(edits[row], example.edit or (), strict=False):
            padded[: len(own)] = own
    source, kept_frames, kept_bins = (torch.from_numpy(np.stack(part)) for part in zip(*edits, strict=True))
    padded_targets = [
        item.targets.at(np.minimum(np.arange(longest), count - 1))
        for item, count in zip(items, frames, strict=True)
        if item.targets is not None
    ]
    return Batch(
        torch.from_numpy(samples),
        torch.tensor(frames),
        source,
        kept_frames,
        kept_bins,
        torch.from_numpy(labels),
        torch.tensor([len(item.label) for item in items]),
        Posteriors(*(torch.stack(part) for part in zip(*padded_targets, strict=True))) if padded_targets else None,
    )


def _rounded_up(length: int) -> int:
    return length + -length % _SHAPE_STEP
