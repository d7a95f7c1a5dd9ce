import io
import itertools

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.runtime.samples import to_float
from firstword.serve.pcm import PcmDecoder, PcmFormat, split_header

PHONE = PcmFormat(8000)


def wav(samples, subtype="PCM_16", kind="WAV"):
    soundfile.write(file := io.BytesIO(), samples, 22050, subtype, format=kind)
    return file.getvalue()


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32"])
@given(channels=st.integers(1, 3), cuts=st.lists(st.integers(0, 200)), kind=st.sampled_from(["WAV", "WAVEX"]))
def test_any_cuts_give_the_samples_that_libsndfile_reads(subtype, channels, cuts, kind):
    data = wav(np.random.default_rng(0).uniform(-1, 1, (20, channels)), subtype, kind)
    form, audio = split_header(data, PHONE)
    decoder, edges = PcmDecoder(form), [0, *sorted(cuts), None]
    got = [to_float(decoder.decode(audio[a:b])) for a, b in itertools.pairwise(edges)]
    assert form.rate == 22050
    np.testing.assert_allclose(
        np.concatenate(got), soundfile.read(io.BytesIO(data), always_2d=True)[0].mean(1), atol=1e-6
    )


def test_a_header_is_awaited_whole_and_may_have_no_length():
    data = wav(np.zeros(9))
    assert [split_header(data[:length], PHONE) for length in range(44)] == [None] * 44
    assert split_header(b"RIFF\0\0\0\0" + data[8:40] + bytes(4) + b"ab", PHONE) == (PcmFormat(22050), b"ab")
    assert split_header(b"RIFFle of sound", PHONE) == (PHONE, b"RIFFle of sound")


@given(changes=st.dictionaries(st.integers(12, 43), st.integers(0, 255), max_size=4))
def test_a_damaged_header_is_read_or_refused(changes):
    data = bytes(changes.get(at, byte) for at, byte in enumerate(wav(np.zeros(40_000))[:70_000]))
    try:
        form, audio = split_header(data, PHONE)
        assert len(PcmDecoder(form).decode(audio)) == len(audio) // (form.width * form.channels)
    except FirstwordError as error:
        assert "\n" not in str(error)
