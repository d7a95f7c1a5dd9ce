import json
import tracemalloc

import numpy as np
import pytest
import soundfile
from audio_kinds import DEGRADED, edited, write_kinds
from helpers import invoke, play, text_of

from firstword import FirstwordError
from firstword.cli.main import app
from firstword.data.utterance import Utterance
from firstword.runtime.audio import load_audio


def test_each_kind_of_file_gives_the_clean_ones_words_in_the_runtime_and_in_training(bundle, model, clips, tmp_path):
    utterance, samples = clips[0]
    files = [file for file in write_kinds(tmp_path, samples) if file.stem not in DEGRADED]
    lines = invoke("transcribe", *files, "--model", bundle, "--json").stdout.splitlines()
    expected = {str(file): utterance.text for file in files}
    assert {line["audio"]: line["text"] for line in map(json.loads, lines)} == expected
    assert {str(file): text_of(play(model, Utterance("a", file).load().samples)) for file in files} == expected


def test_each_kind_of_file_decodes_to_the_samples_that_it_was_given(clips, tmp_path):
    """Plain WAV files to their last bit. A codec may delay and change the sound, so those by correlation."""
    samples = clips[0][1]
    for file in write_kinds(tmp_path, samples):
        decoded = load_audio(file)
        if (written := edited(samples).get(file.stem)) is not None:
            np.testing.assert_allclose(
                decoded, written.reshape(len(samples), -1).mean(1), atol=2**-15, err_msg=file.name
            )
        assert 0 <= len(decoded) - len(samples) + 2 < 1200, file.name
        lags = np.fft.irfft(np.fft.rfft(decoded - decoded.mean(), 2**18) * np.fft.rfft(samples, 2**18).conj())
        assert lags[:1200].max() / (decoded.std() * samples.std() * len(samples)) > 0.85, file.name


def test_each_kind_of_file_wakes_the_built_in_spotter_once(speech, tmp_path):
    samples = load_audio(min(speech.glob("wake_words/computer/*")))
    files = write_kinds(tmp_path, 0.7 * samples / np.abs(samples).max())
    lines = map(json.loads, invoke("spot", *files, "--model", "computer", "--json").stdout.splitlines())
    assert {line["audio"]: len(line["detections"]) for line in lines} == dict.fromkeys(map(str, files), 1)


@pytest.mark.parametrize(("rate", "channels", "message"), [(16000, 33, "33 channels"), (400_000, 1, "not 400000")])
def test_audio_past_a_limit_is_refused(tmp_path, rate, channels, message):
    soundfile.write(tmp_path / "a.wav", np.zeros((9000, channels)), rate)
    with pytest.raises(FirstwordError, match=message):
        load_audio(tmp_path / "a.wav")


def test_a_long_files_words_do_not_gather_in_memory(bundle, clips, tmp_path, capfd):
    minute, peaks = np.resize(np.concatenate([samples for _, samples in clips]), 60 * 16000), []
    for minutes in 1, 1, 8:
        soundfile.write(tmp_path / "a.wav", np.tile(minute, minutes), 16000)
        tracemalloc.start()
        app(["transcribe", str(tmp_path / "a.wav"), "--model", str(bundle), "--json"], standalone_mode=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    short, _, long = map(json.loads, capfd.readouterr().out.splitlines())
    assert long["text"] == " ".join(word["text"] for word in long["words"])
    assert len(long["words"]) == pytest.approx(8 * len(short["words"]), rel=0.05)
    assert peaks[2] < peaks[1] + 300_000
