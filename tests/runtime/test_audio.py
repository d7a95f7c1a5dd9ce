import os
import re
from contextlib import suppress

import av
import numpy as np
import pytest
import soundfile
from helpers import noise
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.data.utterance import Utterance
from firstword.runtime.audio import Reading, duration_s, joined, load_audio, read_file, read_stdin

TIMES = np.arange(48000) / 16000
SWEEP = (0.5 * np.sin(2 * np.pi * (200 + 150 * TIMES) * TIMES)).astype(np.float32)


KINDS = {
    "a.wav": "pcm_s16le",
    "a.flac": "flac",
    "a.opus": "libopus",
    "a.mp3": "libmp3lame",
    "a.m4a": "aac",
    "a.webm": "libopus",
}


def encode(path, codec, rate=16000):
    if codec == "libmp3lame" and rate == 16000:  # at this rate, FFmpeg 9.1 writes a wrong delay into the header
        return soundfile.write(path, SWEEP, rate)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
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


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with the sweep in each kind of file."""
    folder = tmp_path_factory.mktemp("kinds")
    for name, codec in KINDS.items():
        encode(folder / name, codec)
    return folder


def heard(path, **options):
    """A file's samples, and what was said of it."""
    said = []
    return joined(read_file(path, reading=Reading(notify=said.append, **options))), said


def is_the_sweep(samples, at_s, sweep_s):
    """Whether a fifth of a second from `at_s` has the pitch that the sweep has from `sweep_s`."""
    spectrum = np.abs(np.fft.rfft(samples[round(16000 * at_s) :][:3200] * np.hanning(3200), 16000))
    return spectrum.max() > 100 and abs(spectrum.argmax() - (200 + 300 * (sweep_s + 0.1))) <= 15  # 50 ms


@pytest.mark.parametrize("name", ["a.flac", "a.opus", "a.mp3"])
def test_what_follows_damage_is_read_and_the_loss_is_said_in_one_line(files, tmp_path, name):
    data = bytearray((files / name).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 150] = bytes(150)
    (path := tmp_path / name).write_bytes(data)
    samples, (line,) = heard(path)
    assert is_the_sweep(samples, 0.3, 0.3) and is_the_sweep(samples, len(samples) / 16000 - 0.5, 2.5)
    assert len(samples) == 48000 or name == "a.mp3"  # whose frames bear no time
    assert re.fullmatch(rf"{path}: audio is damaged or missing at 1\.\d( to [12]\.\d)? s", line)
    with pytest.raises(FirstwordError, match="damaged or missing"):
        Utterance("a", path, "its words").samples()
    assert len(Utterance("a", path).samples()) == len(samples) and len(
        Utterance("a", path, "words", None, 0, 0.5).samples()
    )


def test_a_file_that_is_cut_short_gives_its_start_and_says_so(files, tmp_path):
    (path := tmp_path / "a.flac").write_bytes(
        (files / "a.flac").read_bytes()[: len((files / "a.flac").read_bytes()) * 3 // 4]
    )
    samples, (line,) = heard(path)
    assert is_the_sweep(samples, 1, 1) and line.endswith("to 3.0 s")


def test_joined_files_padding_and_a_change_of_rate_lose_nothing(files, tmp_path):
    encode(tmp_path / "fast.mp3", "libmp3lame", rate=44100)
    (path := tmp_path / "a.mp3").write_bytes(
        (files / "a.mp3").read_bytes() + (tmp_path / "fast.mp3").read_bytes() + bytes(3000)
    )
    samples, said = heard(path)
    assert said == [] and len(samples) / 16000 == pytest.approx(6.15, abs=0.12)
    assert is_the_sweep(samples, 1, 1) and is_the_sweep(samples, len(samples) / 16000 - 1, 2)


def test_a_wav_is_read_past_a_stale_size_but_not_into_its_tags(files, tmp_path):
    data, path = (files / "a.wav").read_bytes(), tmp_path / "a.wav"
    start = data.index(b"data") + 8
    sizes = [(size).to_bytes(4, "little") for size in (start - 8 + 3200, 3200)]
    for content in b"RIFF" + sizes[0] + data[8 : start - 4] + sizes[1] + data[start:], data + b"TAG" + b"x" * 125:
        path.write_bytes(content)
        assert (len(load_audio(path)), duration_s(path)) == pytest.approx((48000, 3))


@pytest.mark.parametrize("raw_rate", [None, 8000])
def test_a_pipe_is_read_by_its_header_and_to_its_end(files, tmp_path, raw_rate):
    data = (files / "a.wav").read_bytes()
    start = data.index(b"data") + 8
    (path := tmp_path / "piped").write_bytes(data[: start - 4] + (3200).to_bytes(4, "little") + data[start:])
    kept = os.dup(0)
    with path.open("rb") as file:
        os.dup2(file.fileno(), 0)
        try:
            np.testing.assert_allclose(joined(read_stdin(raw_rate)), SWEEP, atol=1e-4)
        finally:
            os.dup2(kept, 0)


def write_video(path, codec, tracks):
    """Each track is (its disposition, [(when, samples)])."""
    with av.open(str(path), "w") as container:
        picture = container.add_stream("mpeg4", rate=1, width=16, height=16)
        streams = [container.add_stream(codec, rate=16000, layout="mono") for _ in tracks]
        for stream, (disposition, _) in zip(streams, tracks, strict=True):
            stream.disposition = disposition
        for second in range(16):
            (frame := av.VideoFrame(16, 16, "yuv420p")).pts = second
            container.mux(picture.encode(frame))
        container.mux(picture.encode(None))
        for stream, (_, pieces) in zip(streams, tracks, strict=True):
            for when, samples in pieces:
                frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
                frame.sample_rate, frame.pts = 16000, 16000 * when
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))


