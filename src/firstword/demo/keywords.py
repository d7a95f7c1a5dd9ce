"""The keyword part of the demo: two words, cut from the demo's sentences by their alignment."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from firstword.data.corpus import read_corpus
from firstword.data.ctm import alignments_for
from firstword.data.held_out import hold_out
from firstword.data.negatives import read_negatives
from firstword.data.utterance import Utterance
from firstword.demo import ALIGNMENTS, TEST, TRAIN
from firstword.kws.data.recordings import load_recordings
from firstword.kws.data.split import Split
from firstword.kws.evaluation.results import KwsResults
from firstword.kws.evaluation.run import evaluate_split
from firstword.kws.job import KwsJob
from firstword.kws.recipe import load_kws_recipe
from firstword.kws.run import distill_kws

KEYWORDS = ["kitchen", "bedroom"]
OTHERS = ["office", "garden", "heater", "radio", "window"]


def run_keyword_demo(out: Path, steps: int | None = None) -> KwsResults:
    """Train a teacher, distil, calibrate, and test on words and sentences that neither model has heard."""
    recipe = load_kws_recipe("demo", steps=steps)
    train, valid = hold_out(read_corpus(TRAIN, "train"), 0.2)
    alignments = dict(zip(train, alignments_for(train, ALIGNMENTS), strict=True))
    model = distill_kws(
        KwsJob(recipe, out, KEYWORDS, _make_split(TRAIN, train), _make_split(TRAIN, valid), alignments)
    ).model
    test = _make_split(TEST, read_corpus(TEST, "test"))
    snr_db = recipe.calibration.snr_db
    return evaluate_split(model, test, snr_db, model.manifest.threshold, out / "report.html", "synthetic speech")


def cut_words(sentences: list[Utterance]) -> list[Utterance]:
    """Cut clips of the keywords and a few other words, none of which ever begins a sentence."""
    return [
        replace(
            sentence,
            id=f"{sentence.id}/{word}",
            text=word,
            start_s=sentence.start_s + (ends[index - 1].end_s or 0),
            end_s=sentence.start_s + (end_s or 0),
        )
        for sentence, ends in zip(sentences, alignments_for(sentences, ALIGNMENTS), strict=True)
        for index, (word, end_s) in enumerate(ends)
        if word in KEYWORDS + OTHERS
    ]


def _make_split(corpus: Path, sentences: list[Utterance]) -> Split:
    clips = cut_words(sentences)
    listed = read_negatives([corpus], "train")
    negatives = {each: listed[each] for each in sentences if not set(KEYWORDS) & set((each.text or "").split())}
    return Split(clips, load_recordings(clips, KEYWORDS, "demo"), negatives, {})
