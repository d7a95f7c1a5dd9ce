import itertools
import signal
import subprocess
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
from helpers import FIRSTWORD, MINIATURE, as_options, run_firstword
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from firstword import FirstwordError
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student import sampling
from firstword.asr.student.sampling import draws
from firstword.asr.student.task import RecognitionTask
from firstword.data.index import Entry
from firstword.training.loop import Share, Trainer, learning_rate
from firstword.training.recipe import TrainSettings


def test_a_killed_run_carries_on_to_the_weights_of_an_unbroken_one(corpus, tmp_path):
    settings = as_options([*MINIATURE, "train.validations=8", "teacher.dynamic_chunks=true"])
    command = ["teacher", "asr", "--train", corpus, "--steps", "40", *settings, "--out"]
    assert run_firstword(*command, tmp_path / "unbroken").returncode == 0
    with subprocess.Popen([FIRSTWORD, *command, tmp_path / "killed"], stderr=subprocess.PIPE, text=True) as process:
        line = next(line for line in process.stderr if "step 10/40" in line)
        process.send_signal(signal.SIGKILL)
    assert line.rstrip().endswith(" left")
    assert (
        "resuming after step"
        in run_firstword(*command, tmp_path / "killed", "--set", "data.workers=1", text=True).stderr
    )

    unbroken, killed = ((tmp_path / run / "teacher/weights.safetensors").read_bytes() for run in ("unbroken", "killed"))
    assert killed == unbroken
    logs = EventAccumulator(str(tmp_path / "killed/logs/teacher")).Reload()
    assert logs.Scalars("valid_error")[-1].step == 40


@pytest.mark.parametrize("window", [1000, 30])
def test_an_epoch_has_every_utterance_once_and_can_be_entered_anywhere(monkeypatch, window):
    monkeypatch.setattr(sampling, "POOL_SIZE", window)
    corpus = [Entry(index, 1 + index % 7) for index in range(100)]
    order = list(itertools.takewhile(lambda draw: draw.epoch < 2, draws(corpus, 20, 0, 0, 0)))
    epochs = [[member for draw in order if draw.epoch == epoch for member in draw.members] for epoch in (0, 1)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(100))
    assert set(epochs[0][:25]) != set(epochs[1][:25])
    assert max(epochs[0][:25]) - min(epochs[0][:25]) > 50
    for done, last in enumerate(order[:-3], start=1):
        assert list(itertools.islice(draws(corpus, 20, 0, last.epoch, last.batch + 1), 3)) == order[done : done + 3]


def test_accumulating_gives_the_whole_batchs_gradient(corpus, tmp_path):
    plain = ["silence_ms", "join_share", "gain_db", "hiss_share", "time_masks", "frequency_masks", "substitutions"]
    plain += ["quiet_share", "telephone_share"]
    settings = [*MINIATURE, "encoder.dropout=0", "train.validations=1", *(f"augment.{key}=0" for key in plain)]
    gradients = []
    for parts in 1, 3:
        recipe = load_recipe("tiny", [*settings, f"train.accumulate={parts}", "train.batch_seconds=14"], steps=1)
        job = AsrJob.read(recipe, [corpus], None, tmp_path, has_teacher=False)
        task = RecognitionTask(recipe, job.corpus.train, job.valid, job.learn_tokens())
        assert len(next(task.batches(0, 0, Share(parts, range(parts))))[2]) == parts
        task.fit(str(parts), recipe.train, tmp_path)
        gradients.append([parameter.grad for parameter in task.network.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_schedules():
    settings = TrainSettings(steps=1000, warmup_steps=100, learning_rate=1)
    assert [learning_rate(step, settings) for step in (50, 100, 550, 1000)] == pytest.approx([0.5, 1, 0.5, 0], abs=0.01)
    assert learning_rate(400, settings.model_copy(update={"schedule": "inverse_sqrt"})) == 0.5


class Scripted:
    """One weight that falls steadily, and validation errors that are given."""

    def __init__(self, errors, slope=1.0):
        self.objective, self.errors = torch.nn.Linear(1, 1, bias=False), iter(errors)
        self.objective.forward = lambda _: {"loss": slope * self.objective.weight.sum()}

    def batches(self, *_):
        return ((0, index, [SimpleNamespace(size=1)]) for index in itertools.count())

    def validate(self):
        return {"error": next(self.errors)}


@pytest.mark.parametrize(("error_of_mean", "kept"), [(0.1, [2, 4]), (0.9, [2])])
def test_the_best_checkpoints_are_averaged_unless_that_is_worse(tmp_path, error_of_mean, kept):
    task = Scripted([0.5, 0.2, 0.6, 0.3, error_of_mean])
    Trainer("a", task, TrainSettings(steps=4, validations=4, average=2, learning_rate=0.1), 0, tmp_path).run()
    files = {int(path.stem[5:]): path for path in tmp_path.glob("checkpoints/a/step-*")}
    assert sorted(files) == [2, 4]
    expected = sum(safetensors.torch.load_file(files[step])["weight"] for step in kept) / len(kept)
    torch.testing.assert_close(task.objective.weight, expected)


def test_a_run_that_diverges_stops_with_its_weights_unharmed(tmp_path):
    task = Scripted([], slope=torch.nan)
    with pytest.raises(FirstwordError, match="diverged"):
        Trainer("a", task, TrainSettings(steps=99, validations=1), 0, tmp_path).run()
    assert task.objective.weight.isfinite().all()


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_training_lowers_the_loss_and_takes_a_gpu_if_there_is_one(corpus, tmp_path, optimizer):
    recipe = load_recipe("tiny", [*MINIATURE, f"train.optimizer={optimizer}", "train.precision=auto"], steps=100)
    job = AsrJob.read(recipe, [corpus], None, tmp_path, has_teacher=False)
    position = RecognitionTask(recipe, job.corpus.train, job.valid, job.learn_tokens()).fit("a", recipe.train, tmp_path)
    assert position.hardware.startswith("cuda") == torch.cuda.is_available()
    losses = torch.tensor([point["loss"] for point in position.curves])  # one batch each, so too noisy by themselves
    assert losses[-20:].mean() < 0.7 * losses[:5].mean()
