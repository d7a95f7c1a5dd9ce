import av
import numpy as np
import pytest
import soundfile
from helpers import noise

from firstword import FirstwordError
from firstword.runtime.audio import duration_s, load_audio

TIMES = np.arange(48000) / 16000
SWEEP = (0.5 * np.sin(2 * np.pi * (200 + 150 * TIMES) * TIMES)).astype(np.float32)


def encode(path, codec):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(SWEEP[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s24le"),
        ("a.wav", "pcm_u8"),
        ("a.flac", "flac"),
        ("a.opus", "libopus"),
        ("a.mp3", "libmp3lame"),
        ("a.m4a", "aac"),
        ("a.webm", "libopus"),
    ],
)
def test_a_file_and_a_span_of_it_give_the_sound_at_the_right_time(tmp_path, name, codec):
    encode(tmp_path / name, codec)
    span = load_audio(tmp_path / name, 1.5, 2.25)
    assert len(span) == 12000
    assert np.abs(load_audio(tmp_path / name)[:48000] - SWEEP).mean() < 0.03
    # Matroska keeps times in whole milliseconds.
    assert min(np.abs(span - SWEEP[24000 + shift :][:12000]).mean() for shift in range(-16, 17)) < 0.03
    assert duration_s(tmp_path / name) == pytest.approx(3, abs=0.15)


def test_channels_are_averaged_and_odd_names_are_only_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write(tmp_path / "concat:语音 1.wav", np.stack([SWEEP, 0 * SWEEP], 1), 16000, "FLOAT")
    np.testing.assert_allclose(load_audio(type(tmp_path)("concat:语音 1.wav")), SWEEP / 2, atol=1e-6)


@pytest.mark.parametrize(("content", "cause"), [(None, "no such file"), (b"", "empty"), (b"RIFF no" * 99, "not audio")])
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(FirstwordError, match=rf"a\.wav: .*{cause}"):
        load_audio(tmp_path / "a.wav")


def test_a_span_past_the_end_is_an_error_not_silence(tmp_path):
    soundfile.write(tmp_path / "a.wav", SWEEP, 16000)
    with pytest.raises(FirstwordError, match="ends before the span"):
        load_audio(tmp_path / "a.wav", 1500, 3000)


def test_damage_in_the_middle_of_a_file_is_an_error_not_a_gap(tmp_path):
    soundfile.write(tmp_path / "a.flac", noise(64000), 16000)
    data = bytearray((tmp_path / "a.flac").read_bytes())
    data[40000:60000] = bytes(20000)
    (tmp_path / "a.flac").write_bytes(data)
    with pytest.raises(FirstwordError, match="damaged"):
        load_audio(tmp_path / "a.flac")
