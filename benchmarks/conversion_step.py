"""Where the time of a conversion's training step goes, with the frozen products in int8 and in floating point.

    python benchmarks/conversion_step.py TEACHER CORPUS

Each figure is the mean over two excerpts of the default recipe, after one that warms up. The teacher's share is
the most that keeping its outputs between epochs could save. It exits with 1 if int8 is not the faster.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from cpu import describe_cpu

from firstword.asr.convert.degradation import Surroundings
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.convert.task import ConversionTask
from firstword.data.acoustics import coloured_noises
from firstword.data.corpus import read_corpus
from firstword.runtime.audio import duration_s
from firstword.training.precision import use_bfloat16
from firstword.training.recipe_files import read_recipe

EXCERPTS = 2


def main(teacher: str, corpus: Path) -> bool:
    print(describe_cpu())
    lengths = {each: duration_s(each.path) for each in read_corpus(corpus, "train")[:20]}
    threads, totals = torch.get_num_threads(), {}
    for int8 in False, True:
        checkpoint = open_checkpoint(teacher)
        recipe = read_recipe(
            ConvertRecipe, "convert", [f"adapters.frozen_int8={int8}"], None, checkpoint.recipe_defaults
        )
        task = ConversionTask(recipe, lengths, [], checkpoint, Surroundings(coloured_noises(np.random.default_rng(0))))
        for count in sorted({threads, 1} if int8 else {threads}):
            torch.set_num_threads(count)
            parts = timed(task, use_bfloat16(recipe.train.precision, "cpu"))
            totals[int8] = sum(parts.values())
            shares = ", ".join(f"{name} {seconds:.2f}" for name, seconds in parts.items())
            print(
                f"{'int8' if int8 else 'floating point'}, {count} threads: {totals[int8]:.2f} s ({shares})", flush=True
            )
    return totals[True] < totals[False]


def timed(task: ConversionTask, bfloat16: bool) -> dict[str, float]:
    """The seconds of a step: until the student's encoder begins, from there to the loss, and backwards."""
    marks, seconds = [], Counter()
    with task.student.subsampling.register_forward_pre_hook(lambda *_: marks.append(time.perf_counter())):
        for number, (_, _, (batch,)) in zip(range(1 + EXCERPTS), task.batches(0, 0), strict=False):
            marks[:] = [time.perf_counter()]
            with torch.autocast("cpu", enabled=bfloat16):
                loss = task.objective(batch)["loss"]
            marks.append(time.perf_counter())
            loss.backward()
            spans = np.diff([*marks, time.perf_counter()]) / EXCERPTS * bool(number)
            seconds.update(dict(zip(["teacher", "student forwards", "backwards"], spans, strict=True)))
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("teacher")
    parser.add_argument("corpus", type=Path)
    sys.exit(not main(**vars(parser.parse_args())))
