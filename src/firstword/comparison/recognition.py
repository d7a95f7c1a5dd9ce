"""Compares streaming recognisers: the first paper's table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from firstword.asr.evaluation.decoding import teacher_words
from firstword.asr.evaluation.results import Score, evaluate, scored
from firstword.asr.export.bundle import write_rechunked
from firstword.asr.job import AsrJob
from firstword.asr.student.own_teacher import train_teacher
from firstword.asr.student.recipe import StudentRecipe
from firstword.asr.student.run import student_made
from firstword.asr.teachers.base import Teacher
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.teachers.opening import open_teacher
from firstword.comparison.plan import Run
from firstword.comparison.study import VALIDATION, Column, Measurements, Scores, cached_scores, name_corpora
from firstword.data.corpus import read_corpus
from firstword.data.ctm import NotAligned, alignments_for, is_by_teacher
from firstword.data.pieces import decodable
from firstword.data.published import corpus_paths
from firstword.data.utterance import Utterance
from firstword.files import file_sha256, staged
from firstword.runtime import bundle
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.errors import FirstwordError
from firstword.training.run_folder import digest

_DELAYS = {"ftd_ms": "FTD", "ltd_ms": "LTD", "word_delay_ms": "word delay"}


@dataclass
class RecognitionStudy:
    """The `Study` of streaming recognisers: word error rates, live and rescored, and delays."""

    recipe: StudentRecipe
    train: Sequence[Path]
    valid: Path | None
    tests: Sequence[Path]
    alignments: Path | None
    teacher: str | None
    out: Path

    columns = (
        Column(("live",), "live WER, %", ".1%"),
        Column(("rescored",), "rescored WER, %", ".1%"),
        *(Column((f"{key}_p50", f"{key}_p90"), f"{title}, ms", ".0f") for key, title in _DELAYS.items()),
        Column(("timed",), "words timed", ".0f"),
    )
    error = columns[0]
    against = Column(("word_delay_ms_p50",), "median word delay, ms", ".0f")

    def check(self) -> None:
        if not any(ctm for _, ctm in self._corpora.values()) and self.alignments:
            raise FirstwordError(f"{self.alignments}: it aligns none of the validation or test utterances")

    def teach(self) -> Scores:
        if self.teacher is None:
            train_teacher(replace(self._job, out=self.out / "teacher"))
        return cached_scores(
            self.out / "teacher-scores.json", f"{self._inputs} {self._teacher.fingerprint}", self._score_teacher
        )

    def run(self, run: Run) -> dict[str, Scores]:
        recipe = run.recipe
        assert isinstance(recipe, StudentRecipe)
        cache = recipe.distill.cache_file or str(self.out / "teacher-cache.sqlite")
        recipe = recipe.model_copy(update={"distill": recipe.distill.model_copy(update={"cache_file": cache})})
        job = self._job if recipe.data == self.recipe.data else self._read(recipe)
        job = replace(job, recipe=recipe, out=self.out / "runs" / run.folder)
        scores = {}
        with student_made(job, self._teacher):
            for row, chunk_ms in run.rows.items():
                folder = job.out / (f"model-{chunk_ms}ms" if chunk_ms else "model")
                if chunk_ms and not folder.exists():
                    with staged(folder) as stage:
                        write_rechunked(stage, job.out / "model", chunk_ms, recipe.export.weight_bits)
                inputs = f"{self._inputs} {file_sha256(folder / bundle.WEIGHTS)}"
                scores[row] = cached_scores(
                    job.out / f"{folder.name}-scores.json", inputs, partial(self._score_student, folder)
                )
        return scores

    def timed(self, run: Run) -> dict[str, float]:
        return {}

    def caption(self, corpus: str) -> str:
        utterances, ctm = self._corpora[corpus]
        text = f"{len(utterances)} utterances, through the int8 runtime. A Chinese character counts as a word."
        if ctm:
            times = "word times from `firstword align`" if is_by_teacher(ctm) else "the aligned word ends"
            text += f" Delays are P50 / P90 after {times}, over correct words; the teacher's are its spikes'."
        return text

    def _read(self, recipe: StudentRecipe) -> AsrJob[StudentRecipe]:
        return AsrJob.read(recipe, self.train, self.valid, self.out, has_teacher=bool(self.teacher))

    @cached_property
    def _job(self) -> AsrJob[StudentRecipe]:
        return self._read(self.recipe)

    @cached_property
    def _teacher(self) -> Teacher:
        return open_teacher(self.teacher or self.out / "teacher")

    @cached_property
    def _corpora(self) -> dict[str, tuple[list[Utterance], Path | None]]:
        """The test and validation utterances by corpus, each with the alignments if they cover it."""
        tests = list(self.tests) or corpus_paths(self.recipe.corpus, self.train, self.valid)[2]
        if not tests:
            raise FirstwordError("--test is needed, as the recipe's corpus gives none")
        listed = {name: decodable(read_corpus(path, "test"), "test") for name, path in name_corpora(tests).items()}
        corpora = {}
        for name, utterances in (listed | {VALIDATION: list(self._job.valid)}).items():
            if transcribed := [utterance for utterance in utterances if utterance.text is not None]:
                corpora[name] = transcribed, self._alignments_of(transcribed)
            elif name != VALIDATION:
                raise FirstwordError(f"{name}: it has no transcripts to score against")
        return corpora

    def _alignments_of(self, utterances: list[Utterance]) -> Path | None:
        try:
            return self.alignments if self.alignments and alignments_for(utterances, self.alignments) else None
        except NotAligned:
            return None

    @property
    def _inputs(self) -> str:
        return repr({name: (digest(each), ctm and file_sha256(ctm)) for name, (each, ctm) in self._corpora.items()})

    def _score_student(self, folder: Path) -> Scores:
        model = Recognizer(folder, precision="int8")
        results = {name: evaluate(model, *corpus, standardise=False) for name, corpus in self._corpora.items()}
        return {name: _to_measured(each.live, each.rescored) for name, each in results.items()}

    def _score_teacher(self) -> Scores:
        scores = {}
        for name, (utterances, ctm) in self._corpora.items():
            references = [each.text or "" for each in utterances]
            ends = alignments_for(utterances, ctm) if ctm else None
            words = teacher_words(TeacherOutputs(self._teacher), utterances)
            scores[name] = _to_measured(scored(references, words, ends, 0.0), None)
        return scores


def _to_measured(live: Score, rescored: Score | None) -> Measurements:
    words = {"live": live.words} | ({"rescored": rescored.words} if rescored else {})
    delays = {
        f"{key}_{p}": spread[p] for key, spread in live.delays.summary().items() if spread for p in ("p50", "p90")
    }
    timed = {"timed": len(live.delays.words) or None}
    return Measurements(
        figures={key: each.rate for key, each in words.items()} | delays | timed,
        counts={key: each.edits.sum(1).tolist() for key, each in words.items()},
        lengths=live.words.lengths.tolist(),
    )
