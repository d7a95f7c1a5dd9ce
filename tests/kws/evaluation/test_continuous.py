import types
from pathlib import Path

import numpy as np
import pytest
from helpers import noise

from firstword import Detection
from firstword.data.utterance import Utterance
from firstword.evaluation.intervals import count_interval, share_interval
from firstword.kws.data.stream import Scene, TrueEvent
from firstword.kws.evaluation.continuous import THRESHOLDS, StreamRun, Truth


def said(text, start_s, end_s, is_word=True):
    return TrueEvent(Utterance(f"{text}{start_s}", Path(), text), is_word, start_s, end_s)


@pytest.mark.parametrize(
    ("detections", "hits", "late", "alarms"),
    [
        ([("up", 1.7)], 1, 0, 0),
        ([("up", 1.2)], 1, 0, 0),
        ([("up", 1.72)], 0, 1, 0),
        ([("up", 0.9)], 0, 0, 1),
        ([("up", 2.3)], 0, 0, 1),
        ([("go", 1.6)], 0, 0, 1),
        ([("up", 1.1), ("up", 1.62)], 1, 0, 1),
        ([("up", 3.6)], 0, 0, 1),
        ([("go", 5.6)], 1, 0, 0),
        ([("up", 8.0)], 0, 0, 1),
    ],
)
def test_a_detection_is_a_hit_a_late_miss_or_a_false_alarm(detections, hits, late, alarms):
    stream = [said("up", 1, 1.5), said("cat", 3, 3.5), said("go", 5, 5.5), said("up", 5.55, 9, is_word=False)]
    tally = Truth(stream, ["up", "go"]).tally(Detection(word, time, 1.0) for word, time in detections)
    assert (len(tally.delays_s), tally.late, len(tally.false_alarms)) == (hits, late, alarms)


def test_the_curve_comes_from_the_trigger_that_ships(spotter, spoken):
    audio = [np.pad(word, 9000) * 0.5 + noise(len(word) + 18000, 0, level) for _, word in spoken for level in (0, 0.05)]
    scenes = [Scene(samples, [], 0) for samples in audio]
    swept = StreamRun(spotter, scenes)
    live = {threshold: StreamRun(spotter, scenes, threshold).detections for threshold in THRESHOLDS[::17]}
    assert live == {threshold: swept.detections_at(threshold) for threshold in live}
    assert len({len(detections) for detections in live.values()}) > 1


@pytest.mark.parametrize(
    ("hours", "negatives", "peaks", "above", "supported"),
    [
        (5, 5, [0.99, 0.9, 0.8], 0.9, True),
        (6, 6, [0.99, 0.9, 0.8], 0.8, True),
        (5, 1.9, [0.99, 0.9, 0.8], 0.9, False),
        (1, 1, [0.99, 0.9, 0.8], 0.99, False),
        (5, 5, [0.2], 0.49, True),
        (5, 5, [1.0, 1.0], THRESHOLDS[-2], False),
    ],
)
def test_the_threshold_is_the_lowest_that_keeps_to_the_rate(hours, negatives, peaks, above, supported):
    curve = [(threshold, 0, sum(peak >= threshold for peak in peaks)) for threshold in THRESHOLDS]
    found = StreamRun.calibrate(types.SimpleNamespace(curve=curve, hours=hours, speech_hours=negatives), 0.5)
    assert (found.threshold, found.supported) == (min(t for t in THRESHOLDS if t > above), supported)


def test_intervals_agree_with_published_tables():
    assert count_interval(0) == pytest.approx((0, 3.689), abs=0.03)
    assert count_interval(10) == pytest.approx((4.795, 18.39), abs=0.01)
    assert share_interval(0.05, 100) == pytest.approx((0.0215, 0.1118), abs=1e-4)
