"""Plots validation WER against minutes of training, for conversions of which each started from the one before.

python benchmarks/plot_conversion.py docs/conversion.png quick en
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from firstword.loading import source_folder
from firstword.runtime.bundle import CURVES


def main(image: Path, models: list[str]) -> None:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes, before = figure.subplots(), 0.0
    for model in models:
        curve = json.loads((source_folder(model) / CURVES).read_bytes())["student"]
        points = [(before + point["minutes"], point["valid_error"]) for point in curve if "valid_error" in point]
        axes.plot(*zip(*points, strict=True), marker="o", label=model)
        axes.annotate(f"{points[-1][1]:.1%}", points[-1], xytext=(0, -14), textcoords="offset points", ha="center")
        before = points[-1][0]
    axes.set(xlabel="minutes of training", ylabel="validation WER", xlim=(0, None), ylim=(0, 1.1 * axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(image, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image", type=Path)
    parser.add_argument("models", nargs="+")
    main(**vars(parser.parse_args()))
