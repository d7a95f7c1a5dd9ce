"""The recognition task: what the loop needs to train a teacher or a student."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from firstword.data.left_out import UNREADABLE, LeftOut
from firstword.data.tokens import Tokenizer
from firstword.data.utterance import Utterance
from firstword.evaluation.scoring import character_errors
from firstword.models.config import NetworkConfig
from firstword.models.frontend import with_margins
from firstword.models.network import Network
from firstword.models.spelling import shared_spelling
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE
from firstword.teachers.cache import TeacherOutputs
from firstword.teachers.retime import spikes
from firstword.training.batches import Batch, Labeller, Row, collate
from firstword.training.checkpoints import Position
from firstword.training.loop import Trainer
from firstword.training.objective import Objective
from firstword.training.recipe import Recipe, Train
from firstword.training.sampling import Example, Examples, Failure, draws

_STATISTICS_CLIPS = 200


class Recognition:
    def __init__(
        self,
        recipe: Recipe,
        train: dict[Utterance, float],
        valid: dict[Utterance, float],
        tokenizer: Tokenizer,
        teacher: TeacherOutputs | None = None,
        streaming: bool = True,
    ) -> None:
        """`train` and `valid` give each utterance's seconds. Without `streaming`, the model is a teacher."""
        self._recipe, self._train, self._valid = recipe, train, valid
        self._labeller, self._tokens = Labeller(tokenizer, teacher), tokenizer.tokens
        self._tail_samples = recipe.flush_ms * SAMPLE_RATE // 1000 if streaming else 0
        # A teacher only ever hears single clips, and with full context it learns joined ones much more slowly.
        self._augment = recipe.augment if streaming else recipe.augment.model_copy(update={"join_share": 0})
        self.left_out = LeftOut("training", len(train))

        torch.manual_seed(recipe.seed)
        convolution = "causal" if streaming else recipe.teacher.convolution
        encoder = recipe.encoder.model_copy(update={"convolution": convolution})
        self.network = Network(NetworkConfig(classes=len(tokenizer.tokens), encoder=encoder, decoder=recipe.decoder))
        self._fit_norm()
        self._objective = Objective(self.network, recipe, tokenizer.tokens, streaming)
        self.objective: nn.Module = self._objective

    def fit(self, name: str, settings: Train, out: Path) -> Position:
        """Train `network`, or carry on training it, with checkpoints and logs under `out`."""
        with shared_spelling(self.network.head, self._tokens):
            position = Trainer(name, self, settings, self._recipe.seed, out).run()
        self.left_out.report()
        return position

    def _fit_norm(self) -> None:
        utterances = list(self._train)[:: max(len(self._train) // _STATISTICS_CLIPS, 1)]
        clips = (loaded.samples for loaded in map(self._load, utterances) if isinstance(loaded, Example))
        features = [self.network.filterbank(with_margins(torch.tensor(clip)[None]))[0] for clip in clips if len(clip)]
        if features:  # if no clip can be read, the first epoch says so
            self.network.norm.fit(torch.cat(features))

    def batches(self, epoch: int, batch: int) -> Iterator[tuple[int, int, Batch]]:
        recipe = self._recipe
        examples = Examples(list(self._train), self._augment, recipe.seed, recipe.data.workers)
        order = draws(list(self._train.values()), recipe.train.batch_seconds, recipe.seed, epoch, batch)
        for draw, loaded in examples.load(order):
            if draw.batch == 0:
                self.left_out.report()
            if rows := self._rows(loaded, self.left_out):
                gap = next(example.join_gap_frames for example in loaded if isinstance(example, Example))
                yield draw.epoch, draw.batch, collate(rows if gap is None else self._labeller.in_pairs(rows, gap))

    def validate(self) -> dict[str, float]:
        """The loss, and the character error rate of greedy search, at the chunk that the model will run with."""
        speller = self._labeller.speller
        references, hypotheses, loss, frames = [], [], 0.0, 0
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
    def _valid_batches(self) -> list[list[Row]]:
        left_out = LeftOut("validation", len(self._valid))
        utterances = sorted(self._valid, key=self._valid.__getitem__)
        loaded = [self._load(utterance, self._tail_samples) for utterance in utterances]
        rows = self._rows(loaded, left_out, allow_unknown=True)
        left_out.report()
        batches: list[list[Row]] = []
        for row in rows:
            seconds = len(row.samples) / SAMPLE_RATE
            if not batches or (len(batches[-1]) + 1) * seconds > self._recipe.train.batch_seconds:
                batches.append([])
            batches[-1].append(row)
        return batches

    @staticmethod
    def _load(utterance: Utterance, tail_samples: int = 0) -> Example | Failure:
        try:
            clip = utterance.load()
        except FirstwordError as error:
            return Failure(utterance, str(error))
        return Example(utterance, clip, np.pad(clip.samples, (0, tail_samples)))

    def _rows(self, loaded: list[Example | Failure], left_out: LeftOut, allow_unknown: bool = False) -> list[Row]:
        rows = []
        for example in loaded:
            if isinstance(example, Failure):
                left_out.add(example.utterance, UNREADABLE, example.message)
            elif isinstance(row := self._labeller.row(example, allow_unknown), str):
                left_out.add(example.utterance, row)
            else:
                rows.append(row)
        return rows
