import json
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from helpers import invoke, play, text_of

from firstword import FirstwordError
from firstword.cli.main import app
from firstword.data.utterance import Utterance
from firstword.runtime.audio import load_audio

ENCODED = {
    "8 bits.wav": ("pcm_u8", 16000),
    "16 bits, 8 kHz.wav": ("pcm_s16le", 8000),
    "24 bits, 96 kHz.wav": ("pcm_s24le", 96000),
    "32 bits.wav": ("pcm_s32le", 22050),
    "float.wav": ("pcm_f32le", 44100),
    "mu-law.wav": ("pcm_mulaw", 8000),
    "запись 1.flac": ("flac", 48000),
    "录音.MP3": ("libmp3lame", 44100),
    "a.opus": ("libopus", 48000),
    "a.m4a": ("aac", 44100),
    "a.webm": ("libopus", 48000),
    "video.mp4": ("aac", 48000),
}


def encode(path, samples, codec, rate):
    with av.open(str(path), "w") as container:
        if path.stem == "video":
            video = container.add_stream("mpeg4", rate=1, width=16, height=16)
        stream = container.add_stream(codec, rate=rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([samples] * 2), format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
        if path.stem == "video":
            container.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode(None)])


def write_kinds(folder, samples):
    for name, form in ENCODED.items():
        encode(folder / name, samples, *form)
    soundfile.write(folder / "vorbis.ogg", samples, 16000)
    for name, changed in {
        "one silent channel": np.stack([0 * samples, samples], 1),
        "eight channels": np.stack([samples] * 8, 1),
        "very quiet": samples / 40,
        "clipped": (3 * samples).clip(-1, 1),
        "offset": 0.8 * samples + 0.15,
    }.items():
        soundfile.write(folder / f"{name}.wav", changed, 16000)
    piped = bytearray((folder / "clipped.wav").read_bytes())
    piped[4:8] = piped[40:44] = b"\xff" * 4
    (folder / "of no stated length.wav").write_bytes(piped)
    return sorted(folder.iterdir())


def test_each_kind_of_file_gives_the_clean_ones_words_in_the_runtime_and_in_training(bundle, model, clips, tmp_path):
    utterance, samples = clips[0]
    files = write_kinds(tmp_path, samples)
    lines = invoke("transcribe", *files, "--model", bundle, "--json").stdout.splitlines()
    expected = {str(file): utterance.text for file in files}
    assert {line["audio"]: line["text"] for line in map(json.loads, lines)} == expected
    assert {str(file): text_of(play(model, Utterance("a", file).load().samples)) for file in files} == expected


@pytest.mark.parametrize(("rate", "channels", "message"), [(16000, 33, "33 channels"), (400_000, 1, "not 400000")])
def test_audio_past_a_limit_is_refused(tmp_path, rate, channels, message):
    soundfile.write(tmp_path / "a.wav", np.zeros((9000, channels)), rate)
    with pytest.raises(FirstwordError, match=message):
        load_audio(tmp_path / "a.wav")


def test_a_long_files_words_do_not_gather_in_memory(bundle, clips, tmp_path, capfd):
    minute, peaks = np.resize(np.concatenate([samples for _, samples in clips]), 60 * 16000), []
    for minutes in 1, 1, 12:
        soundfile.write(tmp_path / "a.wav", np.tile(minute, minutes), 16000)
        tracemalloc.start()
        app(["transcribe", str(tmp_path / "a.wav"), "--model", str(bundle), "--json"], standalone_mode=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    short, _, long = map(json.loads, capfd.readouterr().out.splitlines())
    assert long["text"] == " ".join(word["text"] for word in long["words"])
    assert len(long["words"]) == pytest.approx(12 * len(short["words"]), rel=0.05)
    assert peaks[2] < peaks[1] + 500_000
