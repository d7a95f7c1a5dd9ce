"""Trains our own non-streaming teacher."""

from __future__ import annotations

from pathlib import Path

from firstword.asr.job import AsrJob
from firstword.asr.student.recipe import Recipe
from firstword.asr.student.task import RecognitionTask
from firstword.asr.teachers.stored import save_teacher
from firstword.training import processes


def train_teacher(job: AsrJob[Recipe]) -> Path:
    """`firstword teacher asr`. Returns the teacher's folder."""
    with job.claim("teacher asr"):
        folder = ensure_teacher(job)
        processes.leave_to_first()
        return folder


def ensure_teacher(job: AsrJob[Recipe]) -> Path:
    """In a folder that is already claimed."""
    folder, recipe = job.out / "teacher", job.recipe
    if not folder.exists():
        tokenizer = job.learn_tokens()
        task = RecognitionTask(recipe, job.corpus.whole, job.valid, tokenizer, streaming=False)
        settings = recipe.train.model_copy(update={"steps": recipe.teacher.steps or recipe.train.steps})
        position = task.fit("teacher", settings, job.out)
        if processes.is_first():
            save_teacher(folder, task.network, tokenizer, position.curves)
        processes.barrier()
    return folder
