"""`firstword evaluate` for a keyword spotter: the locked test."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from firstword.data.negatives import read_negatives
from firstword.evaluation.pages import check_report_path
from firstword.kws.data.recordings import load_recordings
from firstword.kws.data.split import Split
from firstword.kws.data.stream import USUAL_SNR_DB, StreamPlan
from firstword.kws.data.words import protocol_clips, read_words
from firstword.kws.evaluation.continuous import PlannedRun
from firstword.kws.evaluation.report import write_kws_report
from firstword.kws.evaluation.results import KwsResults, clip_verdicts
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.runtime.kws.spotter import Spotter


def evaluate_spotter(
    model: Spotter,
    data: Path,
    negatives: Sequence[Path] = (),
    noise: Sequence[Path] = (),
    snr_db: float | None = None,
    threshold: float | None = None,
    report: Path | None = None,
) -> KwsResults:
    """Evaluate a spotter on a corpus's test split, at the bundle's own threshold unless one is given."""
    check_report_path(report)
    threshold = model.trigger(model.manifest.threshold if threshold is None else threshold).threshold
    split = read_test_split(data, model.keywords, model.manifest.homophones, negatives, noise)
    return evaluate_split(
        model, split, USUAL_SNR_DB if snr_db is None else (snr_db, snr_db), threshold, report, data.resolve().name
    )


def read_test_split(
    data: Path, keywords: Sequence[str], homophones: Sequence[str], negatives: Sequence[Path], noise: Sequence[Path]
) -> Split:
    words = read_words(data, "test", keywords, [*negatives, *noise])
    recordings = load_recordings(words.clips, keywords, "test")
    if not recordings:
        raise FirstwordError(f"{data}: no words found; give a folder with a folder of recordings for each word")
    if absent := [word for word in keywords if all(each.clip.text != word for each in recordings)]:
        note(f"{data} has no folder of recordings for {', '.join(absent)}")
    spoken = [clip for clip in words.clips if clip.text in keywords]
    speech = read_negatives(negatives, "test", [*keywords, *homophones], spoken)
    return Split(protocol_clips(words, keywords), recordings, speech, read_negatives(noise, "test") or words.noise)


def evaluate_split(
    model: Spotter, split: Split, snr_db: tuple[float, float], threshold: float, report: Path | None, name: str
) -> KwsResults:
    """Score a spotter on a split's clips and on its stream. With `report`, write a page whose title holds `name`."""
    run = run_stream(model, split, snr_db, threshold)
    results = KwsResults(model, clip_verdicts(model, split.clips), run, threshold, snr_db)
    if report:
        write_kws_report(report, results, f"Results on {name}")
    return results


def run_stream(model: Spotter, split: Split, snr_db: tuple[float, float], threshold: float | None = None) -> PlannedRun:
    """Build a split's test stream, and play it through the spotter."""
    plan = StreamPlan(split.recordings, model.keywords, split.negatives, split.noises, snr_db)
    return PlannedRun(model, plan, threshold)
