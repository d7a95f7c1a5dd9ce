import shutil

import pytest
from helpers import MINIATURE, snapshot

from firstword import FirstwordError
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.own_teacher import train_teacher
from firstword.asr.student.run import distill
from firstword.training.run_folder import claimed


def job(corpus, out, *settings):
    return AsrJob.read(
        load_recipe("tiny", [*MINIATURE, "decoder.blocks=0", *settings], steps=4), [corpus], None, out, False
    )


def test_a_student_takes_a_named_teachers_pieces_and_its_folder_takes_no_other_run(corpus, tmp_path):
    train_teacher(job(corpus, tmp_path / "teacher", "tokens.kind=sentencepiece"))
    out, teacher = tmp_path / "student", str(tmp_path / "teacher")
    assert "▁one" in distill(job(corpus, out), teacher).model.manifest.tokens

    edited = shutil.copytree(corpus, tmp_path / "edited")
    (edited / "train-003.txt").write_text("other words")
    before = snapshot(out)
    for other, name, difference in [
        (job(corpus, out, "distill.tab_ms=120"), teacher, "distill.tab_ms was 80, and is now 120"),
        (job(edited, out), teacher, "--(train|valid) was"),
        (job(corpus, out), None, "--teacher was"),
    ]:
        with pytest.raises(FirstwordError, match=f"holds another run .{difference}"):
            distill(other, name)
    assert snapshot(out) == before
    distill(job(shutil.copytree(corpus, tmp_path / "moved"), out), teacher)
    assert snapshot(out / "model") == {path: data for path, data in before.items() if path.parent.name == "model"}


def test_a_folder_of_other_files_or_in_use_is_refused(tmp_path):
    with (
        claimed(tmp_path / "run", {"command": "a"}),
        pytest.raises(FirstwordError, match="another firstword is running"),
    ):
        claimed(tmp_path / "run", {"command": "a"}).__enter__()
    with pytest.raises(FirstwordError, match="not a firstword run"):
        claimed(tmp_path, {"command": "a"}).__enter__()
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_setting_that_was_refused_can_be_corrected_in_the_same_folder(corpus, tmp_path):
    with pytest.raises(FirstwordError, match=r"raise tokens\.size"):
        train_teacher(job(corpus, tmp_path, "tokens.kind=sentencepiece", "tokens.size=5"))
    assert train_teacher(job(corpus, tmp_path, "tokens.kind=sentencepiece", "tokens.size=60")).is_dir()


def test_unusable_files_are_counted_and_most_of_them_stops_the_run(corpus, tmp_path, capsys):
    damaged = shutil.copytree(corpus, tmp_path / "damaged")
    (damaged / "train-000.wav").write_bytes(b"")
    (damaged / "train-001.txt").unlink()
    assert len(job(damaged, tmp_path / "run").corpus.train) == 9
    assert "left out 2 of 12 training utterances: 1 unreadable" in capsys.readouterr().err
    with pytest.raises(FirstwordError, match="12 of 12 training utterances cannot be used: 12 without a transcript"):
        job(corpus, tmp_path / "run", "data.transcripts=false")


def test_mandarin_from_aishell_to_a_report(speech, tmp_path):
    results = distill(job(speech / "data_aishell", tmp_path, "distill.weight=0"))
    assert "的" in results.model.manifest.tokens
    assert results.live.words.lengths.tolist() == results.live.characters.lengths.tolist()
    assert not (tmp_path / "teacher").exists()
    assert "It had no teacher" in (tmp_path / "report.html").read_text()
