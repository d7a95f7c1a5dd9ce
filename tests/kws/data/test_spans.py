import numpy as np
import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

from firstword.kws.data.spans import find_dips, find_word
from firstword.runtime.audio import load_audio


@given(
    before=st.integers(0, 160_000),
    after=st.integers(0, 160_000),
    level=st.sampled_from([0.005, 0.1, 0.3]),
    offset=st.sampled_from([0.0, 0.2]),
    hiss=st.sampled_from([0.003, 0.01, 0.1]),
)
def test_a_phrase_with_a_pause_is_found_anywhere_at_any_level(before, after, level, offset, hiss):
    phrase = np.r_[noise(5000, 1, 1), np.zeros(3000), noise(8000, 2, 0.5)]
    samples = (np.pad(phrase, (before, after)) + noise(before + 16000 + after, 3, hiss)) * level + offset
    assert find_word(samples.astype(np.float32)) == pytest.approx((before, before + 16000), abs=500)


def test_digital_silence_is_the_background_only_if_there_is_no_other():
    word = np.pad(noise(8000), 16000)
    for samples in word, np.r_[np.zeros(8000), (word + noise(40000, 1, 0.01))[8000:]]:
        assert find_word(samples.astype(np.float32)) == pytest.approx((16000, 24000), abs=320)


def test_a_loud_click_and_a_cough_apart_from_the_word_are_passed_over():
    samples = noise(80000, level=1e-4)
    samples[30000:40000] += noise(10000, 1, 0.05)
    samples[42000:42100] += noise(100, 2, 0.9)
    samples[5000:7000] += noise(2000, 3, 0.08)
    assert find_word(samples) == pytest.approx((30000, 40000), abs=320)


@pytest.mark.parametrize("samples", [np.zeros(0), np.ones(100), np.zeros(16000), np.full(16000, 0.3)])
def test_no_sound_is_no_word(samples):
    assert find_word(samples.astype(np.float32)) is None
    assert not len(find_dips(samples.astype(np.float32)))


def test_speech_is_cut_in_its_gaps():
    gaps = np.arange(48000) % 8000 > 7500
    dips = find_dips(noise(48000) * np.where(gaps, 0.01, 1).astype(np.float32))
    assert len(dips) == 6
    assert gaps[dips].all()


@pytest.mark.parametrize("snr_db", [20, 10])
def test_real_words_are_found_in_hiss_and_hiss_alone_holds_none(speech, snr_db):
    errors = []
    for file in sorted((speech / "wake_words/computer").iterdir())[:40]:
        samples = load_audio(file)
        start, end = find_word(samples)
        hiss = noise(len(samples), start, samples[start:end].std() / 10 ** (snr_db / 20))
        errors.append(np.abs(np.subtract(find_word(samples + hiss), (start, end))).max() / 16)
        assert find_word(hiss) is None
    assert np.percentile(errors, 80) <= 200
