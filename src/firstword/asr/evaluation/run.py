"""`firstword evaluate`: a bundle on a corpus, with a report if one is wanted."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from firstword.asr.evaluation.report import write_report
from firstword.asr.evaluation.results import Results, evaluate
from firstword.data.corpus import read_corpus
from firstword.evaluation.pages import check_report_path
from firstword.progress import note
from firstword.runtime.asr.recognizer import Recognizer

if TYPE_CHECKING:
    from firstword.asr.teachers.cache import TeacherOutputs


def evaluate_corpus(
    model: Recognizer,
    data: Path,
    alignments: Path | None,
    teacher_name: str | None,
    report: Path | None,
    language: str | None = None,
    standardise: bool = True,
) -> Results:
    """Score `model` on the corpus at `data`. With no teacher named, a report uses the one in the model's run folder."""
    check_report_path(report)
    model.stream(language=language)  # a wrong one is refused before a teacher is loaded
    utterances = read_corpus(data, "test")
    own_teacher = model.folder.resolve().parent / "teacher"
    teacher = None
    recorded_teacher = model.manifest.made.get("teacher") or {}
    if teacher_name:
        teacher = _live_outputs(teacher_name)
    elif report and (own_teacher / "teacher.json").is_file():  # and not a keyword teacher's
        found = _live_outputs(own_teacher)
        teacher = found if found.teacher.fingerprint == model.manifest.teacher_fingerprint else None
    if report and teacher is None and recorded_teacher:
        note(f"the report leaves out the teacher, {recorded_teacher.get('name')}; name it with --teacher")
    results = evaluate(model, utterances, alignments, teacher, language=language, standardise=standardise)
    if report:
        write_report(report, results, teacher, f"Results on {data.resolve().name}")
    return results


def _live_outputs(name: str | Path) -> TeacherOutputs:
    from firstword.asr.teachers.cache import TeacherOutputs  # PyTorch is loaded only for a teacher
    from firstword.asr.teachers.opening import open_teacher

    return TeacherOutputs(open_teacher(name))
