"""`firstword evaluate` for a keyword spotter: the locked test."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from firstword.data.keywords import protocol_clips, read_words
from firstword.data.negatives import read_negatives
from firstword.data.recordings import load_recordings
from firstword.data.side import Side
from firstword.data.stream import USUAL_SNR_DB, StreamPlan
from firstword.evaluation.continuous import StreamRun
from firstword.evaluation.kws_report import write_kws_report
from firstword.evaluation.kws_results import KwsResults, confusion_matrix
from firstword.evaluation.pages import check_report_path
from firstword.progress import note, track
from firstword.runtime.errors import FirstwordError
from firstword.runtime.spotter import Spotter


def evaluate_spotter(
    model: Spotter,
    data: Path,
    negatives: Sequence[Path] = (),
    noise: Sequence[Path] = (),
    snr_db: float | None = None,
    threshold: float | None = None,
    report: Path | None = None,
) -> KwsResults:
    """At the bundle's own threshold unless one is given."""
    check_report_path(report)
    threshold = model.trigger(model.manifest.threshold if threshold is None else threshold).threshold
    words = read_words(data, "test", model.keywords, [*negatives, *noise])
    recordings = load_recordings(words.clips, model.keywords, "test")
    if not recordings:
        raise FirstwordError(f"{data}: no words found; give a folder with a folder of recordings for each word")
    if absent := [word for word in model.keywords if all(each.clip.text != word for each in recordings)]:
        note(f"{data} has no folder of recordings for {', '.join(absent)}")
    homophones = model.manifest.made.get("recipe", {}).get("data", {}).get("homophones", [])
    spoken = [clip for clip in words.clips if clip.text in model.keywords]
    speech = read_negatives(negatives, "test", [*model.keywords, *homophones], spoken)
    side = Side(protocol_clips(words, model.keywords), recordings, speech, read_negatives(noise, "test") or words.noise)
    return evaluate_side(
        model, side, USUAL_SNR_DB if snr_db is None else (snr_db, snr_db), threshold, report, data.resolve().name
    )


def evaluate_side(
    model: Spotter, side: Side, snr_db: tuple[float, float], threshold: float, report: Path | None, name: str
) -> KwsResults:
    run = run_stream(model, side, snr_db, threshold)
    results = KwsResults(model, confusion_matrix(model, side.clips), run, threshold, snr_db)
    if report:
        write_kws_report(report, results, f"Results on {name}")
    return results


def run_stream(model: Spotter, side: Side, snr_db: tuple[float, float], threshold: float | None = None) -> StreamRun:
    plan = StreamPlan(side.recordings, model.keywords, side.negatives, side.noises, snr_db)
    return StreamRun(model, track(plan, "running the stream"), threshold)
