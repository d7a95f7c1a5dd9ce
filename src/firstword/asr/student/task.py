"""The recognition task: what the loop needs to train a teacher or a student."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from firstword.asr.evaluation.scoring import character_errors
from firstword.asr.models.frontend import with_margins
from firstword.asr.models.network import Network
from firstword.asr.models.spelling import shared_spelling
from firstword.asr.student.batches import Batch, Labelled, LabelledExample, Labeller, collate
from firstword.asr.student.objective import Objective
from firstword.asr.student.recipe import StudentRecipe
from firstword.asr.student.sampling import POOL_SIZE, Entries, Example, Examples, Failure, draws, load_clip
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.teachers.retime import spikes
from firstword.asr.tokens import Tokenizer
from firstword.data.left_out import LeftOut
from firstword.data.utterance import Utterance
from firstword.runtime.networks import NetworkConfig
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training import processes
from firstword.training.checkpoints import RunProgress
from firstword.training.loop import WHOLE, Share, Trainer
from firstword.training.recipe import TrainSettings

_STATISTICS_CLIPS = 200


class RecognitionTask:
    """A new student, or our own teacher, as the training loop sees it: network, objective, batches and validation."""

    def __init__(
        self,
        recipe: StudentRecipe,
        train: Entries,
        valid: dict[Utterance, float],
        tokenizer: Tokenizer,
        teacher: TeacherOutputs | None = None,
        streaming: bool = True,
        start: Callable[[Network], None] | None = None,
    ) -> None:
        """`valid` gives each utterance's seconds. Without `streaming`, the model is a teacher. `start` sets weights."""
        self._recipe = recipe
        self._train = train
        self._valid = valid
        self._labeller = self._in_loader = Labeller(tokenizer, teacher, recipe.distill.weight > 0)
        if teacher and recipe.data.workers:
            self._in_loader = Labeller(tokenizer, teacher.cached_only(), recipe.distill.weight > 0)
        self._tokens = tokenizer.tokens
        self._tail_samples = recipe.flush_ms * SAMPLE_RATE // 1000 if streaming else 0
        # A teacher only ever hears single clips, and with full context it learns joined ones much more slowly.
        self._augment = recipe.augment if streaming else recipe.augment.model_copy(update={"join_share": 0})
        self.left_out = LeftOut("training", len(train))

        torch.manual_seed(recipe.seed)
        convolution = "causal" if streaming else recipe.teacher.convolution
        encoder = recipe.encoder.model_copy(update={"convolution": convolution})
        self.network = Network(NetworkConfig(classes=len(tokenizer.tokens), encoder=encoder, decoder=recipe.decoder))
        if start:
            start(self.network)
        else:
            self._fit_norm()
        self._objective = Objective(self.network, recipe, tokenizer.tokens, streaming)
        self.objective: nn.Module = self._objective

    def fit(self, name: str, settings: TrainSettings, out: Path) -> RunProgress:
        """Train `network`, or carry on training it, with checkpoints and logs under `out`."""
        with shared_spelling(self.network.head, self._tokens):
            position = Trainer(name, self, settings, self._recipe.seed, out).run()
        self.left_out.report()
        return position

    def _fit_norm(self) -> None:
        spread = range(0, len(self._train), max(len(self._train) // _STATISTICS_CLIPS, 1))
        utterances = [self._train[index].utterance for index in spread]
        clips = (loaded.samples for loaded in map(self._load, utterances) if isinstance(loaded, Example))
        features = [self.network.filterbank(with_margins(torch.tensor(clip)[None]))[0] for clip in clips if len(clip)]
        if features:  # if no clip can be read, the first epoch says so
            self.network.norm.fit(torch.cat(features))

    def batches(self, epoch: int, batch: int, share: Share = WHOLE) -> Iterator[tuple[int, int, list[Batch]]]:
        """Endless (epoch, batch, this process's parts of it), starting at `batch` of `epoch`."""
        recipe = self._recipe
        tried = 0
        failed = 0
        examples = Examples(self._augment, recipe.seed, recipe.data.workers, share, self._in_loader.batch_if_cached)
        for draw, loaded in examples.load(draws(self._train, recipe.train.batch_seconds, recipe.seed, epoch, batch)):
            if draw.batch % POOL_SIZE == 0:  # a large corpus's epoch is too long to wait for
                all_tried, all_failed = processes.all_reduce(tried), processes.all_reduce(failed)
                if all_tried >= min(len(self._train), POOL_SIZE // 2) and 2 * all_failed > all_tried:
                    raise self.left_out.refusal(round(all_failed), round(all_tried))
            if draw.batch == 0:
                self.left_out.report()
            parts = [part if isinstance(part, Labelled) else self._labeller.batch(part) for part in loaded]
            tried += sum(len(draw.members[part :: share.parts]) for part in share.own)
            for unusable in (each for part in parts for each in part.unusable):
                self.left_out.add(*unusable)
                failed += 1
            yield draw.epoch, draw.batch, [part.batch for part in parts if part.batch]

    def validate(self) -> dict[str, float]:
        """The loss, and the character error rate of greedy search, at the chunk that the model will run with."""
        speller = self._labeller.speller
        references = []
        hypotheses = []
        loss = 0.0
        frames = 0
        for rows in self._valid_batches:
            batch = collate(rows)
            losses, log_probs = self._objective.losses_and_output(batch)
            loss += losses["loss"].item() * int(batch.frames.sum())
            frames += int(batch.frames.sum())
            for row, best, count in zip(rows, log_probs.argmax(2).cpu().numpy(), batch.frames, strict=True):
                references.append(speller.text(row.label))
                hypotheses.append(speller.text(spikes(best[:count])[0]))
        return {"loss": loss / frames, "error": character_errors(references, hypotheses).rate}

    @cached_property
    def _valid_batches(self) -> list[list[LabelledExample]]:
        left_out = LeftOut("validation", len(self._valid))
        utterances = sorted(self._valid, key=self._valid.__getitem__)
        loaded = [self._load(utterance, self._tail_samples) for utterance in utterances]
        rows, unusable = self._labeller.rows(loaded, allow_unknown=True)
        for each in unusable:
            left_out.add(*each)
        left_out.report()
        batches: list[list[LabelledExample]] = []
        for row in rows:
            seconds = len(row.samples) / SAMPLE_RATE
            if not batches or (len(batches[-1]) + 1) * seconds > self._recipe.train.batch_seconds:
                batches.append([])
            batches[-1].append(row)
        return batches

    @staticmethod
    def _load(utterance: Utterance, tail_samples: int = 0) -> Example | Failure:
        clip = load_clip(utterance)
        if isinstance(clip, Failure):
            return clip
        return Example(utterance, clip, np.pad(clip.samples, (0, tail_samples)))
