"""The conversion task: what the loop needs to repair an offline network whose future has been cut off."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from firstword.asr.convert.adapters import adapt
from firstword.asr.convert.excerpts import Excerpt, make_excerpt, plan_epoch
from firstword.asr.convert.families.parakeet import ParakeetTeacher
from firstword.asr.convert.objective import ConvertObjective, Excerpts
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.evaluation.scoring import word_errors
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.asr.teachers.retime import spikes
from firstword.data.acoustics import one_of
from firstword.data.left_out import LeftOut
from firstword.data.utterance import Utterance
from firstword.runtime.asr.text import Speller
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.training.fingerprint import fingerprint
from firstword.training.loop import WHOLE, Share

_STATISTICS_EXCERPTS = 100


class ConversionTask:
    """A conversion as the training loop sees it: the adapted student, its objective, batches and validation."""

    def __init__(
        self,
        recipe: ConvertRecipe,
        train: dict[Utterance, float],
        valid: Sequence[Utterance],
        teacher: ParakeetTeacher,
        noises: Sequence[NDArray[np.float16]],
        start: dict[str, Tensor] | None = None,
    ) -> None:
        """The student shares the matrices of the teacher, which must be `ready`. `start` is an earlier run's state."""
        self._recipe = recipe
        self._train = train
        self._valid = valid
        self._teacher = teacher
        self._noises = noises
        offline = teacher.network
        self._speller = Speller(teacher.tokenizer.tokens)
        self._device = offline.head.weight.device
        torch.manual_seed(recipe.seed)
        self.student = StreamingParakeet.of(offline, recipe.chunking(offline.config.frame_ms))
        adapt(self.student, recipe.rank)
        self.student.to(self._device)
        chunk_samples = recipe.streaming.chunk_ms * SAMPLE_RATE // 1000
        self._length = max(round(recipe.data.excerpt_s * SAMPLE_RATE / chunk_samples), 1) * chunk_samples
        self._seed = [recipe.seed]
        if start is None:
            self._fit_norm()
        else:
            self.student.load_state_dict(start)
            self._seed.append(int(fingerprint(self.student, ""), 16))  # or it would hear that run's excerpts again
        self.objective: nn.Module = ConvertObjective(self.student, offline, recipe.distill)

    def _fit_norm(self) -> None:
        rng = np.random.default_rng(0)
        spans = [spans[0] for spans in plan_epoch(self._train, self._length / SAMPLE_RATE, rng)[:_STATISTICS_EXCERPTS]]
        clips = [
            torch.from_numpy(clip)[None].to(self._device)
            for clip in self._read(spans, [1.0], rng, LeftOut("training", len(spans)))
            if len(clip) >= SAMPLE_RATE // 10
        ]
        if not clips:
            raise FirstwordError("the training audio cannot be read, or holds no sound of 0.1 s or more")
        energies = [self.student.filterbank(self.student.with_margins(clip)[:, : clip.shape[1]]) for clip in clips]
        self.student.norm.fit(energies, [self._teacher.network.features(clip) for clip in clips])

    def batches(self, epoch: int, batch: int, share: Share = WHOLE) -> Iterator[tuple[int, int, list[Excerpts]]]:
        """Endless (epoch, batch, this process's parts of it), starting at `batch` of `epoch`."""
        recipe = self._recipe
        excerpt_s = self._length / SAMPLE_RATE
        batch_size = max(round(recipe.train.batch_seconds / excerpt_s), 1)
        for current in itertools.count(epoch):
            plan = plan_epoch(self._train, excerpt_s, np.random.default_rng([*self._seed, current]))
            left_out = LeftOut("training", sum(map(len, plan)))
            for index in range(batch if current == epoch else 0, -(-len(plan) // batch_size)):
                members = [plan[(index * batch_size + member) % len(plan)] for member in range(batch_size)]
                parts = []
                for part in share.own:
                    rng = np.random.default_rng([*self._seed, current, index, part])
                    excerpts = [self._excerpt(spans, rng, left_out) for spans in members[part :: share.parts]]
                    if columns := list(zip(*filter(None, excerpts), strict=True)):
                        parts.append(Excerpts(*(torch.from_numpy(np.stack(column)) for column in columns)))
                left_out.report()
                yield current, index, parts

    def _excerpt(self, spans: list[Utterance], rng: np.random.Generator, left_out: LeftOut) -> Excerpt | None:
        pieces = self._read(spans, self._recipe.augment.speeds, rng, left_out)
        return make_excerpt(pieces, self._length, self._recipe.augment, self._noises, rng) if pieces else None

    @staticmethod
    def _read(
        spans: list[Utterance], speeds: list[float], rng: np.random.Generator, left_out: LeftOut
    ) -> list[Samples]:
        pieces = []
        for span, clip in left_out.readable(spans, lambda span: span.load(one_of(speeds, rng))):
            if len(clip.samples):
                pieces.append(clip.samples)
            else:
                left_out.add(span, "with no audio")
        return pieces

    def validate(self) -> dict[str, float]:
        """The word error rate of greedy search, against the transcripts or else the teacher's output."""
        flush = self._recipe.flush_ms * SAMPLE_RATE // 1000
        hypotheses = []
        for samples in self._valid_audio:
            # Whole seconds, as PyTorch compiles its CPU kernels for each shape.
            clip = np.pad(samples, (0, flush + -(len(samples) + flush) % SAMPLE_RATE))
            log_probs = self.student(self.student.features(torch.from_numpy(clip)[None].to(self._device))).log_probs
            hypotheses.append(self._text(log_probs[0]))
        return {"error": word_errors(self._references, hypotheses).rate}

    @cached_property
    def _valid_audio(self) -> list[Samples]:
        return [utterance.load().samples for utterance in self._valid]

    @cached_property
    def _references(self) -> list[str]:
        return [
            self._text(self._teacher.log_probs(samples)) if utterance.text is None else utterance.text
            for utterance, samples in zip(self._valid, self._valid_audio, strict=True)
        ]

    def _text(self, log_probs: Tensor) -> str:
        return self._speller.text(spikes(log_probs.argmax(1).cpu().numpy())[0])
