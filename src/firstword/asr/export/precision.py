"""Measures a new bundle in both precisions, and picks its default."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from firstword.asr.evaluation.results import evaluate
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.data.utterance import Utterance
from firstword.evaluation.speed import measure_speed
from firstword.progress import note
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.bundle import ENCODERS, Precision, read_manifest, write_manifest

Measured = dict[Precision, dict[str, float]]

_ALLOWED_POINTS = 0.005
_ALLOWED_SHARE = 0.05


def record_precisions(folder: Path, valid: Sequence[Utterance], teacher: TeacherOutputs | None) -> None:
    """Write each precision's errors and speed, and the default chosen, to the manifest of a bundle being made."""
    manifest = read_manifest(folder)
    measured = _measure(folder, valid, teacher)
    chosen = {"precision": choose_precision(measured), "made": manifest.made | {"precisions": measured}}
    write_manifest(folder, manifest.model_copy(update=chosen))


def _measure(folder: Path, valid: Sequence[Utterance], teacher: TeacherOutputs | None) -> Measured:
    if any(utterance.text is not None for utterance in valid):
        teacher = None  # it is wanted only in place of transcripts
    measured: Measured = {}
    for precision in ENCODERS:
        model = Recognizer(folder, precision=precision)
        live = evaluate(model, valid, teacher=teacher, rescore=False, standardise=False).live
        one_stream_ms, many_streams_ms = (measure_speed(model, streams, steps=50).step_ms_p50 for streams in (1, 32))
        measured[precision] = {
            "wer": live.words.rate,
            "cer": live.characters.rate,
            "step_ms_1": one_stream_ms,
            "step_ms_32": many_streams_ms,
        }
        note(
            f"{precision}: validation WER {live.words.rate:.1%}; "
            f"a step takes {one_stream_ms:.2f} ms, {many_streams_ms:.2f} for 32 streams"
        )
    return measured


def choose_precision(measured: Measured) -> Precision:
    """int8 if its WER is within half a point or a twentieth. Speed here says nothing of where the bundle will run."""
    int8, full = measured["int8"], measured["float32"]
    accurate = int8["wer"] <= full["wer"] + max(_ALLOWED_POINTS, _ALLOWED_SHARE * full["wer"])
    return "int8" if accurate else "float32"
