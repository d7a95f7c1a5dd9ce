"""Compares keyword spotters: the second paper's table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from firstword.comparison.plan import Run
from firstword.comparison.study import VALIDATION, Column, Measurements, Scores, cached_scores, name_corpora
from firstword.data.published import corpus_paths
from firstword.evaluation.speed import measure_speed
from firstword.kws.data.sources import Sources
from firstword.kws.data.split import Split
from firstword.kws.evaluation.results import KwsResults
from firstword.kws.evaluation.run import evaluate_split, read_test_split
from firstword.kws.job import KwsJob
from firstword.kws.recipe import KwsRecipe
from firstword.kws.run import distill_kws
from firstword.kws.teachers.run import stored_teacher, train_kws_teacher
from firstword.runtime.errors import FirstwordError
from firstword.runtime.kws.spotter import Spotter
from firstword.training.run_folder import digest

_RATES = (2, 1)


@dataclass
class KeywordStudy:
    """The `Study` of keyword spotters: accuracy, false rejections at fixed rates of false alarms, and cost."""

    recipe: KwsRecipe
    keywords: list[str] | None
    sources: Sources
    tests: Sequence[Path]
    test_negatives: Sequence[Path]
    test_noise: Sequence[Path]
    teacher: str | None
    out: Path

    columns = (
        Column(("accuracy",), "accuracy, %", ".2%"),
        *(Column((f"frr_{rate}",), f"FRR at {rate} FA/h, %", ".1%") for rate in _RATES),
        Column(tuple(f"false_alarms_{rate}" for rate in _RATES), "FA/h that they gave", ".1f"),
        Column(("keywords", "stream_hours"), "keywords / hours", ".0f"),
        Column(("parameters",), "parameters", ",.0f"),
        Column(("million_macs",), "M MACs a second", ".1f"),
        Column(("step_ms",), "step, ms", ".3f"),
    )
    error = columns[0]
    against = None

    def check(self) -> None:
        if not self._tests:
            raise FirstwordError("--test is needed, as the recipe's corpus gives none")

    def teach(self) -> None:
        if not self._teacher_is_trained:
            train_kws_teacher(replace(self._job, out=self.out / "teacher"), self.teacher)

    def run(self, run: Run) -> dict[str, Scores]:
        recipe = run.recipe
        assert isinstance(recipe, KwsRecipe)
        job = self._job if recipe.data == self.recipe.data else self._read(recipe)
        recipe = recipe.model_copy(update={"licences": job.recipe.licences})
        job = replace(job, recipe=recipe, out=self.out / "runs" / run.folder)
        teacher = self.teacher if self._teacher_is_trained else str(self.out / "teacher")
        tests = {name: [digest(each) for each in (s.clips, s.negatives, s.noise)] for name, s in self._tests.items()}
        inputs = repr((job.identity("distill kws", stored_teacher(teacher, job.keywords)), tests))
        return dict.fromkeys(
            run.rows, cached_scores(job.out / "model-scores.json", inputs, partial(self._score, job, teacher))
        )

    def timed(self, run: Run) -> dict[str, float]:
        return {"step_ms": measure_speed(Spotter(self.out / "runs" / run.folder / "model"), 1, 2000).step_ms_p50}

    def caption(self, corpus: str) -> str:
        split = self._tests.get(corpus, self._job.valid)
        hours, valid_hours = (sum(each.negatives.values()) / 3600 for each in (split, self._job.valid))
        text = (
            f"Accuracy is on {len(split.clips)} clips. FRR is on one stream of the words and {hours:.1f} h of "
            "negatives, at thresholds set on the validation stream. The plain student has 25 steps a second, "
            "Whisper 50 and AST 9, so a row with a larger L pools them upward."
        )
        if unsupported := [str(rate) for rate in _RATES if rate * valid_hours < 1]:
            text += f" {valid_hours:.2f} h of validation negatives cannot support {' or '.join(unsupported)} FA/h."
        return text

    def _read(self, recipe: KwsRecipe) -> KwsJob:
        return KwsJob.read(recipe, self.keywords, self.sources, self.out)

    @cached_property
    def _job(self) -> KwsJob:
        return self._read(self.recipe)

    @cached_property
    def _teacher_is_trained(self) -> bool:
        return stored_teacher(self.teacher, self._job.keywords) is not None

    @cached_property
    def _tests(self) -> dict[str, Split]:
        tests = list(self.tests) or corpus_paths(self.recipe.corpus, self.sources.train, None)[2]
        keywords, homophones = self._job.keywords, self.recipe.data.homophones
        return {
            name: read_test_split(path, keywords, homophones, self.test_negatives, self.test_noise)
            for name, path in name_corpora(tests).items()
        }

    def _score(self, job: KwsJob, teacher: str | None) -> Scores:
        valid = distill_kws(job, teacher)
        tested = {
            name: evaluate_split(valid.model, split, valid.snr_db, valid.threshold, None, name)
            for name, split in self._tests.items()
        }
        return {name: _to_measured(results) for name, results in (tested | {VALIDATION: valid}).items()}


def _to_measured(results: KwsResults) -> Measurements:
    manifest = results.model.manifest
    correct = (results.verdicts[:, 0] == results.verdicts[:, 1]).astype(int)
    figures = {
        "accuracy": correct.mean(),
        "parameters": manifest.parameters,
        "million_macs": manifest.macs_per_second / 1e6,
    }
    assert manifest.calibration is not None
    for rate in _RATES:
        (locked,) = (each for each in manifest.calibration.thresholds if each.false_alarms_per_hour == rate)
        stream = replace(results, threshold=locked.threshold).summary()["stream"]
        figures |= {f"frr_{rate}": stream["frr"], f"false_alarms_{rate}": stream["fa_per_hour"]}
        figures |= {f"false_alarm_count_{rate}": stream["false_alarms"], "keywords": stream["keywords"]}
    return Measurements(
        figures=figures | {"stream_hours": stream["hours"]},
        counts={"accuracy": correct.tolist()},
        lengths=[1] * len(correct),
    )
