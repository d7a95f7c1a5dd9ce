"""The whole pipeline on the demo's corpus."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from firstword.asr.evaluation.results import Results
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.run import distill
from firstword.data.corpus import read_corpus
from firstword.data.utterance import Utterance
from firstword.demo import ALIGNMENTS, TEST, TRAIN
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.events import Event
from firstword.runtime.samples import SAMPLE_RATE


def run_demo(out: Path, steps: int | None = None) -> Results:
    """Train a teacher, distil, export, and evaluate on sentences that neither model has heard."""
    job = AsrJob.read(load_recipe("demo", steps=steps), [TRAIN], None, out, has_teacher=False)
    return distill(job, alignments=ALIGNMENTS, report_on=("Demo: synthetic speech", read_corpus(TEST, "test")))


def stream_clip(model: Recognizer, utterance: Utterance) -> Iterator[tuple[float, Event]]:
    """Feed a clip one chunk at a time; yield each event with the seconds fed by then."""
    samples = utterance.load().samples
    chunk = model.manifest.chunk_samples
    stream = model.stream()
    for start in range(0, len(samples), chunk):
        for event in stream.accept(samples[start : start + chunk]):
            yield min(start + chunk, len(samples)) / SAMPLE_RATE, event
    for event in stream.finish():
        yield len(samples) / SAMPLE_RATE, event
