import json
import select
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from helpers import FIRSTWORD, run_firstword

from firstword.demo import TEST


@pytest.fixture
def wav(spoken, tmp_path):
    """Two keywords, in stereo at 16 kHz."""
    audio = np.concatenate([np.pad(samples, 12000) for _, samples in spoken[:2]])
    soundfile.write(tmp_path / "a b.wav", np.stack([audio, audio], 1), 16000)
    return tmp_path / "a b.wav"


def test_files_give_their_detections_and_a_bad_one_is_named(spotter, spoken, wav):
    soundfile.write(wav.parent / "nothing.wav", np.zeros(0), 16000)
    arguments = ["spot", "missing.wav", wav.name, "nothing.wav", "--model", spotter.folder]
    done = run_firstword(*arguments, "--json", text=True, cwd=wav.parent)
    assert (done.returncode, done.stderr) == (1, "error: missing.wav: no such file\n")
    found, nothing = map(json.loads, done.stdout.splitlines())
    assert nothing == {"audio": "nothing.wav", "detections": []}
    assert [each["keyword"] for each in found["detections"]] == [keyword for keyword, _ in spoken[:2]]
    lines = ["a b.wav\t{time:.2f}\t{keyword}\t{score:.3f}".format(**each) for each in found["detections"]]
    assert run_firstword(*arguments, text=True, cwd=wav.parent).stdout.splitlines() == lines


def test_a_pipe_is_answered_while_it_is_still_open(spotter, spoken):
    command = [FIRSTWORD, "spot", "-", "--raw-rate", "16000", "--model", spotter.folder, "--threshold", "0.3", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((np.pad(spoken[0][1], 8000) * 32767).astype(np.int16).tobytes())
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 30)[0]
        (found,) = json.loads(process.stdout.readline())["detections"]
    assert found["keyword"] == spoken[0][0]
    assert found["score"] >= 0.3


def test_a_model_or_an_option_of_the_other_task_is_one_line(random_bundle):
    for arguments, message in [
        (["spot", "a.wav", "--model", random_bundle[0]], "this model is a recogniser, for `firstword transcribe`"),
        (["transcribe", "a.wav", "--model", "computer"], "this model is a keyword spotter, for `firstword spot`"),
        (["evaluate", random_bundle[0], TEST, "--snr", 0], "--snr does not apply to a recogniser"),
        (["spot", "a.wav", "--model", "computer", "--threshold", 90], "threshold must be over 0 and at most 1"),
        (["spot", "a.wav", "--model", "jarvis"], "the built-in models are commands, computer, en, parakeet"),
    ]:
        done = run_firstword(*arguments, text=True)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, message in line) == (1, True), line


def test_a_built_in_model_is_described_timed_and_run_without_a_training_package(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(1600), 16000)
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx', 'yaml', 'matplotlib']))"

    def base_install(*arguments):
        program = f"{blocked}; from firstword.cli.main import main; main()"
        return json.loads(subprocess.check_output([sys.executable, "-c", program, *arguments, "--json"], cwd=tmp_path))

    info = base_install("info", "commands")
    assert [info[key] for key in ("task", "chunk_ms", "lookahead_ms")] == ["kws", 20, 0]
    assert info["keywords"] == ["yes", "no", "up", "down", "left", "right", "stop", "go"]
    assert base_install("bench", "computer", "--steps", "3", "--streams", "2")["streams"] == 2
    assert base_install("spot", "a.wav", "--model", "computer") == {"audio": "a.wav", "detections": []}
