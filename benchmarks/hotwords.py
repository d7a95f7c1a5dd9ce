"""What a list of 100 rare words does to a recogniser's misses of them, and to its WER.

    python benchmarks/hotwords.py MODEL CORPUS OTHER_CORPUS...

A rare word is one that CORPUS says and no OTHER_CORPUS does. The list is a seeded draw from those, and every
utterance gets all of it. The boost was chosen on the rare words that the draw left out.
It exits with 1 if a target is missed.
"""

import argparse
import random
import sys
from pathlib import Path

import firstword
from firstword.asr.evaluation.decoding import stream_words
from firstword.asr.evaluation.scoring import align, word_errors
from firstword.data.corpus import read_corpus
from firstword.data.text import split_words

WORDS, LEAST_CUT, MOST_POINTS = 100, 0.25, 0.2


def rare_words(references: list[str], others: list[Path]) -> list[str]:
    common = {word for path in others for each in read_corpus(path, "train") for word in split_words(each.text)}
    rare = sorted({word for text in references for word in split_words(text)} - common)
    return random.Random(0).sample(rare, len(rare))


def count_listed(references: list[str], heard: list[str], listed: set[str]) -> tuple[int, int, int]:
    """How often the listed words were said, missed, and heard where they were not said."""
    said = found = written = 0
    for reference, hypothesis in zip(map(split_words, references), map(split_words, heard), strict=True):
        same = [chunk for chunk in align(reference, hypothesis) if chunk.type == "equal"]
        found += sum(word in listed for chunk in same for word in reference[chunk.ref_start_idx : chunk.ref_end_idx])
        said += sum(word in listed for word in reference)
        written += sum(word in listed for word in hypothesis)
    return said, said - found, written - found


def main(model: str, corpus: Path, others: list[Path], threads: int) -> bool:
    recognizer, utterances = firstword.load(model, threads=threads), read_corpus(corpus, "dev")
    references = [utterance.text for utterance in utterances]
    listed = rare_words(references, others)[:WORDS]
    cases = {"greedy": {}, "beam": {"beam": recognizer.manifest.decoding.beam}, "hotwords": {"hotwords": listed}}
    print("| search | listed words missed | heard but not said | WER |\n|---|---|---|---|")
    misses, points = {}, {}
    for name, options in cases.items():
        heard = [
            " ".join(word.text for word in words)
            for words in stream_words(recognizer, utterances, second_pass=False, **options)
        ]
        said, misses[name], false = count_listed(references, heard, set(listed))
        points[name] = 100 * word_errors(references, heard).rate
        print(f"| {name} | {misses[name]} of {said} | {false} | {points[name]:.2f}% |", flush=True)
    return all(
        misses["hotwords"] <= (1 - LEAST_CUT) * misses[other] and points["hotwords"] <= points[other] + MOST_POINTS
        for other in ("greedy", "beam")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("others", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=1)
    sys.exit(not main(**vars(parser.parse_args())))
