from collections import Counter
from pathlib import Path

import numpy as np
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

from firstword.asr.convert.degradation import ExcerptAugment, Surroundings
from firstword.asr.convert.excerpts import PRELUDE_SAMPLES, make_excerpt, plan_epoch
from firstword.data.utterance import Utterance


@given(st.lists(st.floats(0.01, 60), min_size=1, max_size=20))
def test_an_epoch_offers_all_of_each_recording_once_but_for_a_short_rest(lengths):
    seconds = {Utterance(str(index), Path("a"), start_s=5.0): length for index, length in enumerate(lengths)}
    spans = [span for excerpt in plan_epoch(seconds, 10.0, {}, np.random.default_rng(0)) for span in excerpt]
    for utterance, length in seconds.items():
        starts, ends = zip(
            *sorted((span.start_s, span.end_s) for span in spans if span.id == utterance.id), strict=True
        )
        assert starts == tuple(5.0 + 10 * index for index in range(len(starts)))
        assert all(start < end for start, end in zip(starts[1:], ends, strict=False))
        assert length - 2.001 <= ends[-1] - 5 <= length + 1e-9


def test_an_excerpt_keeps_to_one_folder_and_a_named_folder_is_repeated():
    seconds = {Utterance(f"{name}{n}", Path(f"cv/{name}/{n}.wav")): 5.0 for name in ("de", "fr") for n in range(20)}
    plan = plan_epoch(seconds, 10.0, {"fr": 3, "other": 9}, np.random.default_rng(0))
    assert Counter(tuple(span.id[:2] for span in excerpt) for excerpt in plan) == {("de", "de"): 10, ("fr", "fr"): 30}
    assert {excerpt[0].id[:2] for excerpt in plan[:15]} == {"de", "fr"}


def excerpt_of(recordings, seed, rooms=(), **settings):
    off = {name: 0 for name in ExcerptAugment.model_fields if name.endswith("_share")}
    around = Surroundings([noise(8000, 7777, 1).astype(np.float16)], rooms)
    augment, rng = ExcerptAugment(**off | settings), np.random.default_rng(seed)
    return make_excerpt(recordings, 32000, 1280, augment, around, lambda: [noise(5000, 8888)], rng)


EFFECTS = ["room", "microphone", "telephone", "noise", "talker", "onset"]


@given(st.integers(0, 1000), st.sampled_from(EFFECTS), st.booleans())
def test_the_student_hears_each_sound_when_the_teacher_does(seed, effect, measured):
    late_room = np.pad(np.append(1, noise(3000, 5, 0.01)), (700, 0)).astype(np.float32)
    recordings = [np.pad(noise(9000, seed), (2000, 0)), noise(50000, seed + 1)]
    settings = {f"{effect}_share": 1, "pause_share": 0.5, "prelude_share": 0.5, "snr_db": (20, 20)}
    clean, recorded, varied, pieces = excerpt_of(recordings, seed, [late_room] * measured, **settings)
    assert (len(clean), len(varied), varied.dtype) == (32000, PRELUDE_SAMPLES + 32000, np.float32)
    likeness = np.fft.irfft(np.fft.rfft(varied[PRELUDE_SAMPLES:]) * np.fft.rfft(clean).conj())
    assert np.abs(likeness).argmax() <= (16 if measured and effect == "room" else 0)
    rebuilt = np.full(100_000, np.nan, np.float32)
    for start, samples in pieces:
        assert start % 1280 == 0
        rebuilt[10_000 + start :][: len(samples)] = samples
    assert np.array_equal(np.where(recorded, clean, np.nan), rebuilt[10_000:42_000], equal_nan=True)


def test_speech_can_start_at_a_streams_first_sample():
    varied = excerpt_of([np.pad(noise(9000), (3200, 0))], 0, onset_share=1, prelude_share=1).varied
    assert np.flatnonzero(varied)[0] == PRELUDE_SAMPLES


@given(st.integers(0, 1000))
def test_a_bang_comes_before_the_speech_and_the_teacher_is_spared_it(seed):
    clean, recorded, varied, _ = excerpt_of([noise(9000)], seed, bang_share=1)
    before = varied[PRELUDE_SAMPLES:][: recorded.argmax()]
    assert np.abs(before).max() > 5 * clean[recorded].std() and not clean[~recorded].any()


def test_a_long_pause_often_fills_half_of_an_excerpt_and_always_leaves_room_for_speech():
    starts = [excerpt_of([noise(9000)], seed, pause_share=1).pieces[0].start / 32000 for seed in range(40)]
    assert np.median(starts) > 0.45 and max(starts) < 0.8


def test_another_talker_is_never_heard_alone():
    clean, recorded, varied, _ = excerpt_of([noise(9000)], 0, talker_share=1, gain_db=0)
    assert np.array_equal(varied[PRELUDE_SAMPLES:] != clean, recorded)
