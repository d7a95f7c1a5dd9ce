"""`distill asr --recipe convert`: a pretrained offline recogniser becomes its own streaming student."""

from __future__ import annotations

import gc
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from firstword.asr.convert.degradation import Surroundings
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.families.parakeet import ParakeetTeacher
from firstword.asr.convert.manifest import describe
from firstword.asr.convert.merging import arrays_of, converted_network
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.convert.task import ConversionTask
from firstword.asr.evaluation.report import write_report
from firstword.asr.evaluation.results import Results, evaluate
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.precision import record_precisions
from firstword.asr.job import AsrJob
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.data.acoustics import coloured_noises, noise_bank
from firstword.data.ctm import alignments_for
from firstword.data.negatives import read_negatives
from firstword.data.pieces import at_most, decoded
from firstword.data.sound_digest import sound_digest
from firstword.data.utterance import Utterance
from firstword.files import file_sha256, staged
from firstword.loading import source_folder
from firstword.progress import note
from firstword.runtime import bundle
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.building.adapters_file import read_adapters, write_adapters
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Floats
from firstword.training import processes
from firstword.training.checkpoints import RunProgress
from firstword.training.loop import Trainer
from firstword.training.provenance import how_made
from firstword.training.run_folder import digest

_NOISE_HOURS = 2


def convert(
    job: AsrJob[ConvertRecipe],
    name: str,
    noise: Sequence[Path] = (),
    alignments: Path | None = None,
    rooms: Sequence[Path] = (),
) -> Results:
    """Convert the checkpoint `name`, and evaluate the result on the validation set.

    Write `out/model` and `out/report.html`. A stage that is already done is not done again.
    """
    valid = list(job.valid)
    if alignments:
        alignments_for(valid, alignments)  # fail now, not after training
    noises = at_most(read_negatives(noise, "train"), _NOISE_HOURS) if noise else {}
    responses = read_negatives(rooms, "train") if rooms else {}
    teacher = open_checkpoint(name)
    job.recipe.chunking(teacher.network.config)
    start = _starting_point(job.recipe, teacher)
    inputs = {
        "--noise": digest(noises),
        "--rooms": digest(responses),
        "the sound of the noise and the rooms": sound_digest([*noises, *responses]),
        "the adapters to start from": file_sha256(start)[:12] if start else "none",
    }
    with job.claim("distill asr", teacher, inputs):
        folder = job.out / "model"
        trained = None if folder.exists() else _train(job, teacher, _surroundings(noises, responses), start)
        processes.leave_to_first()
        del teacher
        if trained:
            with staged(folder) as stage:
                stage.mkdir()
                state = _store_state(trained[0], job.recipe, stage)
                position = trained[1]
                del trained
                gc.collect()
                _export(job, open_checkpoint(name), state, position, stage)
                gc.collect()  # tracing leaves the network in cycles
                if job.recipe.export.float32:
                    record_precisions(stage, valid, _outputs(job, name))
        outputs = _outputs(job, name)
        results = evaluate(Recognizer(job.out / "model"), valid, alignments, outputs)
        write_report(job.out / "report.html", results, outputs, "Validation results")
        return results


def _outputs(job: AsrJob[ConvertRecipe], name: str) -> TeacherOutputs:
    """Those of a fresh copy of the teacher, which neither training nor the export has changed."""
    return TeacherOutputs(open_checkpoint(name), job.out / "teacher-cache.sqlite")


def _starting_point(recipe: ConvertRecipe, teacher: ParakeetTeacher) -> Path | None:
    """The adapters file that `adapters.start` names, if any, once it is known to fit this run."""
    if recipe.adapters.start is None:
        return None
    folder = source_folder(recipe.adapters.start)
    subject = f"adapters.start={recipe.adapters.start}"
    earlier = bundle.read_manifest(folder, bundle.AsrManifest)
    if not isinstance(earlier, bundle.ConvertedManifest) or not (folder / bundle.ADAPTERS).is_file():
        raise FirstwordError(f"{subject}: not a model that was converted with low-rank adapters")
    if earlier.teacher_fingerprint != teacher.fingerprint:
        raise FirstwordError(f"{subject}: it was converted from other weights, {earlier.made['teacher']['name']}")
    timing = earlier.timing
    for key, was, now in [
        ("adapters.kind", "low_rank", recipe.adapters.kind),
        ("adapters.rank", earlier.adapter_rank, recipe.rank),
        ("streaming.chunk_ms", timing.chunk_ms, recipe.streaming.chunk_ms),
        ("streaming.lookahead_ms", timing.lookahead_frames * timing.frame_ms, recipe.streaming.lookahead_ms),
    ]:
        if was != now:
            raise FirstwordError(f"{subject}: it has {key}={was}, and this run {now}; they must be the same")
    return folder / bundle.ADAPTERS


def _surroundings(noise: Collection[Utterance], rooms: Collection[Utterance]) -> Surroundings:
    rng = np.random.default_rng(0)
    recorded = noise_bank((samples for _, samples in decoded(noise, "noise")), rng) if noise else []
    responses = [samples for _, samples in decoded(rooms, "room") if samples.any()] if rooms else []
    if rooms and not responses:
        raise FirstwordError("--rooms: every impulse response is silent")
    return Surroundings(recorded + coloured_noises(rng), responses)


def _train(
    job: AsrJob[ConvertRecipe], teacher: ParakeetTeacher, around: Surroundings, start: Path | None
) -> tuple[StreamingParakeet, RunProgress]:
    recipe = job.recipe
    train = {each.utterance: each.seconds for each in job.corpus.train}
    state = read_adapters(start) if start else None
    task = ConversionTask(recipe, train, list(job.valid), teacher, around, state)
    return task.student, Trainer("student", task, recipe.train, recipe.seed, job.out, latest=True).run()


def _store_state(student: StreamingParakeet, recipe: ConvertRecipe, stage: Path) -> dict[str, Floats]:
    """The trained state to export. Low-rank adapters are also saved in `stage`.

    Low-rank adapters come back as they were stored, so that their file gives this same bundle again.
    """
    if recipe.rank is None:
        return arrays_of(student)
    write_adapters(stage / bundle.ADAPTERS, arrays_of(student), dict(student.named_parameters()))
    return read_adapters(stage / bundle.ADAPTERS)


def _export(
    job: AsrJob[ConvertRecipe],
    base: ParakeetTeacher,
    state: dict[str, Floats],
    position: RunProgress,
    stage: Path,
) -> None:
    """Write the bundle into `stage`. `base` is a fresh float32 copy of the teacher, and becomes the student."""
    note("merging the adapters, exporting, and checking the export against PyTorch")
    recipe = job.recipe
    network = converted_network(base.network, recipe.chunking(base.network.config), state)
    made: dict[str, Any] = how_made(base, job.settings, position.hardware, training_hours=job.hours)
    manifest = describe(network, base, recipe, made)
    write_bundle(
        stage,
        network,
        manifest,
        recipe.export.weight_bits,
        recipe.export.float32,
        base.network if recipe.rank else None,
    )
    (stage / bundle.CURVES).write_text(json.dumps({"student": position.curves}), encoding="utf-8")
