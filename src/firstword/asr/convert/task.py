"""The conversion task: what the loop needs to repair an offline network whose future has been cut off."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from firstword.asr.convert.adapters import adapt
from firstword.asr.convert.degradation import Surroundings
from firstword.asr.convert.excerpts import Excerpt, Excerpts, make_excerpt, plan_epoch
from firstword.asr.convert.families.parakeet import ParakeetTeacher
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.evaluation.scoring import word_errors
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.asr.models.running_norm import RunningNorm
from firstword.data.acoustics import one_of
from firstword.data.left_out import LeftOut
from firstword.data.utterance import Utterance
from firstword.export.rounding import default_weight_bits
from firstword.runtime.asr.text import Speller
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE, Floats, Samples
from firstword.training import processes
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
        around: Surroundings,
        start: dict[str, Floats] | None = None,
    ) -> None:
        """The student shares the matrices of the teacher, which may be rounded here.

        `start` is an earlier run's state.
        """
        self._recipe = recipe
        self._train = train
        self._valid = valid
        self._teacher = teacher
        self._around = around
        self._utterances = list(train)
        on_cpu = processes.state().device.type == "cpu"
        in_int8 = bool(recipe.adapters.frozen_int8 and recipe.rank and on_cpu and find_spec("numba"))
        teacher.ready(recipe.train.precision, to_be_rounded=in_int8)
        offline = teacher.network
        self._speller = Speller(teacher.tokenizer.tokens)
        self._device = offline.device
        torch.manual_seed(recipe.seed)
        self.student = StreamingParakeet.of(offline, recipe.chunking(offline.config))
        adapt(self.student, recipe.rank)
        self.student.to(self._device)
        chunk_samples = recipe.streaming.chunk_ms * SAMPLE_RATE // 1000
        self._length = max(round(recipe.data.excerpt_s * SAMPLE_RATE / chunk_samples), 1) * chunk_samples
        self._seed = [recipe.seed]
        if start is None:
            self._fit_norm()
        else:
            self.student.load_state_dict({name: torch.from_numpy(array) for name, array in start.items()})
            self._seed.append(int(fingerprint(self.student, ""), 16))  # or it would hear that run's excerpts again
        self.objective: nn.Module = teacher.objective(self.student, recipe.distill)
        self._references = self._read_references()
        if in_int8:
            from firstword.asr.convert.int8 import multiply_in_int8

            parameters = sum(parameter.numel() for parameter in offline.parameters())
            multiply_in_int8([offline, self.student], recipe.export.weight_bits or default_weight_bits(parameters))

    def _fit_norm(self) -> None:
        rng = np.random.default_rng(0)
        spans = [
            spans[0] for spans in plan_epoch(self._train, self._length / SAMPLE_RATE, {}, rng)[:_STATISTICS_EXCERPTS]
        ]
        clips = [
            torch.from_numpy(clip)[None].to(self._device)
            for clip in self._read(spans, [1.0], rng, LeftOut("training", len(spans)))
            if len(clip) >= SAMPLE_RATE // 10
        ]
        if not clips:
            raise FirstwordError("the training audio cannot be read, or holds no sound of 0.1 s or more")
        energies = [self.student.filterbank(self.student.with_margins(clip)[:, : clip.shape[1]]) for clip in clips]
        assert isinstance(self.student.norm, RunningNorm)
        self.student.norm.fit(energies, [self._teacher.network.features(clip) for clip in clips])

    def batches(self, epoch: int, batch: int, share: Share = WHOLE) -> Iterator[tuple[int, int, list[Excerpts]]]:
        """Endless (epoch, batch, this process's parts of it), starting at `batch` of `epoch`."""
        recipe = self._recipe
        excerpt_s = self._length / SAMPLE_RATE
        batch_size = max(round(recipe.train.batch_seconds / excerpt_s), 1)
        for current in itertools.count(epoch):
            plan = plan_epoch(
                self._train, excerpt_s, recipe.data.repeats, np.random.default_rng([*self._seed, current])
            )
            left_out = LeftOut("training", sum(map(len, plan)))
            for index in range(batch if current == epoch else 0, -(-len(plan) // batch_size)):
                members = [plan[(index * batch_size + member) % len(plan)] for member in range(batch_size)]
                parts = []
                for part in share.own:
                    rng = np.random.default_rng([*self._seed, current, index, part])
                    excerpts = [self._excerpt(spans, rng, left_out) for spans in members[part :: share.parts]]
                    if usable := list(filter(None, excerpts)):
                        parts.append(Excerpts.of(usable))
                left_out.report()
                yield current, index, parts

    def _excerpt(self, spans: list[Utterance], rng: np.random.Generator, left_out: LeftOut) -> Excerpt | None:
        def other_talker() -> list[Samples]:
            return self._read([one_of(self._utterances, rng)], [1.0], rng, LeftOut("training", 1))

        augment = self._recipe.augment
        if not (recordings := self._read(spans, augment.speeds, rng, left_out)):
            return None
        return make_excerpt(
            recordings, self._length, self.student.frame_samples, augment, self._around, other_talker, rng
        )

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
        flush = self._recipe.flush_ms(self.student.config) * SAMPLE_RATE // 1000
        hypotheses = []
        for samples in self._valid_audio:
            # Whole seconds, as PyTorch compiles its CPU kernels for each shape.
            clip = np.pad(samples, (0, flush + -(len(samples) + flush) % SAMPLE_RATE))
            output = self.student(self.student.features(torch.from_numpy(clip)[None].to(self._device))).frames
            hypotheses.append(self._text(self.student, self.student.chunking.readings(output)[0][0]))
        return {"error": word_errors(self._references, hypotheses).rate}

    @cached_property
    def _valid_audio(self) -> list[Samples]:
        return [utterance.load().samples for utterance in self._valid]

    def _read_references(self) -> list[str]:
        teacher = self._teacher
        return [
            self._text(teacher.network, teacher.frames(samples)) if utterance.text is None else utterance.text
            for utterance, samples in zip(self._valid, self._valid_audio, strict=True)
        ]

    def _text(self, network: OfflineParakeet | StreamingParakeet, frames: Tensor) -> str:
        return self._speller.text(self._teacher.greedy(network, frames))
