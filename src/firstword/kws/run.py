"""The keyword job: teacher, student, bundle, thresholds, report."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from firstword.files import staged
from firstword.kws.data.recordings import Recording
from firstword.kws.evaluation.continuous import PlannedRun
from firstword.kws.evaluation.report import write_kws_report
from firstword.kws.evaluation.results import KwsResults, clip_verdicts
from firstword.kws.evaluation.run import run_stream
from firstword.kws.export.bundle import write_spotter
from firstword.kws.job import KwsJob
from firstword.kws.models.causal_cnn import Student, make_student
from firstword.kws.models.logmel import LogMel
from firstword.kws.task import distil
from firstword.kws.teachers.classifier import Classifier
from firstword.kws.teachers.run import fine_tuned, starting_teacher, stored_teacher
from firstword.losses.relation import relations
from firstword.progress import note
from firstword.runtime import bundle
from firstword.runtime.bundle import write_manifest
from firstword.runtime.kws.classes import class_names
from firstword.runtime.kws.spotter import Spotter
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training import processes
from firstword.training.provenance import how_made

_USUAL_RATES = (0.5, 1.0, 2.0)


def distill_kws(job: KwsJob, teacher_name: str | None = None) -> KwsResults:
    """Write `out/model` and `out/report.html`, on the validation set. A stage that is done is not done again."""
    is_taught = bool(job.recipe.distill.weights)
    stored = stored_teacher(teacher_name, job.keywords) if is_taught else None
    untuned = starting_teacher(job, teacher_name) if is_taught and stored is None else None
    with job.claim("distill kws", stored or untuned):
        folder = job.out / "model"
        snr_db = job.recipe.calibration.snr_db
        if folder.exists():
            processes.leave_to_first()
            run = run_stream(Spotter(folder), job.valid, snr_db)
        else:
            run = _make_student(job, fine_tuned(job, untuned) if untuned else stored)
        model = Spotter(folder)
        if warning := model.manifest.warning:
            note(warning)
        verdicts = clip_verdicts(model, job.valid.clips)
        results = KwsResults(model, verdicts, run, model.manifest.threshold, snr_db, is_validation=True)
        write_kws_report(job.out / "report.html", results, "Validation results")
        return results


def _make_student(job: KwsJob, teacher: Classifier | None) -> PlannedRun:
    """Train, export and calibrate the student. Returns the validation stream's run, which set the thresholds."""
    recipe = job.recipe
    torch.manual_seed(recipe.seed)
    student = make_student(recipe.student, len(class_names(job.keywords)), job.past_ms)
    position = distil(student, teacher, job.mixers, recipe, job.out)
    processes.leave_to_first()

    note("exporting, and setting the threshold on the validation stream")
    recordings = sum(each.clip.text in job.keywords for each in job.train.recordings)
    made = how_made(teacher, job.settings, position.hardware, recordings=recordings)
    curves = ({"teacher": teacher.curves} if teacher else {}) | {"student": position.curves}
    with staged(job.out / "model") as stage:
        manifest = write_spotter(stage, student, job.keywords, made, recipe.licences, recipe.data.homophones)
        _write_rounded(stage / bundle.CURVES, curves)
        _write_rounded(stage / bundle.RELATIONS, _relations(job, student, teacher))
        run = run_stream(Spotter(stage), job.valid, recipe.calibration.snr_db)
        wanted = recipe.calibration.false_alarms_per_hour
        thresholds = {rate: run.calibrate(rate) for rate in sorted({wanted, *_USUAL_RATES})}
        calibrated = {
            "threshold": thresholds[wanted].threshold,
            "calibration": bundle.Calibration(
                false_alarms_per_hour=wanted,
                hours=round(run.hours, 3),
                negative_hours=round(run.speech_hours, 3),
                thresholds=list(thresholds.values()),
            ),
        }
        write_manifest(stage, manifest.model_copy(update=calibrated))
    return run


@torch.no_grad()
def _relations(job: KwsJob, student: Student, teacher: Classifier | None) -> dict[str, Any]:
    """The relation matrices G_T and G_S, for a validation recording of the first keyword in the middle of a clip."""
    recording: Recording = next(each for each in job.valid.recordings if each.clip.text == job.keywords[0])
    clip_samples = job.mixers[0].window_samples
    before = (clip_samples - recording.start - recording.end) // 2
    samples = F.pad(
        0.05 * torch.from_numpy(recording.samples).float(), (before, clip_samples - before - len(recording.samples))
    )
    samples = samples[None] + 0.001 * torch.randn(clip_samples, generator=torch.Generator().manual_seed(0))
    features = ({"teacher": teacher.cpu()(samples)[1]} if teacher else {}) | {"student": student(LogMel()(samples))[1]}
    steps = min(job.recipe.distill.steps(clip_samples), 48)
    return {
        "keyword": job.keywords[0],
        "seconds": clip_samples / SAMPLE_RATE,
        "word_s": [(before + edge) / SAMPLE_RATE for edge in (recording.start, recording.end)],
        "percent": {name: (100 * relations(each, steps)[0]).round().int().tolist() for name, each in features.items()},
    }


def _write_rounded(path: Path, fields: Any) -> None:
    short = json.loads(json.dumps(fields), parse_float=lambda text: float(f"{float(text):.4g}"))
    path.write_text(json.dumps(short, separators=(",", ":")), encoding="utf-8")
