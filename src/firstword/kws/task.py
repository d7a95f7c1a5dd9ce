"""The keyword task for the training loop: fine-tuning the teacher, and distilling the student."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from firstword.kws.batches import Batch, Batches
from firstword.kws.data.mixing import Mixer
from firstword.kws.models.causal_cnn import Student
from firstword.kws.models.logmel import STEP_SAMPLES
from firstword.kws.objective import StudentObjective, TeacherObjective, keyword_odds
from firstword.kws.recipe import KwsRecipe
from firstword.kws.teachers.classifier import Classifier
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training.checkpoints import Position
from firstword.training.loop import WHOLE, Share, Trainer
from firstword.training.recipe import Train

_VALIDATION_STEPS = 60  # a validation mixes at most as many clips as this many steps do
_MINED_A_ROUND, _MINING_SECONDS, _MINING_ROWS = 400, 16, 8


def fine_tune(teacher: Classifier, mixers: tuple[Mixer, Mixer], recipe: KwsRecipe, out: Path) -> Position:
    """`mixers` make the training and the validation clips."""
    task = _Spotting(TeacherObjective(teacher).train(), mixers, recipe.fine_tuning, recipe, rounds=0)
    return Trainer("teacher", task, recipe.fine_tuning, recipe.seed, out).run()


def distil(
    student: Student, teacher: Classifier | None, mixers: tuple[Mixer, Mixer], recipe: KwsRecipe, out: Path
) -> Position:
    rounds = recipe.data.mining_rounds if recipe.mix.mined else 0
    objective = StudentObjective(student, teacher, recipe, torch.full((rounds, _MINED_A_ROUND), -1))
    return Trainer(
        "student", _Spotting(objective, mixers, recipe.train, recipe, rounds), recipe.train, recipe.seed, out
    ).run()


class _Spotting:
    """Clips are mixed afresh, so an epoch is only the steps from one round of mining to the next."""

    def __init__(
        self,
        objective: StudentObjective | TeacherObjective,
        mixers: tuple[Mixer, Mixer],
        settings: Train,
        recipe: KwsRecipe,
        rounds: int,
    ) -> None:
        self.objective: nn.Module = objective
        self._objective, self._mixer, self._settings, self._recipe = objective, mixers[0], settings, recipe
        self._echo = recipe.data.echo if isinstance(objective, StudentObjective) else 1
        self._epoch_steps = math.ceil(settings.steps / (rounds + 1))
        valid = Batches(mixers[1], settings.batch_seconds, [0])
        self._valid = [valid[index][0] for index in range(min(max(settings.steps // 30, 1), _VALIDATION_STEPS))]

    def batches(self, epoch: int, batch: int, share: Share = WHOLE) -> Iterator[tuple[int, int, list[Batch]]]:
        for current in itertools.count(epoch):
            first = batch if current == epoch else 0
            seed = [self._recipe.seed, 1 + isinstance(self._objective, StudentObjective), current]
            mined = self._mined(current, is_new=not first)
            batches = Batches(self._mixer, self._settings.batch_seconds, seed, mined, share)
            for index, loaded in batches.load(range(first, self._epoch_steps), self._echo, self._recipe.data.workers):
                yield current, index, loaded

    def _mined(self, epoch: int, is_new: bool) -> Sequence[int]:
        objective = self._objective
        if not isinstance(objective, StudentObjective):
            return ()
        if is_new and 0 < epoch <= len(objective.mined):
            places = false_alarms(objective, self._mixer, _MINED_A_ROUND)
            objective.mined[epoch - 1, : len(places)] = places
        return objective.mined[objective.mined >= 0].tolist()

    def validate(self) -> dict[str, float]:
        """On clips mixed once, as for training, from the validation recordings."""
        device = next(self.objective.parameters()).device
        verdicts = torch.cat([self._objective.classify(batch.to(device))[0].cpu() for batch in self._valid])
        labels = torch.cat([batch.labels.cpu() for batch in self._valid])
        error = (verdicts.argmax(1) != labels).float().mean()
        return {"loss": F.cross_entropy(verdicts, labels).item(), "error": error.item()}


@torch.no_grad()
def false_alarms(objective: StudentObjective, mixer: Mixer, count: int) -> torch.Tensor:
    """The samples of the training speech at which some keyword scores highest, a second or more apart."""
    speech, row = mixer.speech, _MINING_SECONDS * SAMPLE_RATE
    scores = []
    for start in range(0, len(speech.samples), _MINING_ROWS * row):
        rows = speech.window(start + _MINING_ROWS * row, _MINING_ROWS * row).reshape(_MINING_ROWS, row)
        mels = objective.front_end(torch.from_numpy(rows * np.float32(0.3)).to(objective.mined.device))
        scores.append(keyword_odds(objective.student(mels)[0]).amax(2).flatten())
    score = torch.cat(scores)[: len(speech.samples) // STEP_SAMPLES]
    near = F.max_pool1d(score[None], 101, 1, 50)[0]
    peaks = (score == near).nonzero()[:, 0]
    return (peaks[score[peaks].topk(min(count, len(peaks))).indices] + 1) * STEP_SAMPLES
