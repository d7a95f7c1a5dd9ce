from pathlib import Path

import numpy as np
import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

from firstword.runtime.samples import Resampler, resample

RATES = [8000, 11025, 22050, 44100, 48000, 96000]


@given(rate=st.sampled_from(RATES), cuts=st.lists(st.integers(0, 3000), max_size=8).map(sorted))
def test_resampling_does_not_depend_on_blocks(rate, cuts):
    samples, resampler = noise(3000), Resampler(rate)
    pieces = [resampler.process(block) for block in np.split(samples, cuts)]
    np.testing.assert_array_equal(np.concatenate([*pieces, resampler.flush()]), resample(samples, rate))


@pytest.mark.parametrize("rate", RATES)
def test_the_resampler_holds_back_no_more_than_it_declares(rate):
    resampler, produced = Resampler(rate), 0
    for block in range(1, 100):
        produced += len(resampler.process(noise(101)))
        assert block * 101 / rate - produced / 16000 <= resampler.delay_s + 1e-9
    assert resampler.delay_s < 0.0025


@pytest.mark.parametrize("rate", RATES)
def test_resampling_keeps_a_tones_level_and_time(rate):
    tone = resample(np.sin(2 * np.pi * 1000 * np.arange(rate) / rate).astype(np.float32), rate)
    np.testing.assert_allclose(tone[100:15900], np.sin(2 * np.pi * np.arange(100, 15900) / 16), atol=2e-3)


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="counts threads through Linux's /proc")
def test_resamplers_start_no_threads():
    before, resamplers = len(list(Path("/proc/self/task").iterdir())), [Resampler(48000) for _ in range(20)]
    for resampler in resamplers:
        resampler.process(noise(100))
    assert len(list(Path("/proc/self/task").iterdir())) <= before
