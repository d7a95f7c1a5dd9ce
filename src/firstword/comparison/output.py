"""A comparison as Markdown, as JSON and as plots."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from firstword.comparison.study import Column, Study
from firstword.comparison.summary import Metric, RowSummary
from firstword.files import staged

_MARKUP = re.compile(r"[\\`*\[\]<>|&]|(?<!\w)_|_(?!\w)")
_MARKERS = "osD^v<>PX*ph"


class Section(NamedTuple):
    """The part of a comparison's results page that holds one corpus's table."""

    caption: str
    baseline: str
    rows: dict[str, RowSummary]

    def as_json(self) -> dict[str, Any]:
        rows = {
            name: row._asdict()
            | {part: {k: v._asdict() for k, v in getattr(row, part).items()} for part in ("figures", "differences")}
            for name, row in self.rows.items()
        }
        return self._asdict() | {"rows": rows}


def table(section: Section, study: Study) -> list[list[str]]:
    """Lay out a section as rows of cells, the header first. A column that no row has is left out."""
    rows = section.rows.values()
    columns = [["", *(row.title for row in rows)], ["seeds", *(str(row.seeds) for row in rows)]]
    for column in study.columns:
        columns.append([column.title, *(_cell(row, column) for row in rows)])
        columns.append(["against the baseline", *(_difference(row, column) for row in rows)])
    return [list(line) for line in zip(*(column for column in columns if any(column[1:])), strict=True)]


def _cell(row: RowSummary, column: Column) -> str:
    figures = [row.figures[key] for key in column.keys if key in row.figures]
    if len(figures) == 1 and figures[0].spread and column.style.endswith("%"):
        return f"{_number(figures[0].mean, column)} ± {_number(figures[0].spread, column)}"
    return " / ".join(_number(figure.mean, column) for figure in figures)


def _difference(row: RowSummary, column: Column) -> str:
    difference = row.differences.get(column.keys[0])
    return "{} ({} to {})".format(*(_number(value, column, "+") for value in difference)) if difference else ""


def _number(value: float, column: Column, sign: str = "") -> str:
    return format(value, f"{sign}z{column.style}").removesuffix("%")


def markdown(sections: dict[str, Section], study: Study) -> str:
    lines = [
        "# Comparison\n",
        "Figures are means over seeds, and shares have their standard deviation. A difference is in points, with "
        "the central 95% of a paired bootstrap over utterances and seeds. One seed leaves the luck of training out.",
    ]
    for index, (name, section) in enumerate(sections.items(), start=1):
        header, *rows = table(section, study)
        lines += [
            f"\n## {_escape_markdown(name)}\n",
            f"{section.caption} The baseline is {_escape_markdown(section.baseline)}.\n",
        ]
        lines += [f"| {' | '.join(map(_escape_markdown, cells))} |" for cells in (header, ["---"] * len(header), *rows)]
        lines.append(f"\n![{_escape_markdown(study.error.title)}]({plot_name(index)})")
    return "\n".join(lines) + "\n"


def _escape_markdown(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(words.split()))


def plot_name(index: int) -> str:
    return f"plot-{index}.png"


def write_plot(path: Path, title: str, section: Section, study: Study) -> None:
    """Plot the error against the delay where there is one, or else row by row. Bars span the seeds."""
    canvas = Figure(figsize=(9, 4.8), layout="constrained")
    error = study.error
    against = study.against
    axes = canvas.subplots()
    rows = list(section.rows.values())
    if against and (timed := [row for row in rows if against.keys[0] in row.figures]):
        for index, row in enumerate(timed):
            style = {"marker": _MARKERS[index % len(_MARKERS)], "label": _escape_math(row.title)}
            _draw_point(axes, row.figures[against.keys[0]], _percent(row.figures[error.keys[0]]), **style)
        axes.set(xlabel=against.title, ylabel=error.title)
        canvas.legend(loc="outside right upper", frameon=False)
    else:
        for index, row in enumerate(rows):
            _draw_point(
                axes, _percent(row.figures[error.keys[0]]), Metric(-index, None, [-index]), marker="o", color="C0"
            )
        axes.set_yticks([-index for index in range(len(rows))], [_escape_math(row.title) for row in rows])
        axes.set_xlabel(error.title)
    axes.set_title(_escape_math(f"{title}: means, with bars over the seeds' range"), fontsize=10)
    axes.grid(alpha=0.3)
    with staged(path) as stage, warnings.catch_warnings(action="ignore"):  # about glyphs that the font lacks
        canvas.savefig(stage, format="png", dpi=110)


def _draw_point(axes: Axes, x: Metric, y: Metric, **style: Any) -> None:
    across, up = ([[abs(each.mean - end(each.values))] for end in (min, max)] for each in (x, y))
    axes.errorbar(x.mean, y.mean, up, across, linestyle="none", elinewidth=1, markersize=8, **style)


def _percent(figure: Metric) -> Metric:
    return Metric(100 * figure.mean, None, [100 * value for value in figure.values])


def _escape_math(text: str) -> str:
    return text.replace("$", r"\$")
