import shutil

import pytest
import torch
from helpers import MINIATURE

from firstword import FirstwordError
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.task import RecognitionTask
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.teachers.opening import open_teacher
from firstword.asr.teachers.posteriors import Posteriors
from firstword.data.corpus import read_corpus
from firstword.data.utterance import Utterance


@pytest.fixture
def teacher(demo_run):
    """The demo's trained teacher, counting the clips that it hears."""
    teacher = open_teacher(demo_run)
    teacher.heard, log_probs = [], teacher.log_probs
    teacher.log_probs = lambda samples: teacher.heard.append(len(samples)) or log_probs(samples)
    return teacher


def test_the_dropped_mass_is_kept():
    probabilities = torch.tensor([[0.05, 0.5, 0.15, 0.3]])
    dense = Posteriors.of(probabilities.log(), top_k=2).dense(4).exp()
    torch.testing.assert_close(dense, torch.tensor([[0.1, 0.5, 0.1, 0.3]]))


@pytest.mark.parametrize("transcripts", ["true", "false"])
def test_cached_and_live_losses_agree_with_augmentation_on(teacher, corpus, tmp_path, transcripts):
    recipe = load_recipe("small", [*MINIATURE, f"data.transcripts={transcripts}"])
    assert len(recipe.augment.speeds) == 3
    job = AsrJob.read(recipe, [corpus], None, tmp_path, has_teacher=True)

    def losses(cache):
        task = RecognitionTask(recipe, job.corpus.train, job.valid, teacher.tokenizer, TeacherOutputs(teacher, cache))
        batches = task.batches(0, 0)
        return torch.tensor([[v.item() for v in task.objective.eval()(*next(batches)[2]).values()] for _ in range(30)])

    live = losses(None)
    heard_live, teacher.heard[:] = len(teacher.heard), []
    filling = losses(tmp_path / "cache")
    assert len(job.corpus.train) < len(teacher.heard) <= 3 * len(job.corpus.train) < heard_live
    teacher.heard.clear()
    cached = losses(tmp_path / "cache")
    assert teacher.heard == []
    torch.testing.assert_close(cached, filling, rtol=0, atol=0)
    torch.testing.assert_close(cached, live, rtol=0.005, atol=0)


def test_an_entry_is_reused_only_for_the_same_teacher_sound_and_speed(teacher, corpus, tmp_path):
    outputs, (first, second, *_) = TeacherOutputs(teacher, tmp_path / "cache"), read_corpus(corpus, "train")
    moved = Utterance("moved", shutil.copy(first.path, tmp_path / "moved.wav"))
    outputs(first.load())
    outputs(moved.load())
    assert len(teacher.heard) == 1
    assert len(outputs(first.load(0.9)).ids) > len(outputs(first.load(1.1)).ids)
    shutil.copy(second.path, moved.path)
    outputs(moved.load())
    teacher.fingerprint = "another teacher"
    outputs(first.load())
    assert len(teacher.heard) == 5


def test_a_file_that_is_no_cache_is_left_alone(teacher, tmp_path):
    (tmp_path / "notes").write_text("my notes " * 50)
    with pytest.raises(FirstwordError, match="cannot be used as the teacher's cache"):
        TeacherOutputs(teacher, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "my notes " * 50
