"""How far the word ends of `firstword align` lie from a forced aligner's.

python benchmarks/alignment_error.py CORPUS CTM TEACHER [--every N]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from firstword.asr.align import align_corpora
from firstword.data.corpus import read_corpus
from firstword.data.ctm import read_ctm


def main(corpus: Path, ctm: Path, teacher: str, every: int, scratch: Path) -> None:
    reference = read_ctm(ctm)
    chosen = [utterance for utterance in read_corpus(corpus, "test") if utterance.id in reference][::every]
    lines = (json.dumps({"key": each.id, "wav": str(each.path.resolve()), "txt": each.text}) for each in chosen)
    (scratch / "data.list").write_text("\n".join(lines))
    align_corpora([scratch], teacher, scratch / "own.ctm")
    pairs = [
        pair for key, words in read_ctm(scratch / "own.ctm").items() for pair in zip(words, reference[key], strict=True)
    ]
    errors_ms = np.array([1000 * (own.end_s - theirs.end_s) for own, theirs in pairs])
    p50, p90 = np.percentile(np.abs(errors_ms), [50, 90])
    print(f"{len(pairs)} words: off by {p50:.0f} / {p90:.0f} ms (P50 / P90); bias {np.median(errors_ms):+.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("ctm", type=Path)
    parser.add_argument("teacher")
    parser.add_argument("--every", type=int, default=1)
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
