"""A distilled student beside an undistilled one, through the int8 runtime, with a paired interval.

python benchmarks/compare_students.py TEACHER DISTILLED UNDISTILLED DATA CTM
"""

import argparse
from pathlib import Path

import firstword
from firstword.cli.printing import print_results
from firstword.data.corpus import read_corpus
from firstword.evaluation.results import Results, evaluate
from firstword.evaluation.scoring import word_errors
from firstword.runtime.recognizer import Recognizer
from firstword.teachers.cache import TeacherOutputs
from firstword.teachers.opening import open_teacher


def joined_wer(model: Recognizer, results: Results) -> float:
    """The corpus back to back, with no reset of the model's state."""
    stream = model.stream()
    events = [event for utterance in results.utterances for event in stream.accept(utterance.load().samples)]
    heard = " ".join(event.text for event in events + stream.finish() if isinstance(event, firstword.Final))
    return word_errors([" ".join(results.references)], [heard]).rate


def main(teacher: Path, distilled: Path, undistilled: Path, data: Path, ctm: Path) -> None:
    utterances, scores = read_corpus(data, "test"), []
    for run in distilled, undistilled:
        model = firstword.load(run, precision="int8")
        results = evaluate(model, utterances, ctm, TeacherOutputs(open_teacher(teacher)) if run == distilled else None)
        print(f"\n{run}")
        print_results(results)
        scores.append(results.live)
        print(f"Live WER with all utterances in one stream: {joined_wer(model, results):.1%}")
    ours, theirs = scores
    low, high = ours.words.interval_of_difference(theirs.words)
    points = 100 * (ours.words.rate - theirs.words.rate)
    print(f"\nDistilled less undistilled, live WER: {points:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})")
    for key in "p50", "p90":
        delay, other = (score.delays.summary()["word_delay_ms"][key] for score in scores)
        print(f"Distilled less undistilled, word delay {key.upper()}: {delay - other:+.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "teacher", "distilled", "undistilled", "data", "ctm":
        parser.add_argument(name, type=Path)
    main(**vars(parser.parse_args()))
