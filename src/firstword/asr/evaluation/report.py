"""A recogniser's report.html."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from firstword.asr.evaluation import plots, tables
from firstword.asr.evaluation.results import Results
from firstword.asr.evaluation.scoring import align
from firstword.asr.evaluation.verdict import verdict
from firstword.asr.teachers.spikes import SLOTS, as_spikes
from firstword.data.text import split_words
from firstword.data.utterance import Utterance
from firstword.evaluation.pages import read_extra, write_page
from firstword.evaluation.plots import training_curves
from firstword.evaluation.sound import playable
from firstword.runtime import bundle
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.asr.text import is_special
from firstword.runtime.asr.transducer_search import Lattice, Place
from firstword.runtime.samples import SAMPLE_RATE, Samples

if TYPE_CHECKING:
    from firstword.asr.teachers.cache import TeacherOutputs

_WORST = 10
_HEARD_SECONDS, _SHOWN_WORDS = 30, 100
_SPIKE_SECONDS, _CHARACTER_SPIKE_SECONDS = 5, 2.5


def write_report(path: Path, results: Results, teacher: TeacherOutputs | None, title: str) -> None:
    manifest = results.model.manifest
    curves = read_extra(results.model.folder / bundle.CURVES)
    scores = {"student": results.live, "teacher": results.teacher}
    delays = {name: score.delays.words for name, score in scores.items() if score and score.delays.words}
    errors = results.live.words.edits.sum(1)
    worst = [index for index in np.argsort(-errors, kind="stable")[:_WORST] if errors[index]]
    error_axes = ("validation WER", "minutes") if manifest.kind == "converted" else ("validation CER", "step")
    typical = int(np.argsort(results.live.characters.lengths, kind="stable")[len(errors) // 2])

    write_page(
        path,
        Path(__file__).with_name("report.html.jinja"),
        title=title,
        manifest=manifest,
        results=results,
        verdict=verdict(results),
        accuracy=(tables.accuracy_caption(results), tables.accuracy_table(results)),
        delay=(tables.delay_caption(results), tables.delay_table(results)),
        histogram=delays and plots.delay_histogram(delays),
        curves=curves
        and any(map(len, curves.values()))
        and training_curves(curves, "training loss per frame", *error_axes),
        spikes=_spike_plot(results, typical, teacher),
        typical=typical,
        worst=[_worst_case(results, index) for index in worst],
        most_words=_SHOWN_WORDS,
    )


def _start_of(utterance: Utterance) -> Utterance:
    """As much of it as a report plays or plots."""
    return replace(utterance, end_s=min(utterance.end_s or math.inf, utterance.start_s + _HEARD_SECONDS))


def _worst_case(results: Results, index: int) -> tuple[int, list[tuple[bool, str, str]], str]:
    """Its number, the runs of its first words, and its audio."""
    runs = _mark_errors(results.references[index], results.live.texts[index])
    counts = accumulate((len(max(said, heard, key=len).split()) for _, said, heard in runs), initial=0)
    shown = [run for run, before in zip(runs, counts, strict=False) if before < _SHOWN_WORDS]
    return index, shown, playable(_start_of(results.utterances[index]).samples())


def _spike_plot(results: Results, index: int, teacher: TeacherOutputs | None) -> str:
    model = results.model
    clip = _start_of(results.utterances[index]).load()
    by_character = all(len(token) == 1 or is_special(token) for token in model.manifest.tokens)
    shown = clip.samples[: round((_CHARACTER_SPIKE_SECONDS if by_character else _SPIKE_SECONDS) * SAMPLE_RATE)]
    flushed = np.pad(clip.samples, (0, model.manifest.flush_samples + 1))[
        : len(shown) + model.manifest.flush_samples + 1
    ]
    models = [_posteriorgram(model, flushed)]
    if teacher:
        tokens = teacher.teacher.tokenizer.tokens
        frame_samples = teacher.teacher.frame_samples
        teacher_log_probs = teacher(clip).dense(len(tokens)).numpy()[: len(flushed) // frame_samples]
        models.insert(0, plots.Posteriorgram("teacher", teacher_log_probs, frame_samples / SAMPLE_RATE, tokens))
    return plots.spikes_over_spectrogram(clip.samples[: len(flushed)], models)


def _posteriorgram(model: Recognizer, samples: Samples) -> plots.Posteriorgram:
    """The student's CTC output for a clip; or a transducer's greedy path, drawn like one."""
    manifest, timing = model.manifest, model.manifest.timing
    output = model.engine.run_clips(samples[None])[0][0]
    if model.transducer is None:
        return plots.Posteriorgram("student", output, timing.frame_ms / 1000, manifest.tokens)
    chunk = timing.chunk_ms // timing.frame_ms
    windows = output.reshape(-1, chunk + timing.lookahead_frames * timing.revises, output.shape[1])
    frames = windows[:, :chunk].reshape(-1, output.shape[1])
    lattice = Lattice(model.transducer.config.max_tokens_per_frame, None, manifest.decoding.patience_frames)
    lattice.open(0, frames)
    ((tokens, _),) = model.transducer.run([lattice.greedy(Place(model.transducer.start), range(len(frames)))])
    ids = [token.id for token in tokens]
    certain = np.where(np.arange(len(manifest.tokens)) == np.array(ids)[:, None], 0, -np.inf).astype(np.float32)
    spikes = as_spikes(ids, [token.frame for token in tokens], certain, len(frames))
    return plots.Posteriorgram("student", spikes, timing.frame_ms / SLOTS / 1000, manifest.tokens)


def _mark_errors(reference: str, hypothesis: str) -> list[tuple[bool, str, str]]:
    """Runs of (correct, reference words, recognised words)."""
    reference_words, hypothesis_words = split_words(reference), split_words(hypothesis)
    return [
        (
            run.type == "equal",
            " ".join(reference_words[run.ref_start_idx : run.ref_end_idx]),
            " ".join(hypothesis_words[run.hyp_start_idx : run.hyp_end_idx]),
        )
        for run in align(reference_words, hypothesis_words)
    ]
