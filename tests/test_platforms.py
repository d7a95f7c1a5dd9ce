"""What differs on macOS and Windows, as far as Linux can stand in for them.

Their refusal to rename what is open is imitated for every test, in conftest.py.
"""

import errno
import os
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
import soundfile
from helpers import KWS_MINIATURE, MINIATURE, as_options, invoke, run_firstword

from firstword.cli import main
from firstword.files import write_text

SPAWNING = """
import multiprocessing
from firstword.cli.main import main

multiprocessing.set_start_method("spawn")
main()
"""
ON_APPLE_SILICON = """
import torch

torch.backends.mps.is_available = torch.backends.mps.is_built = lambda: True
torch.accelerator.current_accelerator = lambda **_: torch.device("mps")
from accelerate import PartialState
from firstword.training import processes

print(PartialState().device.type)
PartialState._reset_state()
print(processes.state().device.type)
"""


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.mark.parametrize("task", ["asr", "kws"])
def test_loaders_that_are_spawned_give_the_weights_of_a_run_with_none(task, corpus, words, tmp_path):
    data = {
        "asr": ["--train", corpus, *as_options(MINIATURE)],
        "kws": ["--train", words, "--keywords", "kitchen", "--negatives", corpus, *as_options(KWS_MINIATURE)],
    }
    command = ["teacher", task, *data[task], "--steps", 2, "--out"]
    invoke(*command, tmp_path / "alone")
    python(SPAWNING, *command, tmp_path / "spawned", "--set", "data.workers=1")
    alone, spawned = (next((tmp_path / run / "teacher").glob("*.safetensors")) for run in ("alone", "spawned"))
    assert spawned.read_bytes() == alone.read_bytes()


def test_training_stays_on_the_cpu_where_accelerate_would_take_apples_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert python(ON_APPLE_SILICON).split() == ["mps", "cpu"]


def test_redirected_text_is_utf_8_whatever_the_code_page(bundle, clips, tmp_path):
    soundfile.write(tmp_path / "a.wav", clips[0][1], 16000)
    paths = [shutil.copy(tmp_path / "a.wav", tmp_path / name) for name in ("é.wav", "речь.wav")]
    done = run_firstword("transcribe", *paths, "--model", bundle, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert all(path.name.encode() in done.stdout for path in paths)


def test_a_full_disk_is_one_line_with_the_file_that_was_being_written(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    monkeypatch.setattr(main, "app", lambda **_: write_text(tmp_path / "a.srt", "text"))
    monkeypatch.setattr(sys, "stdout", Mock())
    with pytest.raises(SystemExit):
        main.main()
    assert capsys.readouterr().err == f"error: {tmp_path / 'a.srt'}: No space left on device\n"
    assert not list(tmp_path.iterdir())
