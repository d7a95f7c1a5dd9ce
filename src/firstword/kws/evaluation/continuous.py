"""The continuous-stream protocol: misses and false alarms of the shipped runtime, which is never reset."""

from __future__ import annotations

import bisect
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from firstword.kws.data.stream import Scene, StreamPlan, TrueEvent
from firstword.progress import track
from firstword.runtime.bundle import Threshold
from firstword.runtime.events import Detection
from firstword.runtime.kws.classes import FIRST_KEYWORD
from firstword.runtime.kws.spotter import Spotter
from firstword.runtime.samples import SAMPLE_RATE

HIT_S, LATE_S = 0.2, 0.7
THRESHOLDS: list[float] = (1 / (1 + np.exp(-np.arange(-3, 12.01, 0.125)))).round(7).tolist()
"""Evenly spaced in log-odds."""
_LOWEST_CALIBRATED = 0.5


class FalseAlarm(NamedTuple):
    """A detection that answers no keyword or repeats an answer, and what was being said at the time."""

    detection: Detection
    during: TrueEvent | None
    """The word or the piece of speech that had begun last."""


@dataclass
class Tally:
    """A stream's detections, sorted into hits, late detections and false alarms."""

    delays_s: list[float] = field(default_factory=list)
    """The delay of each hit, after its keyword's end."""
    hits: list[TrueEvent] = field(default_factory=list)
    late: int = 0
    false_alarms: list[FalseAlarm] = field(default_factory=list)


class Truth:
    """A stream's ground truth, against which detections are scored."""

    def __init__(self, events: Sequence[TrueEvent], keywords: Sequence[str]) -> None:
        self._events = events
        self._starts = [each.start_s for each in events]
        self.keywords = [each for each in events if each.is_word and each.clip.text in keywords]
        self.other_words = sum(each.is_word for each in events) - len(self.keywords)

    def tally(self, detections: Iterable[Detection]) -> Tally:
        """Sort detections into hits, late ones and false alarms.

        A keyword's first detection is a hit from its onset until 200 ms after its end.
        For half a second more it is late, which is a miss. Every other detection is a false alarm.
        """
        tally = Tally()
        answered = None
        for detection in detections:
            index = bisect.bisect_left(self._starts, detection.time) - 1
            word = next(
                (self._events[i] for i in (index, index - 1) if i >= 0 and _answers(detection, self._events[i])), None
            )
            if word is None or word is answered:
                tally.false_alarms.append(FalseAlarm(detection, self._events[index] if index >= 0 else None))
            elif detection.time <= word.end_s + HIT_S + 1e-9:
                tally.delays_s.append(detection.time - word.end_s)
                tally.hits.append(word)
            else:
                tally.late += 1
            answered = word or answered
        return tally


def _answers(detection: Detection, event: TrueEvent) -> bool:
    return event.is_word and event.clip.text == detection.keyword and detection.time <= event.end_s + LATE_S


class StreamRun:
    """One pass of a stream through a spotter. It keeps the high scores, to run the trigger at other thresholds."""

    def __init__(self, model: Spotter, scenes: Iterable[Scene], threshold: float | None = None) -> None:
        self.model = model
        self.threshold = model.manifest.threshold if threshold is None else threshold
        self.hours = self.distinct_hours = self.speech_hours = 0.0
        self.detections: list[Detection] = []
        self._steps = 0
        self._high_scores = array("d")
        stream = model.stream(threshold=self.threshold, on_scores=self._keep_high_scores)
        events = []
        for scene in scenes:
            self.detections += stream.accept(scene.samples)
            events += scene.said
            self.hours += len(scene.samples) / SAMPLE_RATE / 3600
            self.distinct_hours += scene.distinct_s / 3600
            self.speech_hours += sum(each.end_s - each.start_s for each in scene.said if not each.is_word) / 3600
        self.detections += stream.finish()
        self.truth = Truth(events, model.keywords)

    def _keep_high_scores(self, time: float, scores: list[float]) -> None:
        self._steps += 1
        keyword_scores = scores[FIRST_KEYWORD:]
        if max(keyword_scores) >= THRESHOLDS[0]:
            self._high_scores.extend([self._steps, time, *keyword_scores])

    def detections_at(self, threshold: float) -> list[Detection]:
        """The detections that another threshold would have given, replayed from the kept scores."""
        keywords = self.model.keywords
        trigger = self.model.trigger(threshold)
        high = np.frombuffer(self._high_scores).reshape(-1, 2 + len(keywords))  # the step, the time, and the scores
        return [
            Detection(keywords[fired], time, min(scores[fired], 1.0))
            for step, time, *scores in high[high[:, 2:].max(1) >= threshold].tolist()
            if (fired := trigger.advance(int(step), scores)) is not None
        ]

    @cached_property
    def curve(self) -> list[tuple[float, int, int]]:
        """The DET curve: threshold, hits and false alarms, for each of THRESHOLDS."""
        tallies = (self.truth.tally(self.detections_at(threshold)) for threshold in THRESHOLDS)
        return [(t, len(tally.delays_s), len(tally.false_alarms)) for t, tally in zip(THRESHOLDS, tallies, strict=True)]

    def calibrate(self, per_hour: float) -> Threshold:
        """The lowest threshold, from 0.5 up, at and above which there are fewer false alarms than the rate allows.

        Just above the k-th strongest false alarm, new audio of the same length raises k on average. So with k =
        rate x hours this stream itself shows k - 1, and under 1 / rate hours of negatives support none.
        """
        allowed = max(int(per_hour * self.hours), 1) - 1
        too_low = max((threshold for threshold, _, alarms in self.curve if alarms > allowed), default=0.0)
        above = [threshold for threshold in THRESHOLDS if threshold > too_low and threshold >= _LOWEST_CALIBRATED]
        supported = bool(above) and per_hour * self.speech_hours >= 1
        return Threshold(false_alarms_per_hour=per_hour, threshold=min(above or THRESHOLDS[-1:]), supported=supported)


class PlannedRun(StreamRun):
    """The run of a planned stream, any part of which can be heard again."""

    def __init__(self, model: Spotter, plan: StreamPlan, threshold: float | None = None) -> None:
        super().__init__(model, track(plan, "running the stream"), threshold)
        self.plan = plan
