"""A keyword spotter's figures, on clips and on the continuous stream, all through the runtime."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstword.data.pieces import decoded
from firstword.data.utterance import Utterance
from firstword.evaluation.intervals import count_interval, share_interval
from firstword.kws.evaluation.continuous import PlannedRun, Tally
from firstword.runtime.kws.classes import (
    FIRST_KEYWORD,
    SILENCE_CLASS,
    UNKNOWN_CLASS,
    class_index,
    class_names,
)
from firstword.runtime.kws.spotter import Spotter

ORDINARY_SPEECH = "negatives"
FEWEST_RECORDINGS = 5
"""Of the keywords, for a rate of misses to be shown."""


def clip_verdicts(model: Spotter, clips: Sequence[Utterance]) -> NDArray[np.int64]:
    """Classify each clip. Returns (clips, 2): the true class and the predicted one, of silence, unknown, keywords.

    Each clip is a stream of its own. It is heard as the keyword whose score peaks highest, if that is over a half;
    else as unknown, if the score of silence falls under a half before the clip ends. After that, the drop from a
    noise to the silence that `finish` appends would itself be a sound.
    """
    verdicts = []
    sounds = decoded(clips, "labelled")
    while batch := [pair for _, pair in zip(range(model.engine.max_windows), sounds, strict=False)]:
        scores: list[list[list[float]]] = [[] for _ in batch]
        streams = [model.stream(on_scores=partial(_keep, kept)) for kept in scores]
        model.accept_many(streams, [samples for _, samples in batch])
        frames_before_flush = [len(frames) for frames in scores]
        model.finish_many(streams)
        for (clip, _), frames, clip_frames in zip(batch, scores, frames_before_flush, strict=True):
            heard = np.array(frames or [np.eye(len(class_names(model.keywords)))[SILENCE_CLASS]])
            peaks = heard[:, FIRST_KEYWORD:].max(0)
            has_sound = heard[:clip_frames, UNKNOWN_CLASS:].sum(1).max(initial=0) > 0.5
            no_keyword = UNKNOWN_CLASS if has_sound else SILENCE_CLASS
            verdict = FIRST_KEYWORD + peaks.argmax() if peaks.max() > 0.5 else no_keyword
            verdicts.append((class_index(clip.text, model.keywords), verdict))
    return np.array(verdicts, np.int64).reshape(-1, 2)


def _keep(kept: list[list[float]], _: float, scores: list[float]) -> None:
    kept.append(scores)


@dataclass(frozen=True)
class KwsResults:
    """A spotter's results at one threshold: accuracy on clips, and misses and false alarms on the stream."""

    model: Spotter
    verdicts: NDArray[np.int64]
    run: PlannedRun
    threshold: float
    snr_db: tuple[float, float]
    is_validation: bool = False
    """Whether this stream set the threshold."""

    @property
    def classes(self) -> list[str]:
        return class_names(self.model.keywords)

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        """The clips' confusion matrix. Rows are what was said, and columns what was heard."""
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, tuple(self.verdicts.T), 1)
        return counts

    @cached_property
    def tally(self) -> Tally:
        run = self.run
        return run.truth.tally(run.detections if self.threshold == run.threshold else run.detections_at(self.threshold))

    def summary(self) -> dict[str, Any]:
        """Every figure by name, with the 95% intervals, ready for JSON."""
        clips = int(self.confusion.sum())
        accuracy = float(self.confusion.trace() / clips)
        return {
            "accuracy": accuracy,
            "accuracy_interval": share_interval(accuracy, clips),
            "clips": clips,
            "stream": self._stream_figures(),
        }

    def _stream_figures(self) -> dict[str, Any]:
        run = self.run
        tally = self.tally
        events = self.run.truth.keywords
        frr = 1 - len(tally.delays_s) / len(events) if events else None
        recordings = len({each.clip for each in events})
        alarms = len(tally.false_alarms)
        sources = (alarm.during for alarm in tally.false_alarms)
        delay_ms = np.percentile(tally.delays_s, [50, 90]) * 1000 if tally.delays_s else None
        return {
            "threshold": self.threshold,
            "hours": run.hours,
            "distinct_hours": run.distinct_hours,
            "negative_hours": run.speech_hours,
            "snr_db": self.snr_db,
            "keywords": len(events),
            "distinct_keywords": recordings,
            "other_words": run.truth.other_words,
            "hits": len(tally.delays_s),
            "late": tally.late,
            "frr": frr,
            "frr_interval": None if frr is None else share_interval(frr, recordings),  # a repeat is no new trial
            "false_alarms": alarms,
            "false_alarms_during": dict(
                Counter(each.clip.text if each and each.is_word else ORDINARY_SPEECH for each in sources).most_common()
            ),
            "fa_per_hour": alarms / run.hours,
            "fa_per_hour_interval": [count / run.hours for count in count_interval(alarms)],
            "delay_ms": None if delay_ms is None else {"p50": round(delay_ms[0]), "p90": round(delay_ms[1])},
        }

    def table(self) -> list[list[str]]:
        """The main figures as rows of text under a header, for the terminal and the report alike."""
        figures = self.summary()
        stream = figures["stream"]
        rows = [["", "", "95% interval", "from"]]
        if stream["distinct_keywords"] >= FEWEST_RECORDINGS:
            missed = f"{stream['keywords'] - stream['hits']} of {stream['keywords']} ({stream['late']} of them late)"
            rows.append(
                [
                    "missed keywords (FRR)",
                    f"{stream['frr']:.1%}",
                    _format_interval(stream["frr_interval"], ".1%"),
                    missed,
                ]
            )
        alarms = [f"{stream['fa_per_hour']:.2f}", _format_interval(stream["fa_per_hour_interval"], ".2f")]
        rows.append(["false alarms an hour", *alarms, f"{stream['false_alarms']} in {stream['hours']:.2f} h"])
        if delay := stream["delay_ms"]:
            rows.append(["delay, P50 / P90", f"{delay['p50']} / {delay['p90']} ms", "", "the keyword's end"])
        accuracy = [f"{figures['accuracy']:.1%}", _format_interval(figures["accuracy_interval"], ".1%")]
        return [*rows, ["accuracy on clips", *accuracy, f"{figures['clips']} clips"]]

    def caption(self) -> str:
        """One line on the threshold and the stream that the table rests on."""
        stream = self.summary()["stream"]
        snr = " to ".join(dict.fromkeys(f"{db:g}" for db in self.snr_db))
        return (
            f"Threshold {self.threshold:g} on one stream of {stream['hours']:.2f} h ({stream['distinct_hours']:.2f} "
            f"distinct): {stream['keywords']} keywords from {stream['distinct_keywords']} recordings, "
            f"{stream['other_words']} other words, {stream['negative_hours']:.2f} h of negatives; SNR {snr} dB"
        )


def _format_interval(interval: Sequence[float], style: str) -> str:
    return " to ".join(format(bound, style) for bound in interval)