@pytest.mark.parametrize(
    ("name", "codec", "times"), [("a.mp4", "aac", [10]), ("a.mkv", "pcm_s16le", [10]), ("a.mkv", "pcm_s16le", [0, 12])]
)
def test_sound_that_starts_late_or_has_a_gap_keeps_the_videos_time(tmp_path, name, codec, times):
    write_video(tmp_path / name, codec, [(1, [(when, SWEEP) for when in times])])
    samples, said = heard(tmp_path / name)
    assert all(is_the_sweep(samples, when + 1, 1) for when in times) and not samples[64000:150000].any()
    assert len(said) == len(times) - 1
    assert is_the_sweep(load_audio(tmp_path / name, 8, 15), times[-1] - 7, 1)


def test_the_default_track_is_read_unless_another_is_chosen(tmp_path):
    comment, default = av.stream.Disposition.comment.value, av.stream.Disposition.default.value
    write_video(path := tmp_path / "a.mkv", "flac", [(comment, [(0, SWEEP[16000:])]), (default, [(0, SWEEP)])])
    assert is_the_sweep(heard(path)[0], 0.5, 0.5) and is_the_sweep(heard(path, track=0)[0], 0.5, 1.5)
    with pytest.raises(FirstwordError, match="no sound track 2, but 2"):
        heard(path, track=2)


def test_a_calls_channels_are_pointed_out_and_can_be_chosen(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.stack([noise(48000), SWEEP], 1), 16000, "FLOAT")
    assert "as in a call" in heard(path)[1][0]
    samples, said = heard(path, channel=1)
    assert np.array_equal(samples, SWEEP) and said == []


@pytest.mark.parametrize(("channels", "endian"), [([1, -1], "LITTLE"), ([1], "BIG")])
def test_channels_that_cancel_and_big_endian_samples_give_the_sound(tmp_path, channels, endian):
    soundfile.write(tmp_path / "a.wav", SWEEP[:, None] * channels, 16000, endian=endian)
    np.testing.assert_allclose(load_audio(tmp_path / "a.wav"), SWEEP, atol=1e-4)


def test_a_tag_that_is_not_utf_8_does_not_hide_the_sound(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 16000, 1) as file:
        file.title = "cafe"
        file.write(SWEEP)
    assert b"cafe" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    np.testing.assert_allclose(load_audio(path), SWEEP, atol=1e-4)


def ffmpegs_frames(path):
    """(time, the file's start, mono samples, rate) of each frame that FFmpeg decodes, until its clock breaks."""
    frames = []
    with suppress(av.FFmpegError, IndexError), av.open(str(path)) as container:
        for packet in container.demux(container.streams.audio[0]):
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    time, (converted,) = frame.time, av.AudioResampler("fltp").resample(frame)
                    last_time, _, last, rate = frames[-1] if frames else (-1, 0, [], frame.sample_rate)
                    if time is None or frame.sample_rate != rate or not last_time + len(last) / rate - 0.04 < time < 7:
                        return frames
                    frames.append(
                        (time, (container.start_time or 0) / 1e6, converted.to_ndarray().mean(0), frame.sample_rate)
                    )
    return frames


@settings(max_examples=150)
@given(
    name=st.sampled_from(list(KINDS)),
    harm=st.sampled_from(["cut", "join", "zero"]),
    at=st.floats(0, 1),
    length=st.integers(1, 3000),
)
def test_a_damaged_file_gives_what_ffmpeg_gives_at_its_times_or_one_line(
    files, tmp_path_factory, name, harm, at, length
):
    data, path = (files / name).read_bytes(), tmp_path_factory.getbasetemp() / name
    cut = round(at * len(data))
    path.write_bytes(data[:cut] + {"cut": b"", "join": data, "zero": bytes(length) + data[cut + length :]}[harm])
    frames = [frame for frame in ffmpegs_frames(path) if 0.01 < np.abs(frame[2]).max(initial=0) < 8]
    try:
        ours = np.concatenate([np.zeros(0), *(block for block, _ in read_file(path, reading=Reading(notify=len)))])
    except FirstwordError as error:
        assert "\n" not in str(error) and not frames
        return
    for time, origin, samples, rate in frames[:: max(len(frames) // 8, 1)]:
        places = np.flatnonzero(ours == samples[-1]) + 1 - len(samples)
        places = [place for place in places if np.array_equal(ours[max(place, 0) :][: len(samples)], samples)]
        assert places and min(abs(place / rate - (time - origin)) for place in places) <= 0.05
