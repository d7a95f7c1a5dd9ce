"""What rounding its weights costs a converted model in word errors.

    python benchmarks/int8_cost.py MODEL CORPUS FOLDER [--weights 8 6]

Each kind of weights (float32, 8 or 6 bits) is compared with the first. FOLDER gets a build of each, of up to 3 GB, and
its transcripts; so a stopped run carries on, and two cores can each be given one kind. It exits with 1 if the target
is missed.
"""

import argparse
import json
import sys
from pathlib import Path

import firstword
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.recipe import ConvertExportSettings
from firstword.asr.convert.template import export_again
from firstword.asr.evaluation.decoding import stream_words
from firstword.asr.evaluation.scoring import word_errors
from firstword.data.corpus import read_corpus
from firstword.evaluation.intervals import paired_difference
from firstword.files import write_text
from firstword.loading import source_folder
from firstword.runtime.bundle import read_manifest

MOST_POINTS = 0.2
EXPORTS = {
    "float32": ConvertExportSettings(float32=True),
    "8": ConvertExportSettings(weight_bits=8),
    "6": ConvertExportSettings(weight_bits=6),
}


def load(model: str, kind: str, folder: Path):
    if not (folder / kind).exists():
        source = source_folder(model)
        teacher = open_checkpoint(read_manifest(source).made["teacher"]["name"])
        export_again(source, teacher, folder / kind, EXPORTS[kind])
    return firstword.load(folder / kind, precision="float32" if kind == "float32" else "int8")


def main(model: str, corpus: Path, folder: Path, weights: list[str]) -> bool:
    utterances, errors, met = read_corpus(corpus, "dev"), [], True
    folder.mkdir(parents=True, exist_ok=True)
    for kind in weights:
        if not (kept := folder / f"{corpus.name}-{kind}.json").exists():
            heard = stream_words(load(model, kind, folder), utterances, second_pass=False)
            write_text(kept, json.dumps([" ".join(word.text for word in words) for words in heard]))
        errors.append(word_errors([utterance.text for utterance in utterances], json.loads(kept.read_text())))
        print(f"{kind:8} WER {errors[-1].rate:.2%} of {errors[-1].lengths.sum():,} words")
    for kind, rounded in zip(weights[1:], errors[1:], strict=True):
        counts = (each.edits.sum(1)[None] for each in (rounded, errors[0]))
        points, low, high = (100 * share for share in paired_difference(*counts, rounded.lengths))
        print(f"{kind} costs {points:+.2f} points ({low:+.2f} to {high:+.2f}) against {weights[0]}")
        met &= points <= MOST_POINTS
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", nargs="+", choices=list(EXPORTS), default=["8", "6"])
    sys.exit(not main(**vars(parser.parse_args())))
