"""`distill asr` for a new student: its teacher, its training, its bundle and its report."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from firstword.asr.evaluation.report import write_report
from firstword.asr.evaluation.results import Results, evaluate
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.precision import record_precisions
from firstword.asr.job import AsrJob
from firstword.asr.student.manifest import describe
from firstword.asr.student.own_teacher import ensure_teacher
from firstword.asr.student.recipe import StudentRecipe
from firstword.asr.student.task import RecognitionTask
from firstword.asr.student.wenet_start import start_from, with_sizes_of
from firstword.asr.teachers.base import Teacher
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.teachers.opening import open_teacher
from firstword.asr.teachers.stored import StoredTeacher
from firstword.asr.teachers.wenet import WenetTeacher
from firstword.data.ctm import alignments_for
from firstword.data.utterance import Utterance
from firstword.files import staged, user_path
from firstword.progress import note
from firstword.runtime import bundle
from firstword.runtime.asr.recognizer import Recognizer
from firstword.training import processes
from firstword.training.provenance import how_made, identity_of


def distill(
    job: AsrJob[StudentRecipe],
    teacher_name: str | None = None,
    alignments: Path | None = None,
    report_on: tuple[str, list[Utterance]] | None = None,
    init: Path | None = None,
) -> Results:
    """Write `out/model` and `out/report.html`. A stage that is already done is not done again.

    The report is on the validation set, unless `report_on` gives a title and other utterances. `init` is a WeNet
    model that the student starts from, and the teacher unless another is named.
    """
    title, utterances = report_on or ("Validation results", list(job.valid))
    if alignments:
        alignments_for(utterances, alignments)  # fail now, not after training
    start = WenetTeacher(init, processes.state().device) if init else None
    if start:
        job = replace(job, recipe=with_sizes_of(start, job.recipe))
    with student_made(job, open_teacher(teacher_name) if teacher_name else start, start) as outputs:
        results = evaluate(Recognizer(job.out / "model"), utterances, alignments, outputs)
        write_report(job.out / "report.html", results, outputs, title)
        return results


@contextmanager
def student_made(
    job: AsrJob[StudentRecipe], teacher: Teacher | None, start: WenetTeacher | None = None
) -> Iterator[TeacherOutputs | None]:
    """Train and export the student unless `out/model` exists, and yield the teacher's outputs, if there is one.

    The run's folder stays claimed until the block ends.
    """
    settings = job.recipe.distill
    with job.claim("distill asr", teacher, {"--init": identity_of(start) or "none"}):
        if teacher is None and settings.weight:
            teacher = open_teacher(ensure_teacher(job))
        cache = user_path(settings.cache_file or job.out / "teacher-cache.sqlite")
        if machine := processes.machine():  # SQLite's locks do not hold between machines
            cache = cache.with_suffix(f".{machine}{cache.suffix}")
        outputs = TeacherOutputs(teacher, cache if settings.cache else None, settings.cache_top_k) if teacher else None
        if not (job.out / "model").exists():
            _make_student(job, outputs, start)
        processes.leave_to_first()
        yield outputs


def _make_student(job: AsrJob[StudentRecipe], outputs: TeacherOutputs | None, start: WenetTeacher | None) -> None:
    recipe = job.recipe
    teacher = outputs.teacher if outputs else None
    tokenizer, train = (teacher.tokenizer, job.corpus.train) if teacher else (job.learn_tokens(), job.corpus.whole)
    if len(train) < len(job.corpus.train):
        note("with no teacher to label them, the pieces of long recordings are left out")
    starting = partial(start_from, start, tokenizer.tokens, recipe.streaming.chunking) if start else None
    task = RecognitionTask(recipe, train, job.valid, tokenizer, outputs, start=starting)
    position = task.fit("student", recipe.train, job.out)
    processes.leave_to_first()

    note("exporting, and checking the export against PyTorch")
    made = how_made(teacher, job.settings, position.hardware, training_hours=job.hours)
    if start:
        made["init"] = identity_of(start)
    curves = ({"teacher": teacher.curves} if isinstance(teacher, StoredTeacher) else {}) | {"student": position.curves}
    chunking = recipe.streaming.chunking
    manifest = describe(
        task.network,
        tokenizer.tokens,
        chunking,
        recipe.flush_ms,
        recipe.decoding,
        made,
        recipe.licences,
        teacher.fingerprint if teacher else None,
    )
    with staged(job.out / "model") as stage:
        write_bundle(stage, task.network, manifest, recipe.export.weight_bits)
        (stage / bundle.CURVES).write_text(json.dumps(curves), encoding="utf-8")
        record_precisions(stage, list(job.valid), outputs)
