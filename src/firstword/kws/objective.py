"""The keyword student's loss: the paper's terms on a clip's logits and features, and one for the time of firing."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.kws.batches import Batch
from firstword.kws.models.causal_cnn import Student
from firstword.kws.models.logmel import BANDS, STEP_SAMPLES, LogMel
from firstword.kws.recipe import KwsRecipe
from firstword.kws.teachers.classifier import Classifier
from firstword.losses import feature_kd, inter_sample_relation, logit_kd
from firstword.losses.relation import future_free_relations, relation_error, relations
from firstword.runtime.kws.classes import FIRST_KEYWORD, UNKNOWN_CLASS
from firstword.runtime.samples import SAMPLE_RATE

_PEAK_FRAMES = 4
_DECIDE_S = (0.0, 0.16)  # after a keyword's end: its score must peak in here
_QUIET_AFTER_S = 0.4
_MASKED_LOGIT = -1e4


def keyword_odds(logits: Tensor) -> Tensor:
    """(..., classes) to each keyword's log-odds against silence and unknown, (..., keywords)."""
    return logits[..., FIRST_KEYWORD:] - logits[..., :FIRST_KEYWORD].logsumexp(-1, keepdim=True)


def clip_logits(logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """A streaming model's verdict on each clip, (B, classes), and its keyword's log-odds at the wrong time, (B,).

    A class counts by its peak, as it would at the trigger. The keyword that was said counts only just after its end,
    and is at the wrong time in the first half of the word, before that, or well after it.
    """
    now = (torch.arange(logits.shape[1], device=logits.device) + 1) * STEP_SAMPLES
    after_s = (now - batch.ends[:, None]) / SAMPLE_RATE
    on_time = (after_s > _DECIDE_S[0]) & (after_s <= _DECIDE_S[1])
    off_time = (2 * now < (batch.starts + batch.ends)[:, None]) | (after_s > _QUIET_AFTER_S)
    is_target = F.one_hot(batch.labels, logits.shape[2])[:, None, FIRST_KEYWORD:].bool()
    odds = keyword_odds(logits)
    sound = logits[..., UNKNOWN_CLASS:].logsumexp(2, keepdim=True) - logits[..., :UNKNOWN_CLASS]
    keywords = _peak(odds.masked_fill(is_target & ~on_time[..., None], _MASKED_LOGIT))
    mistimed = _peak(odds.masked_fill(~(is_target & off_time[..., None]), _MASKED_LOGIT)).amax(1)
    return torch.cat([-_peak(sound), torch.zeros_like(keywords[:, :1]), keywords], 1), mistimed


def _peak(scores: Tensor) -> Tensor:
    return scores.topk(_PEAK_FRAMES, 1).values.mean(1)


class StudentObjective(nn.Module):
    """The keyword student's training loss: cross-entropy, a timing penalty, and the weighted distillation terms."""

    mined: Tensor
    """(rounds, places) of false alarms in the training speech, or -1. Kept here so that checkpoints hold it."""

    def __init__(self, student: Student, teacher: Classifier | None, recipe: KwsRecipe, mined: Tensor) -> None:
        super().__init__()
        self.student = student
        self.front_end = LogMel()
        self._recipe = recipe
        self._teacher: Callable[[], Classifier | None] = lambda: teacher  # no submodule: it is not trained or saved
        self.register_buffer("mined", mined)
        if teacher and recipe.distill.feature:
            self.projection = nn.Linear(student.head.in_features, teacher.encoder.width)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        batch = batch.to(self.mined.device)
        verdicts, mistimed, features = self.classify(batch)
        terms = {"ce": F.cross_entropy(verdicts, batch.labels), "timing": F.softplus(mistimed).mean()}
        taught_clips = math.ceil(self._recipe.distill.share * len(verdicts))
        terms |= self._distillation_terms(batch, verdicts[:taught_clips], features[:taught_clips])
        weights = self._recipe.distill.weights
        return terms | {"loss": torch.stack([weights.get(name, 1) * term for name, term in terms.items()]).sum()}

    def classify(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each clip's class logits, its keyword's log-odds at the wrong time, and the student's features."""
        mels = batch.once("mels", lambda: self.front_end(batch.samples))
        logits, features = self.student(self._warp_and_mask(mels) if self.training else mels)
        return *clip_logits(logits, batch), features

    def _distillation_terms(self, batch: Batch, verdicts: Tensor, features: Tensor) -> dict[str, Tensor]:
        """The distillation terms that have a weight, on the batch's first `len(verdicts)` clips."""
        teacher = self._teacher()
        settings = self._recipe.distill
        if teacher is None:
            return {}
        samples = batch.samples[: len(verdicts)]
        steps = settings.steps(batch.samples.shape[1])
        teacher_logits, teacher_features = batch.once("teacher", lambda: teacher.to(samples.device)(samples))
        student_relations = relations(features, steps)
        teacher_relations = batch.once("relations", lambda: relations(teacher_features, steps))
        past_only = partial(batch.once, "future_free", lambda: future_free_relations(teacher.encoder, samples, steps))
        terms: dict[str, Callable[[], Tensor]] = {
            "logit": lambda: logit_kd(verdicts, teacher_logits, settings.temperature),
            "relation": lambda: relation_error(student_relations, teacher_relations, causal=True),
            "bidirectional": lambda: relation_error(student_relations, teacher_relations, causal=False),
            "future_free": lambda: relation_error(student_relations, past_only(), causal=True),
            "feature": lambda: feature_kd(features, teacher_features, self.projection, steps),
            "inter_sample": lambda: inter_sample_relation(features, teacher_features),
        }
        return {name: terms[name]() for name in settings.weights}

    def _warp_and_mask(self, mels: Tensor) -> Tensor:
        """Slide each clip's mel bands up or down, as a longer or shorter throat would, and mask some.

        Time is untouched.
        """
        augment = self._recipe.augment
        bands = torch.arange(BANDS)
        low, high = (torch.rand(2, len(mels), 1) * 2 - 1) * augment.warp_bands
        source = (bands + low + (high - low) * bands / BANDS).clamp(0, BANDS - 1)
        mixing = (1 - (bands[:, None] - source[:, None]).abs()).clamp(min=0)
        for _ in range(augment.frequency_masks):
            start, size = (torch.randint(top, (len(mels), 1, 1)) for top in (BANDS, augment.frequency_mask_bins + 1))
            mixing = torch.where((bands >= start) & (bands < start + size), 1 / BANDS, mixing)
        return (mels.flatten(1, 2) @ mixing.to(mels.device)).view(mels.shape)


class TeacherObjective(nn.Module):
    """The keyword teacher's fine-tuning loss: cross-entropy on whole clips."""

    def __init__(self, teacher: Classifier) -> None:
        super().__init__()
        self.teacher = teacher

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        batch = batch.to(self.teacher.head.weight.device)
        ce = F.cross_entropy(self.classify(batch)[0], batch.labels)
        return {"ce": ce, "loss": ce}

    def classify(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each clip's class logits, and the teacher's features."""
        return self.teacher(batch.samples)
