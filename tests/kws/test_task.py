import numpy as np
import pytest
import torch
from helpers import KWS_MINIATURE, noise, random_student

from firstword.kws import task as kws
from firstword.kws.batches import Batch
from firstword.kws.data.sources import Sources
from firstword.kws.job import KwsJob
from firstword.kws.objective import StudentObjective, clip_logits
from firstword.kws.recipe import load_kws_recipe
from firstword.kws.teachers.classifier import Classifier
from firstword.kws.teachers.encoders import small_encoder
from firstword.training import loop

TERMS = ["logit", "relation", "bidirectional", "future_free", "feature", "inter_sample"]


def batch_of(levels, labels):
    samples = torch.tensor(np.array([noise(16000, round(1 / level), level) for level in levels]))
    return Batch(samples, torch.tensor(labels), torch.full([len(labels)], 3200), torch.full([len(labels)], 9600))


def objective_of(*settings, teacher=True):
    student, recipe = random_student("residual"), load_kws_recipe("spotter", ["distill.share=1", *settings])
    frozen = Classifier("a", small_encoder(), ["a", "b"]).requires_grad_(False).eval() if teacher else None
    return StudentObjective(student, frozen, recipe, torch.zeros(0)).eval()


@pytest.mark.parametrize("term", TERMS)
def test_each_method_is_a_weight_in_the_recipe_and_trains_the_student(term):
    objective = objective_of(*(f"distill.{name}={3 * (name == term)}" for name in TERMS))
    losses = objective(batch_of([0.1, 0.01, 0.3], [2, 1, 3]))
    assert set(losses) == {"ce", "timing", term, "loss"}
    torch.testing.assert_close(losses["loss"], losses["ce"] + losses["timing"] + 3 * losses[term])
    losses[term].backward()
    assert objective.student.stem.weight.grad.abs().sum() > 0
    assert not any("teacher" in name or "encoder" in name for name in objective.state_dict())


def test_a_quiet_clips_loss_is_the_same_beside_loud_ones():
    objective = objective_of()
    together = objective(batch_of([0.001, 0.5, 0.25], [2, 1, 3]))["loss"]
    alone = [objective(batch_of([level], [label]))["loss"] for level, label in ((0.001, 2), (0.5, 1), (0.25, 3))]
    torch.testing.assert_close(together, sum(alone) / 3)


@pytest.mark.parametrize(
    ("step", "on_time", "mistimed"), [(5, False, True), (24, False, False), (32, True, False), (70, False, True)]
)
def test_a_keyword_counts_only_just_after_its_end(step, on_time, mistimed):
    logits = torch.tensor([0.0, 0, -9, -9]).repeat(2, 80, 1)
    logits[:, step : step + 4, 2] = 9
    verdicts, wrong_time = clip_logits(logits, batch_of([0.1, 0.1], [2, 1]))
    assert (bool(verdicts[0, 2] > 0), bool(wrong_time[0] > 0)) == (on_time, mistimed)
    assert verdicts[1, 2] > 0 > wrong_time[1]  # in a clip of another word, it counts at any time


@pytest.fixture(scope="module")
def job(words, corpus, tmp_path_factory):
    recipe = load_kws_recipe("spotter", [*KWS_MINIATURE, "train.validations=4", "train.average=1"], steps=60)
    return KwsJob.read(
        recipe, ["kitchen", "bedroom"], Sources([words], negatives=[corpus]), tmp_path_factory.mktemp("a")
    )


def test_a_stopped_run_carries_on_to_the_weights_of_an_unbroken_one(job, tmp_path, monkeypatch):
    def train(out):
        student = random_student("residual")
        position = kws.distil(student, None, job.mixers, job.recipe, out)
        assert position.hardware.startswith("cuda") == torch.cuda.is_available()
        return student.state_dict(), position.curves

    def stop_at_35(step, settings, rate=loop.learning_rate):
        if step == 35:  # after a round of mining, and in the middle of an echo
            raise KeyboardInterrupt
        return rate(step, settings)

    unbroken, curves = train(tmp_path / "unbroken")
    assert np.mean([point["loss"] for point in curves[-10:]]) < 0.7 * np.mean([point["loss"] for point in curves[:3]])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "learning_rate", stop_at_35)
        train(tmp_path / "stopped")
    if not torch.cuda.is_available():
        torch.testing.assert_close(train(tmp_path / "stopped")[0], unbroken, atol=0, rtol=0)


def test_mining_finds_the_places_that_score_highest(job):
    class Loudness(torch.nn.Module):
        def forward(self, mels):
            return torch.nn.functional.pad(mels.mean((2, 3))[..., None], (2, 0)), None

    mixer = job.mixers[0]
    saved = mixer.speech.samples.copy()
    mixer.speech.samples[:] = 0
    for place, level in (20000, 300), (70000, 9000):
        mixer.speech.samples[place : place + 400] = noise(400, level=level)
    places = kws.false_alarms(StudentObjective(Loudness(), None, job.recipe, torch.zeros(0)), mixer, 2)
    mixer.speech.samples[:] = saved
    assert places.tolist() == pytest.approx([70400, 20400], abs=320)
