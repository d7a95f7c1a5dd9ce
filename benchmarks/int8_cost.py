"""What int8 costs the built-in `en` in word errors, against the same weights in float32.

    python benchmarks/int8_cost.py CORPUS FOLDER [--precision int8|float32]

FOLDER gets a float32 build (3 GB) and each precision's transcripts, so a stopped run carries on. With --precision,
only that one is decoded, so that two cores can share the work. It exits with 1 if the target is missed.
"""

import argparse
import json
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

import firstword
from firstword.data.corpus import read_corpus
from firstword.evaluation.decoding import stream_words
from firstword.evaluation.intervals import paired_difference
from firstword.evaluation.scoring import word_errors
from firstword.files import write_text
from firstword.first_use import Base
from firstword.loading import BUILT_IN
from firstword.pipeline.rebuild import rebuild

MOST_POINTS = 0.5


def load(precision: str, folder: Path):
    if precision == "int8":
        return firstword.load("en")
    base = Base.model_validate_json((BUILT_IN / "en" / "base.json").read_bytes())
    weights = snapshot_download(base.repo, revision=base.revision, allow_patterns=list(base.files))
    rebuild(BUILT_IN / "en", Path(weights), folder / "model", float32=True)
    return firstword.load(folder / "model", precision="float32")


def main(corpus: Path, folder: Path, precision: str | None) -> bool:
    utterances, errors = read_corpus(corpus, "dev"), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name in [precision] if precision else ["float32", "int8"]:
        if not (kept := folder / f"{name}.json").exists():
            heard = stream_words(load(name, folder), utterances)
            write_text(kept, json.dumps([" ".join(word.text for word in words) for words in heard]))
        errors[name] = word_errors([utterance.text for utterance in utterances], json.loads(kept.read_text()))
        print(f"{name:8} WER {errors[name].rate:.2%} of {errors[name].lengths.sum():,} words")
    if precision:
        return True
    counts = (errors[name].edits.sum(1)[None] for name in ("int8", "float32"))
    points, low, high = (100 * share for share in paired_difference(*counts, errors["int8"].lengths))
    print(f"int8 costs {points:+.2f} points ({low:+.2f} to {high:+.2f})")
    return points <= MOST_POINTS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--precision", choices=["int8", "float32"])
    sys.exit(not main(**vars(parser.parse_args())))
