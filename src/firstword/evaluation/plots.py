"""The report's figures, as images that a page can hold."""

from __future__ import annotations

import base64
import io
import re
import warnings
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

Curves = dict[str, list[dict[str, float]]]
"""For "teacher" and "student", the points that training logged."""

COLOURS = {"student": "#0b6fb8", "teacher": "#d2691e"}
_NOT_TERMS = {"step", "loss", "learning_rate", "minutes"}
_NOT_TERMS_PATTERN = re.compile(r"valid_.*|.*_m?s")  # validation figures, and times
_DASHES = [(1, 0), (5, 2), (1, 1.5), (6, 2, 1, 2), (2.5, 1), (10, 3), (4, 1.5, 1, 1.5, 1, 1.5), (1, 4)]


def training_curves(curves: Curves, loss: str, error: str, x: str = "step") -> str:
    """Plot the loss terms and the validation error, as a data URL.

    `loss` and `error` label the y axes. `x` is the errors' x axis: "step" or "minutes".
    """
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    losses, errors = figure.subplots(1, 2)
    for name, points in curves.items():
        for term, dashes in zip(_loss_terms(points), cycle(_DASHES)):
            _line(losses, points, term, "step", color=COLOURS[name], dashes=dashes, label=f"{name}, {term}")
        _line(errors, points, "valid_error", x, color=COLOURS[name], marker="o", label=name)
    losses.set(xlabel="step", ylabel=loss, yscale="log")
    errors.set(
        xlabel="minutes of training" if x == "minutes" else x, ylabel=error, ylim=(0, 1.06 * errors.get_ylim()[1])
    )
    errors.yaxis.set_major_formatter(PercentFormatter(1))
    losses.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))  # the curves fill the axes
    errors.legend(frameon=False, fontsize=8)
    return embedded(figure)


def _loss_terms(points: list[dict[str, float]]) -> list[str]:
    """Whatever an objective logged beside its total, so that a new loss is plotted with no change here."""
    keys = dict.fromkeys(key for point in points for key in point)
    return [key for key in keys if key not in _NOT_TERMS and not _NOT_TERMS_PATTERN.fullmatch(key)]


def _line(axes: Axes, points: list[dict[str, float]], key: str, x: str, **style: object) -> None:
    if logged := [point for point in points if key in point]:
        axes.plot([point[x] for point in logged], [point[key] for point in logged])[0].set(**style)


def embedded(figure: Figure) -> str:
    """The figure as a PNG in a data URL."""
    image = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about glyphs that the font lacks
        figure.savefig(image, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
