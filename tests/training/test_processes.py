"""Two CPU processes under torchrun."""

import os
import signal
import subprocess
import sys

import pytest
import safetensors.torch
import soundfile
import torch
from helpers import KWS_MINIATURE, MINIATURE, as_options, noise

import firstword

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
ON_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}

# Whatever the shuffle deals it, the second process can use none of its clips.
ONE_RANK_HAS_ONLY_BAD_CLIPS = """
import sys
from pathlib import Path
import safetensors.torch
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student import batches
from firstword.asr.student.task import RecognitionTask
from firstword.training import loop, processes

audio, out, *settings = sys.argv[1:]
recipe, rank = load_recipe("tiny", settings, steps=9), processes.state().process_index
job = AsrJob.read(recipe, [Path(audio)], Path(audio), Path(out), has_teacher=False)
task = RecognitionTask(recipe, job.corpus.train, job.valid, job.learn_tokens())
if rank:
    batches.Labeller.row = lambda *_: batches.TOO_SHORT
    task.left_out.total = 100  # or in time it would have met most of the seven, and stop the run
loop.Trainer._settle = lambda *_: None
before = task.network.head.weight.detach().clone()
position = task.fit("student", recipe.train, Path(out))
assert not before.equal(task.network.head.weight) and bool(task.left_out.counts)
safetensors.torch.save_file(task.network.state_dict(), f"{out}/{rank}-after-{position.step}-{position.epoch}")
assert not processes.all_agree(rank)
processes.part()
"""


def torchrun(*arguments):
    done = subprocess.run([*TORCHRUN, *map(str, arguments)], env=ON_CPU, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


def test_uneven_clips_accumulation_and_a_rank_with_only_bad_ones_end_level(tmp_path):
    """Both processes take the same number of steps, so neither hangs, and they end with the same weights."""
    (audio := tmp_path / "audio").mkdir()
    for index, seconds in enumerate([0.05, 0.3, 0.4, 0.5, 1, 2, 9]):
        soundfile.write(audio / f"{index}.wav", noise(int(16000 * seconds), index), 16000)
        (audio / f"{index}.txt").write_text("ab ba")
    (tmp_path / "run.py").write_text(ONE_RANK_HAS_ONLY_BAD_CLIPS)
    torchrun(tmp_path / "run.py", audio, tmp_path / "out", *MINIATURE, "train.accumulate=2", "train.batch_seconds=10")
    first, second = sorted(tmp_path.glob("out/*-after-9-*"))
    assert first.name[1:] == second.name[1:]
    torch.testing.assert_close(*map(safetensors.torch.load_file, (first, second)), atol=0, rtol=0)


@pytest.mark.skipif(os.name != "posix", reason="it kills a process group")
def test_a_killed_run_of_two_carries_on_to_the_weights_of_an_unbroken_one(corpus, tmp_path):
    """Through the whole command: both processes train the teacher, and fill its cache."""
    settings = as_options([*MINIATURE, "decoder.blocks=0", "train.validations=6", "teacher.steps=4", "train.steps=36"])
    command = ["-m", "firstword", "distill", "asr", "--train", corpus, "--json", *settings, "--out"]
    done = torchrun(*command, tmp_path / "unbroken")
    assert (len(done.stdout.splitlines()), done.stderr.count("student: step 36/36")) == (1, 1)
    with subprocess.Popen(
        [*TORCHRUN, *command, tmp_path / "killed"], env=ON_CPU, stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if "student: step 6/36" in line)
        workers = subprocess.run(["pgrep", "-P", str(run.pid)], capture_output=True, check=True).stdout.split()
        for pid in *workers, run.pid:
            os.kill(int(pid), signal.SIGKILL)
    assert "resuming after step" in torchrun(*command, tmp_path / "killed", "--set", "data.workers=1").stderr
    unbroken, killed = ((tmp_path / run / "model/weights.safetensors").read_bytes() for run in ("unbroken", "killed"))
    assert killed == unbroken
    assert "2 processes" in firstword.load(tmp_path / "killed").manifest.made["hardware"]


def test_keywords_train_on_two(words, corpus, tmp_path):
    data = ["--train", words, "--keywords", "kitchen", "--negatives", corpus, "--steps", 4, *as_options(KWS_MINIATURE)]
    torchrun("-m", "firstword", "distill", "kws", *data, "--out", tmp_path)
    assert "2 processes" in firstword.load(tmp_path).manifest.made["hardware"]
