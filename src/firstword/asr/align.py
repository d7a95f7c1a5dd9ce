"""`firstword align`: a CTM file from an offline CTC teacher."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from firstword.asr.recipe import DataSettings
from firstword.asr.selection import usable
from firstword.asr.teachers.alignment import TimedWord, timed_words
from firstword.asr.teachers.base import Teacher
from firstword.asr.teachers.opening import open_teacher
from firstword.asr.teachers.retime import spikes
from firstword.asr.tokens import is_unknown
from firstword.data.corpus import read_corpus
from firstword.data.ctm import BY_TEACHER, ctm_key, is_by_teacher
from firstword.data.left_out import LeftOut
from firstword.data.utterance import Utterance
from firstword.files import staged
from firstword.progress import track
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Samples

_LONGEST_S = 120.0


def align_corpora(corpora: Sequence[Path], teacher_name: str, out: Path) -> int:
    """Write the word times of the corpora to the CTM file `out`.

    Returns how many utterances it aligned. One with no transcript gets the teacher's own words.
    """
    if out.exists() and not (out.is_file() and (not out.stat().st_size or is_by_teacher(out))):
        raise FirstwordError(f"{out}: it exists and was not written by `firstword align`; choose another --out")
    listed = dict.fromkeys(utterance for path in corpora for utterance in read_corpus(path, "test"))
    keys = {ctm_key(utterance.id): utterance for utterance in listed}
    if len(keys) < len(listed):
        repeated_id = next(utterance.id for utterance in listed if keys[ctm_key(utterance.id)] is not utterance)
        raise FirstwordError(
            f"two utterances have the id {repeated_id}, which a CTM cannot tell apart; align them apart"
        )
    left_out = LeftOut("listed", 0)
    teacher = open_teacher(teacher_name)
    aligned = 0
    entries = list(usable(listed, left_out, DataSettings(max_seconds=_LONGEST_S), has_teacher=True))
    with staged(out) as stage, stage.open("w", encoding="utf-8", errors="replace") as file:
        print(f"{BY_TEACHER}, with {' '.join(teacher.name.split())}", file=file)
        utterances = (entry.utterance for entry in track(entries, "aligning"))
        for utterance, samples in left_out.readable(utterances, Utterance.samples):
            if (words := _align_utterance(teacher, utterance, samples, left_out)) is not None:
                aligned += 1
                for text, start_s, end_s in words:
                    print(ctm_key(utterance.id), 1, f"{start_s:.2f}", f"{end_s - start_s:.2f}", text, file=file)
        left_out.report()
    return aligned


def _align_utterance(
    teacher: Teacher, utterance: Utterance, samples: Samples, left_out: LeftOut
) -> list[TimedWord] | None:
    """The utterance's timed words; None, with the reason added to `left_out`, if it cannot be aligned."""
    log_probs = teacher.log_probs(samples).numpy()
    tokenizer = teacher.tokenizer
    label = spikes(log_probs.argmax(1))[0].tolist() if utterance.text is None else tokenizer.encode(utterance.text)
    if any(is_unknown(tokenizer.tokens[token]) for token in label):
        left_out.add(utterance, "with characters that the teacher's vocabulary lacks")
        return None
    if (words := timed_words(samples, log_probs, label, tokenizer.tokens, teacher.frame_samples)) is None:
        left_out.add(utterance, "with more tokens than the teacher has frames")
    return words
