"""Results as rows of text, for the terminal and the report alike."""

from __future__ import annotations

from typing import Any

from firstword.asr.evaluation.delay import summarise
from firstword.asr.evaluation.results import Results, Score
from firstword.asr.evaluation.scoring import EditCounts

Table = list[list[str]]
"""The first row is the header."""


def accuracy_table(results: Results) -> Table:
    rows = [["", "WER", "95% interval", "sub / del / ins", "CER", "95% interval"]]
    for name, score in _named_scores(results):
        edits = " / ".join(map(str, score.words.edits.sum(0)))
        wer, cer = map(_rate_and_interval, (score.words, score.characters))
        rows.append([name, *wer, edits, *cer])
    return rows


def _rate_and_interval(errors: EditCounts) -> list[str]:
    rate, interval = errors.stated_rate, errors.interval()
    return ["none" if rate is None else f"{rate:.1%}", "{:.1%} to {:.1%}".format(*interval) if interval else "none"]


def delay_table(results: Results) -> Table:
    """The delay percentiles of each way of decoding. Empty when there was nothing to measure delay against."""
    named = [(name, score.delays) for name, score in _named_scores(results)]
    named[1:1] = [("live, last change", results.stable)] if results.stable else []
    rows = [
        [name, *map(_percentiles, delays.summary().values()), str(len(delays.words))]
        for name, delays in named
        if delays.words
    ]
    if final := summarise(list(results.final_delays)):
        rows.append(["final, after the last word", _percentiles(final), "", "", str(final["count"])])
    return [["", "word delay", "FTD", "LTD", "words timed"], *rows] if rows else []


def accuracy_caption(results: Results) -> str:
    against = "the transcripts" if results.text_source == "transcripts" else "the teacher's output (no transcripts)"
    words = int(results.live.words.lengths.sum())
    caption = (
        f"Errors against {against}: {len(results.utterances)} utterances, {words} words, {results.model.precision}"
    )
    if results.language:
        caption += f", held to {results.language}"
    if results.normaliser:
        caption += ", with Whisper's normaliser"
    if results.changed_share is not None:
        caption += f". {results.changed_share:.1%} of the live words replaced other text"
    return caption


def delay_caption(results: Results) -> str:
    against = {
        "alignments": "after the aligned word ends",
        "teacher alignments": "after word ends estimated by `firstword align`",
    }.get(results.time_source or "", "relative to the teacher")
    return f"Delay in ms {against}, P50 / P90, over correct words"


def _named_scores(results: Results) -> list[tuple[str, Score]]:
    scores = {"live": results.live, "final": results.final, "rescored": results.rescored, "teacher": results.teacher}
    return [(name, score) for name, score in scores.items() if score]


def _percentiles(spread: dict[str, Any] | None) -> str:
    return f"{round(spread['p50'])} / {round(spread['p90'])}" if spread else "none"
