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
from firstword.training.checkpoints import RunProgress
from firstword.training.loop import WHOLE, Share, Trainer
from firstword.training.recipe import TrainSettings

_VALIDATION_STEPS = 60  # a validation mixes at most as many clips as this many steps do
_MINED_A_ROUND = 400
_MINING_CLIP_S, _MINING_CLIPS = 16, 8  # the speech is scored in batches of this shape


def fine_tune(teacher: Classifier, mixers: tuple[Mixer, Mixer], recipe: KwsRecipe, out: Path) -> RunProgress:
    """Train the teacher to classify clips. `mixers` make the training and the validation clips."""
    task = _SpottingTask(TeacherObjective(teacher).train(), mixers, recipe.fine_tuning, recipe, rounds=0)
    return Trainer("teacher", task, recipe.fine_tuning, recipe.seed, out).run()


def distil(
    student: Student, teacher: Classifier | None, mixers: tuple[Mixer, Mixer], recipe: KwsRecipe, out: Path
) -> RunProgress:
    """Train the student, with rounds of hard-negative mining. With no teacher it learns from the labels alone."""
    rounds = recipe.data.mining_rounds if recipe.mix.mined else 0
    objective = StudentObjective(student, teacher, recipe, torch.full((rounds, _MINED_A_ROUND), -1))
    return Trainer(
        "student", _SpottingTask(objective, mixers, recipe.train, recipe, rounds), recipe.train, recipe.seed, out
    ).run()


class _SpottingTask:
    """The training loop's `Task` for a keyword student or teacher.

    Clips are mixed afresh, so an epoch is only the steps from one round of mining to the next.
    """

    def __init__(
        self,
        objective: StudentObjective | TeacherObjective,
        mixers: tuple[Mixer, Mixer],
        settings: TrainSettings,
        recipe: KwsRecipe,
        rounds: int,
    ) -> None:
        self.objective: nn.Module = objective
        self._objective = objective
        self._mixer = mixers[0]
        self._settings = settings
        self._recipe = recipe
        self._echo = recipe.data.echo if isinstance(objective, StudentObjective) else 1
        self._epoch_steps = math.ceil(settings.steps / (rounds + 1))
        valid = Batches(mixers[1], settings.batch_seconds, [0])
        self._valid = [valid[index][0] for index in range(min(max(settings.steps // 30, 1), _VALIDATION_STEPS))]

    def batches(self, epoch: int, batch: int, share: Share = WHOLE) -> Iterator[tuple[int, int, list[Batch]]]:
        for current in itertools.count(epoch):
            first = batch if current == epoch else 0
            stage = 2 if isinstance(self._objective, StudentObjective) else 1  # teacher and student get different clips
            seed = [self._recipe.seed, stage, current]
            mined = self._mine(current, is_new=not first)
            batches = Batches(self._mixer, self._settings.batch_seconds, seed, mined, share)
            for index, loaded in batches.load(range(first, self._epoch_steps), self._echo, self._recipe.data.workers):
                yield current, index, loaded

    def _mine(self, epoch: int, is_new: bool) -> Sequence[int]:
        objective = self._objective
        if not isinstance(objective, StudentObjective):
            return ()
        if is_new and 0 < epoch <= len(objective.mined):
            places = false_alarms(objective, self._mixer, _MINED_A_ROUND)
            objective.mined[epoch - 1, : len(places)] = places
        return objective.mined[objective.mined >= 0].tolist()

    def validate(self) -> dict[str, float]:
        """Loss and error rate on clips that were mixed once, as for training, from the validation recordings."""
        device = next(self.objective.parameters()).device
        verdicts = torch.cat([self._objective.classify(batch.to(device))[0].cpu() for batch in self._valid])
        labels = torch.cat([batch.labels.cpu() for batch in self._valid])
        error = (verdicts.argmax(1) != labels).float().mean()
        return {"loss": F.cross_entropy(verdicts, labels).item(), "error": error.item()}


@torch.no_grad()
def false_alarms(objective: StudentObjective, mixer: Mixer, count: int) -> torch.Tensor:
    """Mine hard negatives: up to `count` places in the training speech at which some keyword scores highest.

    They are in samples, and a second or more apart.
    """
    speech = mixer.speech
    clip_samples = _MINING_CLIP_S * SAMPLE_RATE
    batch_samples = _MINING_CLIPS * clip_samples
    scores = []
    for start in range(0, len(speech.samples), batch_samples):
        clips = speech.window(start + batch_samples, batch_samples).reshape(_MINING_CLIPS, clip_samples)
        mels = objective.front_end(torch.from_numpy(clips * np.float32(0.3)).to(objective.mined.device))
        scores.append(keyword_odds(objective.student(mels)[0]).amax(2).flatten())
    score = torch.cat(scores)[: len(speech.samples) // STEP_SAMPLES]
    local_max = F.max_pool1d(score[None], 101, 1, 50)[0]
    peaks = (score == local_max).nonzero()[:, 0]
    return (peaks[score[peaks].topk(min(count, len(peaks))).indices] + 1) * STEP_SAMPLES
