"""Runs a plan, and writes its tables and plots."""

from __future__ import annotations

import json
import pickle
from collections import defaultdict
from pathlib import Path

from firstword.comparison.output import Section, markdown, plot_name, write_plot
from firstword.comparison.plan import Plan, Run
from firstword.comparison.study import Scores, Study
from firstword.comparison.summary import summarise
from firstword.comparison.workers import outcomes
from firstword.files import write_text
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.training import processes
from firstword.training.run_folder import claimed

_TEACHER = "offline teacher"
"""No row can have this name."""


def compare(study: Study, plan: Plan, out: Path, jobs: int | None) -> tuple[dict[str, Section], list[str]]:
    """Run a plan. Return each corpus's table, and why any runs failed. The tables hold the runs that did not."""
    if processes.state().num_processes > 1:
        raise FirstwordError("compare spreads its runs over the GPUs by itself; start it without a launcher")
    fresh = pickle.dumps(study)
    study.check()
    with claimed(out, {"command": "compare"}):
        teacher_scores = study.teach()
        done = {}
        failures = []
        for run, outcome in outcomes(study, fresh, plan.runs, jobs):
            if isinstance(outcome, FirstwordError):
                failures.append(f"{run.folder}: {outcome}")
            else:
                done[run.folder] = outcome
            note(
                f"{len(done)} of {len(plan.runs)} runs are done" + (f", and {len(failures)} failed" if failures else "")
            )
        if not done:
            return {}, failures
        sections = _sections(
            study, plan, teacher_scores, [(run, done[run.folder]) for run in plan.runs if run.folder in done]
        )
        for index, (name, section) in enumerate(sections.items(), start=1):
            write_plot(out / plot_name(index), name, section, study)
        write_text(
            out / "results.json", json.dumps({name: each.as_json() for name, each in sections.items()}, indent=1)
        )
        write_text(out / "results.md", markdown(sections, study))
        return sections, failures


def _sections(
    study: Study, plan: Plan, teacher_scores: Scores | None, done: list[tuple[Run, dict[str, Scores]]]
) -> dict[str, Section]:
    by_row: dict[str, list[Scores]] = defaultdict(list, {_TEACHER: [teacher_scores]} if teacher_scores else {})
    for run, rows in done:
        timed = study.timed(run)
        for row, scores in rows.items():
            by_row[row].append({k: v.model_copy(update={"figures": v.figures | timed}) for k, v in scores.items()})
    titles = {name: title for name, title in ({_TEACHER: _TEACHER} | plan.titles).items() if name in by_row}
    sections = {}
    for corpus in next(iter(by_row.values()))[0]:
        runs = {name: [scores[corpus] for scores in by_row[name]] for name in titles}
        summaries = {name: summarise(titles[name], runs[name], runs.get(plan.baseline, [])) for name in titles}
        sections[corpus] = Section(study.caption(corpus), plan.titles[plan.baseline], summaries)
    return sections
