"""The WER of `model.transcribe`, beside that of the teacher on the same utterances.

    python benchmarks/file_accuracy.py MODEL TEACHER CORPUS --language en --every 2

The model hears the utterances one by one, and then ten minutes of them joined. It exits with 1 if it is over 0.3
points and a tenth above the teacher, or a point above when they are joined.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import firstword
from firstword.asr.evaluation.decoding import teacher_words
from firstword.asr.evaluation.scoring import standardised, word_errors
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.teachers.opening import open_teacher
from firstword.data.corpus import read_corpus

JOINED_S = 600


def main(model: str, teacher: str, corpus: Path, language: str, every: int) -> bool:
    utterances, recognizer = read_corpus(corpus, "test")[::every], firstword.load(model)
    said = standardised([each.text or "" for each in utterances], language)
    audio = [each.samples() for each in utterances]

    def wer(name: str, references: list[str], heard: list[list]) -> float:
        texts = standardised([" ".join(part.text for part in each) for each in heard], language)
        errors = word_errors(references, texts)
        counts = f"{errors.lengths.sum()} words; sub, del, ins {errors.edits.sum(0)}"
        print(f"{name:20} {errors.rate:.2%} of {counts}", flush=True)
        return errors.rate

    from_teacher = teacher_words(TeacherOutputs(open_teacher(teacher)), utterances)
    apart = wer("one by one", said, [recognizer.transcribe(samples, language=language) for samples in audio])
    taught = wer("teacher", said, from_teacher)
    count = int(np.searchsorted(np.cumsum(list(map(len, audio))), JOINED_S * 16000)) + 1
    whole = recognizer.transcribe(np.concatenate(audio[:count]), language=language)
    joined = wer("joined", [" ".join(said[:count])], [whole])
    taught_of_those = wer("teacher, of those", said[:count], from_teacher[:count])
    return apart <= taught + max(0.003, taught / 10) and joined <= taught_of_those + 0.01


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("teacher")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--language", default="en")
    parser.add_argument("--every", type=int, default=1, help="use every Nth utterance")
    sys.exit(not main(**vars(parser.parse_args())))
