"""Finds or fine-tunes the keyword teacher."""

from __future__ import annotations

from pathlib import Path

import torch

from firstword.files import user_path
from firstword.kws.job import KwsJob
from firstword.kws.task import fine_tune
from firstword.kws.teachers.classifier import Classifier, find_classifier, load_classifier
from firstword.kws.teachers.encoders import pretrained_encoder, small_encoder
from firstword.loading import is_hub_name
from firstword.runtime.errors import FirstwordError
from firstword.training import processes


def train_kws_teacher(job: KwsJob, model: str | None) -> Path:
    """Fine-tune and store a teacher, for `firstword teacher kws`. Returns its folder."""
    teacher = starting_teacher(job, model)
    with job.claim("teacher kws", teacher):
        fine_tuned(job, teacher)
        processes.leave_to_first()
    return job.out / "teacher"


def stored_teacher(name: str | None, keywords: list[str]) -> Classifier | None:
    """The fine-tuned teacher that `name` is the folder of, if it is one."""
    folder = find_classifier(user_path(name)) if name else None
    return load_classifier(folder, keywords) if folder else None


def starting_teacher(job: KwsJob, name: str | None) -> Classifier:
    """The pretrained encoder `name`, or the recipe's, under a new head."""
    name = name or job.recipe.teacher.model
    torch.manual_seed(job.recipe.seed)
    if name is None:
        return Classifier("a small encoder, trained from nothing", small_encoder(), job.keywords)
    if is_hub_name(name):
        return Classifier(name, pretrained_encoder(name), job.keywords)
    if not (user_path(name) / "config.json").is_file():
        raise FirstwordError(
            f"{name}: not a keyword teacher; give a folder from `firstword teacher kws`, "
            "or an AST, Whisper or wav2vec2 model's folder or hub name (owner/name)"
        )
    return Classifier(user_path(name).resolve().name, pretrained_encoder(str(user_path(name))), job.keywords)


def fine_tuned(job: KwsJob, teacher: Classifier) -> Classifier:
    """Fine-tune and store `teacher`, unless the run has done so, and return the stored one, frozen.

    The run's folder must already be claimed.
    """
    folder = job.out / "teacher"
    if not folder.exists():
        teacher.curves = fine_tune(teacher, job.mixers, job.recipe, job.out).curves
        if processes.is_first():
            teacher.save(folder)
        processes.barrier()
    return load_classifier(folder, job.keywords)
