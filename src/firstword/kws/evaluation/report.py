"""A keyword spotter's report.html."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from firstword.evaluation import plots
from firstword.evaluation.pages import read_extra, write_page
from firstword.evaluation.sound import playable
from firstword.kws.evaluation.continuous import FalseAlarm
from firstword.kws.evaluation.results import KwsResults
from firstword.kws.evaluation.verdict import verdict
from firstword.progress import clock
from firstword.runtime import bundle

_LISTED_ALARMS, _PLAYED = 200, 20
_BEFORE_ALARM_S, _AFTER_S = 2.0, 0.5


def write_kws_report(path: Path, results: KwsResults, title: str) -> None:
    curves, relations = (read_extra(results.model.folder / name) for name in (bundle.CURVES, bundle.RELATIONS))
    strongest = sorted(results.tally.false_alarms, key=lambda alarm: -alarm.detection.score)[:_LISTED_ALARMS]
    hit = set(results.tally.hits)
    missed = {word.clip: word for word in results.run.truth.keywords if word not in hit}

    def sound(start_s: float, end_s: float) -> str:
        return playable(results.run.plan.between(start_s, end_s + _AFTER_S))

    alarms = [
        (_alarm_row(alarm), rank < _PLAYED and sound(alarm.detection.time - _BEFORE_ALARM_S, alarm.detection.time))
        for rank, alarm in enumerate(strongest)
    ]
    misses = [
        ([clock(word.start_s), word.clip.text, word.clip.id], sound(word.start_s - _AFTER_S, word.end_s))
        for word in islice(missed.values(), _PLAYED)
    ]
    write_page(
        path,
        Path(__file__).with_name("report.html.jinja"),
        title=title,
        manifest=results.model.manifest,
        results=results,
        det=results.run.truth.keywords and _det_curve(results),
        confusion=[["said \\ heard", *results.classes]]
        + [[name, *row] for name, row in zip(results.classes, results.confusion.tolist(), strict=True)],
        relations=relations,
        matrices=relations and _relation_matrices(relations),
        verdict=verdict(results),
        alarms=alarms,
        misses=misses,
        missed_recordings=len(missed),
        curves=curves and plots.training_curves(curves, "training loss", "validation error"),
    )


def _alarm_row(alarm: FalseAlarm) -> list[str]:
    detection, event = alarm
    where = ""
    if event and event.is_word:
        where = f"the word {event.clip.text!r}, {event.clip.id}"
    elif event:
        where = f"{event.clip.path.name}, {event.clip.start_s + detection.time - event.start_s:.1f} s in"
    return [clock(detection.time), detection.keyword, f"{detection.score:.3f}", where]


def _det_curve(results: KwsResults) -> str:
    run = results.run
    tally = results.tally
    keyword_count = len(run.truth.keywords)
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    _, hits, alarms = np.array(run.curve).T
    axes.plot(alarms / run.hours, 1 - hits / keyword_count, color=plots.COLOURS["student"], label="every threshold")
    point = len(tally.false_alarms) / run.hours, 1 - len(tally.delays_s) / keyword_count
    axes.plot(*point, "o", color="black", clip_on=False, label=f"threshold {results.threshold:g}")
    axes.set_xscale("symlog", linthresh=1)
    axes.set(xlabel="false alarms an hour", ylabel="missed keywords (FRR)", xlim=(-0.03, max(100, 2 * point[0])))
    top = min(max(0.1, 2.5 * point[1]), 1)
    axes.set_ylim(-0.02 * top, top)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{rate:g}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return plots.embedded(figure)


def _relation_matrices(relations: dict[str, Any]) -> str:
    matrices, seconds = relations["percent"], relations["seconds"]
    figure = Figure(figsize=(10, 4.2), layout="compressed")
    panels = figure.subplots(1, len(matrices), squeeze=False)[0]
    for axes, (name, percent) in zip(panels, matrices.items(), strict=True):
        image = axes.imshow(np.array(percent) / 100, "RdBu_r", vmin=-1, vmax=1, extent=(0, seconds, seconds, 0))
        axes.set(title=name, xlabel="seconds", ylabel="seconds")
        for edge in relations["word_s"]:
            axes.axvline(edge, color="black", linewidth=0.7, linestyle="--")
            axes.axhline(edge, color="black", linewidth=0.7, linestyle="--")
    figure.colorbar(image, ax=panels, label="cosine")
    return plots.embedded(figure)
