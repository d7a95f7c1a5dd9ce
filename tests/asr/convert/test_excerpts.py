from pathlib import Path

import numpy as np
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

from firstword.asr.convert.excerpts import PRELUDE_SAMPLES, ExcerptAugment, make_excerpt, plan_epoch
from firstword.data.utterance import Utterance


@given(st.lists(st.floats(0.01, 60), min_size=1, max_size=20))
def test_an_epoch_offers_all_of_each_recording_once_but_for_a_short_rest(lengths):
    seconds = {Utterance(str(index), Path("a"), start_s=5.0): length for index, length in enumerate(lengths)}
    spans = [span for excerpt in plan_epoch(seconds, 10.0, np.random.default_rng(0)) for span in excerpt]
    for utterance, length in seconds.items():
        starts, ends = zip(
            *sorted((span.start_s, span.end_s) for span in spans if span.id == utterance.id), strict=True
        )
        assert starts == (5.0, *ends[:-1])
        assert length - 2.001 <= ends[-1] - 5 <= length + 1e-9


@given(st.integers(0, 1000), st.sampled_from(["room_share", "microphone_share", "telephone_share", "noise_share"]))
def test_the_student_hears_each_sound_when_the_teacher_does(seed, change):
    augment = ExcerptAugment(**{change: 1}, speechless_share=0, pause_share=0.5, snr_db=(20, 20))
    pieces, hiss = [noise(9000, seed), noise(30000, seed + 1)], noise(8000, 7777, 1).astype(np.float16)
    clean, recorded, varied = make_excerpt(pieces, 32000, augment, [hiss], np.random.default_rng(seed))
    assert (len(clean), len(varied), varied.dtype) == (32000, PRELUDE_SAMPLES + 32000, np.float32)
    assert np.array_equal(clean != 0, recorded)
    likeness = np.fft.irfft(np.fft.rfft(varied[PRELUDE_SAMPLES:]) * np.fft.rfft(clean).conj())
    assert np.abs(likeness).argmax() == 0
