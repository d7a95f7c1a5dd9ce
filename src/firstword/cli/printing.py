"""Prints the commands' output: results to standard output, errors to standard error."""

from __future__ import annotations

import json
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firstword.asr.evaluation.results import Results
    from firstword.kws.evaluation.results import KwsResults


def printable(text: str) -> str:
    """Escape what is not printable, as a file's name may hold a newline or a terminal's escape code."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(fields), flush=True)


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="   ")


def print_results(results: Results) -> None:
    from firstword.asr.evaluation import tables
    from firstword.asr.evaluation.verdict import verdict

    print(textwrap.fill(" ".join(verdict(results)), 100), end="\n\n")
    print(tables.accuracy_caption(results))
    print_table(tables.accuracy_table(results))
    if delays := tables.delay_table(results):
        print(f"\n{tables.delay_caption(results)}")
        print_table(delays)


def print_run(out: Path, results: Results | KwsResults, as_json: bool) -> None:
    """Print how a `distill` of either task ended: its results, and where its model and report are."""
    from firstword.asr.evaluation.results import Results

    if as_json:
        return print_json({"model": str(out / "model"), "report": str(out / "report.html")} | results.summary())
    if isinstance(results, Results):
        print_results(results)
    else:
        print_kws_results(results)
    print(f"\nmodel:  {out / 'model'}\nreport: {out / 'report.html'}")


def print_kws_results(results: KwsResults) -> None:
    from firstword.kws.evaluation.verdict import verdict

    print(textwrap.fill(" ".join(verdict(results)), 100), end="\n\n")
    print(results.caption())
    print_table(results.table())
