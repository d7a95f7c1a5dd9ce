import kaldi_native_fbank as knf
import numpy as np
import pytest
import torch
from helpers import noise

from firstword.asr.models.frontend import Filterbank, frame_count, with_margins
from firstword.data.corpus import read_corpus
from firstword.demo import TEST


def assert_matches_kaldi(samples):
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, -400
    kaldi = knf.OnlineFbank(options)
    kaldi.accept_waveform(16000, (samples * 32768).tolist())
    expected = np.array([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)])
    got = Filterbank()(with_margins(torch.tensor(samples)[None]))[0].numpy()
    assert len(got) == 4 * frame_count(len(samples)) + 3
    assert len(expected) > 10
    np.testing.assert_allclose(got[: len(expected)], expected, atol=0.01)


@pytest.mark.parametrize("samples", [noise(8001), noise(4000) + 0.3, np.zeros(4000, np.float32)])
def test_the_filterbank_matches_kaldi_from_the_first_frame(samples):
    assert_matches_kaldi(samples)


def test_the_filterbank_matches_kaldi_on_synthetic_speech():
    assert_matches_kaldi(read_corpus(TEST, "test")[0].load().samples)


def test_the_filterbank_matches_kaldi_on_real_speech(speech):
    assert_matches_kaldi(read_corpus(speech / "LibriSpeech", "dev")[0].load().samples)
