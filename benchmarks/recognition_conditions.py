"""An English recogniser's WER outside clean read speech, beside its teacher's on the same audio.

    pip install '.[train,dev,peers]'
    python benchmarks/recognition_conditions.py MODEL TEACHER CORPUS NOISE --every 7

Each condition is saved as 16-bit audio would be. The 8 kHz audio comes from SciPy's resampler, not training's. In
the long stream the recogniser is never reset, and the teacher still hears one utterance at a time.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from firstword.asr.evaluation.decoding import as_live, final_words, stream_events, teacher_words
from firstword.asr.evaluation.scoring import standardised, word_errors
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.teachers.opening import open_teacher
from firstword.data.acoustics import looped, noise_bank, one_of, rms
from firstword.data.corpus import read_corpus
from firstword.data.negatives import read_negatives
from firstword.data.pieces import decoded
from firstword.data.utterance import Utterance
from firstword.loading import bundle_folder
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.events import Word

LONG_STREAM_S = 600


def wer(utterances: list[Utterance], words: list[list[Word]]) -> float:
    heard = [" ".join(word.text for word in each) for each in words]
    return word_errors(standardised([each.text or "" for each in utterances], "en"), standardised(heard, "en")).rate


def saved(utterance: Utterance, path: Path, samples: np.ndarray, rate: int = 16000) -> Utterance:
    soundfile.write(path, samples.clip(-1, 1), rate, "PCM_16")
    return replace(utterance, path=path, start_s=0.0, end_s=None)


def main(model: str, teacher: str, corpus: Path, noise: Path, every: int, cache: Path | None) -> None:
    student, taught = Recognizer(bundle_folder(model), precision="int8"), TeacherOutputs(open_teacher(teacher), cache)
    utterances, rng = read_corpus(corpus, "test")[::every], np.random.default_rng(0)
    audio = [utterance.load().samples for utterance in utterances]
    noises = noise_bank((samples for _, samples in decoded(read_negatives([noise], "test"), "noise")), rng)
    conditions: dict[str, Callable[[np.ndarray], tuple[np.ndarray, int]]] = {
        "noise at 10 dB": lambda x: (x + looped(one_of(noises, rng), len(x), rng) * rms(x) / 10**0.5, 16000),
        "8 kHz": lambda x: (signal.resample_poly(x, 1, 2), 8000),
    }

    def show(name: str, ours: list[Utterance], theirs: list[Utterance]) -> None:
        events = list(stream_events(student, ours, language="en"))
        rates = {
            "live": wer(ours, [final_words(as_live(each)) for each in events]),
            "final": wer(ours, list(map(final_words, events))),
            "file": wer(ours, [final_words(student.transcribe(each.path, language="en")) for each in ours]),
            "teacher": wer(theirs, teacher_words(taught, theirs)),
        }
        words = sum(len((each.text or "").split()) for each in ours)
        print(f"{name:24} {words} words", *(f"{key} {rate:.2%}" for key, rate in rates.items()), sep="  ", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        for name, change in conditions.items():
            pairs = enumerate(zip(utterances, audio, strict=True))
            changed = [saved(each, Path(folder, f"{index}.wav"), *change(samples)) for index, (each, samples) in pairs]
            show(name, changed, changed)
        count = int(np.searchsorted(np.cumsum([len(samples) for samples in audio]), LONG_STREAM_S * 16000)) + 1
        whole = replace(utterances[0], text=" ".join(each.text or "" for each in utterances[:count]))
        joined = np.concatenate(audio[:count])
        show(
            f"{len(joined) / 960000:.1f} minutes, no reset",
            [saved(whole, Path(folder, "long.wav"), joined)],
            utterances[:count],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("teacher")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every Nth utterance")
    parser.add_argument("--cache", type=Path, help="a file that keeps the teacher's outputs for the next run")
    main(**vars(parser.parse_args()))
