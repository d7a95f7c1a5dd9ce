"""The main job: teacher, student, bundle, report."""

from __future__ import annotations

import json
from pathlib import Path

from firstword.data.ctm import alignments_for
from firstword.data.utterance import Utterance
from firstword.evaluation.report import write_report
from firstword.evaluation.results import Results, evaluate
from firstword.export.bundle import describe, write_bundle, write_manifest
from firstword.files import staged, user_path
from firstword.pipeline.job import Job
from firstword.pipeline.precision import choose_precision, measure_precisions
from firstword.pipeline.provenance import how_made
from firstword.pipeline.teacher import ensure_teacher
from firstword.progress import note
from firstword.runtime import bundle
from firstword.runtime.recognizer import Recognizer
from firstword.teachers.cache import TeacherOutputs
from firstword.teachers.opening import open_teacher
from firstword.teachers.stored import StoredTeacher
from firstword.training.asr import Recognition
from firstword.training.recipe import Recipe

_CALIBRATION_CLIPS = 24


def distill(
    job: Job[Recipe],
    teacher_name: str | None = None,
    alignments: Path | None = None,
    report_on: tuple[str, list[Utterance]] | None = None,
) -> Results:
    """Write `out/model` and `out/report.html`. A stage that is already done is not done again.

    The report is on the validation set, unless `report_on` gives a title and other utterances.
    """
    settings = job.recipe.distill
    title, utterances = report_on or ("Validation results", list(job.valid))
    if alignments:
        alignments_for(utterances, alignments)  # fail now, not after training
    teacher = open_teacher(teacher_name) if teacher_name else None
    with job.claim("distill asr", teacher):
        if teacher is None and settings.weight:
            teacher = open_teacher(ensure_teacher(job))
        cache = user_path(settings.cache_file or job.out / "teacher-cache.sqlite") if settings.cache else None
        outputs = TeacherOutputs(teacher, cache, settings.cache_top_k) if teacher else None
        if not (job.out / "model").exists():
            _make_student(job, outputs)

        results = evaluate(Recognizer(job.out / "model"), utterances, alignments, outputs)
        write_report(job.out / "report.html", results, outputs, title)
        return results


def _make_student(job: Job[Recipe], outputs: TeacherOutputs | None) -> None:
    recipe, teacher = job.recipe, outputs.teacher if outputs else None
    tokenizer = teacher.tokenizer if teacher else job.learn_tokens()
    task = Recognition(recipe, job.train, job.valid, tokenizer, outputs)
    position = task.fit("student", recipe.train, job.out)

    note("exporting, and checking the export against PyTorch")
    hours = round(sum(job.train.values()) / 3600, 3)
    made = how_made(teacher, job.settings, position.hardware, training_hours=hours)
    curves = ({"teacher": teacher.curves} if isinstance(teacher, StoredTeacher) else {}) | {"student": position.curves}
    chunking = recipe.streaming.chunking
    manifest = describe(
        task.network, tokenizer.tokens, chunking, recipe.flush_ms, recipe.decoding, made, recipe.licences
    )
    with staged(job.out / "model") as stage:
        spread = list(job.valid)[:: max(len(job.valid) // _CALIBRATION_CLIPS, 1)]
        write_bundle(stage, task.network, manifest, [utterance.load().samples for utterance in spread])
        (stage / bundle.CURVES).write_text(json.dumps(curves), encoding="utf-8")
        measured = measure_precisions(stage, list(job.valid), outputs)
        chosen = {"precision": choose_precision(measured), "made": made | {"precisions": measured}}
        write_manifest(stage, manifest.model_copy(update=chosen))
