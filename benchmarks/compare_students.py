"""A distilled student beside an undistilled one, through the int8 runtime, with a paired interval.

python benchmarks/compare_students.py DISTILLED_RUN UNDISTILLED_RUN DATA CTM
"""

import argparse
from pathlib import Path

import firstword
from firstword.cli.printing import print_results
from firstword.data.corpus import read_corpus
from firstword.evaluation.results import evaluate
from firstword.teachers.cache import TeacherOutputs
from firstword.teachers.opening import open_teacher


def main(distilled: Path, undistilled: Path, data: Path, ctm: Path) -> None:
    utterances, scores = read_corpus(data, "test"), []
    for run in distilled, undistilled:
        teacher = TeacherOutputs(open_teacher(run)) if (run / "teacher").is_dir() else None
        results = evaluate(firstword.load(run, precision="int8"), utterances, ctm, teacher)
        print(f"\n{run}")
        print_results(results)
        scores.append(results.live)
    ours, theirs = scores
    low, high = ours.words.interval_of_difference(theirs.words)
    points = 100 * (ours.words.rate - theirs.words.rate)
    print(f"\nDistilled less undistilled, live WER: {points:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})")
    for key in "p50", "p90":
        delay, other = (score.delays.summary()["word_delay_ms"][key] for score in scores)
        print(f"Distilled less undistilled, word delay {key.upper()}: {delay - other:+.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "distilled", "undistilled", "data", "ctm":
        parser.add_argument(name, type=Path)
    main(**vars(parser.parse_args()))
