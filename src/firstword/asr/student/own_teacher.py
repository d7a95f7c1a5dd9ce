"""Trains our own non-streaming teacher."""

from __future__ import annotations

from pathlib import Path

from firstword.asr.job import AsrJob
from firstword.asr.student.recipe import StudentRecipe
from firstword.asr.student.task import RecognitionTask
from firstword.asr.teachers.stored import save_teacher
from firstword.training import processes


def train_teacher(job: AsrJob[StudentRecipe]) -> Path:
    """`firstword teacher asr`: claim the run's folder, train a teacher in it, and return the teacher's folder."""
    with job.claim("teacher asr"):
        folder = ensure_teacher(job)
        processes.leave_to_first()
        return folder


def ensure_teacher(job: AsrJob[StudentRecipe]) -> Path:
    """The folder of the run's teacher, which is trained if it is missing. The run's folder must be claimed already."""
    folder = job.out / "teacher"
    recipe = job.recipe
    if not folder.exists():
        tokenizer = job.learn_tokens()
        task = RecognitionTask(recipe, job.corpus.whole, job.valid, tokenizer, streaming=False)
        settings = recipe.train.model_copy(update={"steps": recipe.teacher.steps or recipe.train.steps})
        position = task.fit("teacher", settings, job.out)
        if processes.is_first():
            save_teacher(folder, task.network, tokenizer, position.curves)
        processes.barrier()
    return folder
