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
from firstword.evaluation.kws_results import KwsResults, clip_verdicts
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
    homophones = model.manifest.made.get("recipe", {}).get("data", {}).get("homophones", [])
    side = read_test_side(data, model.keywords, homophones, negatives, noise)
    return evaluate_side(
        model, side, USUAL_SNR_DB if snr_db is None else (snr_db, snr_db), threshold, report, data.resolve().name
    )


def read_test_side(
    data: Path, keywords: Sequence[str], homophones: Sequence[str], negatives: Sequence[Path], noise: Sequence[Path]
) -> Side:
    words = read_words(data, "test", keywords, [*negatives, *noise])
    recordings = load_recordings(words.clips, keywords, "test")
    if not recordings:
        raise FirstwordError(f"{data}: no words found; give a folder with a folder of recordings for each word")
    if absent := [word for word in keywords if all(each.clip.text != word for each in recordings)]:
        note(f"{data} has no folder of recordings for {', '.join(absent)}")
    spoken = [clip for clip in words.clips if clip.text in keywords]
    speech = read_negatives(negatives, "test", [*keywords, *homophones], spoken)
    return Side(protocol_clips(words, keywords), recordings, speech, read_negatives(noise, "test") or words.noise)


def evaluate_side(
    model: Spotter, side: Side, snr_db: tuple[float, float], threshold: float, report: Path | None, name: str
) -> KwsResults:
    run = run_stream(model, side, snr_db, threshold)
    results = KwsResults(model, clip_verdicts(model, side.clips), run, threshold, snr_db)
    if report:
        write_kws_report(report, results, f"Results on {name}")
    return results


def run_stream(model: Spotter, side: Side, snr_db: tuple[float, float], threshold: float | None = None) -> StreamRun:
    plan = StreamPlan(side.recordings, model.keywords, side.negatives, side.noises, snr_db)
    return StreamRun(model, track(plan, "running the stream"), threshold)
