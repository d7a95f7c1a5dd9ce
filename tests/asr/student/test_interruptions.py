import errno
import itertools
import os

import pytest
from helpers import MINIATURE

from firstword import files
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.run import distill


def test_a_full_disk_or_ctrl_c_at_every_write_loses_nothing(corpus, tmp_path, monkeypatch):
    recipe = load_recipe("tiny", [*MINIATURE, "decoder.blocks=0"], steps=4)
    job, stops, written = AsrJob.read(recipe, [corpus], None, tmp_path, False), [], {}
    errors, sync = itertools.cycle([OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]), os.fsync

    def fails_once(descriptor):
        """The first time that each file is written at each step."""
        (stage,) = tmp_path.rglob(".*.partial")
        place = stage.relative_to(tmp_path), len(list(stage.parent.glob("step-*")))
        if place not in stops:
            stops.append(place)
            written.update(
                {path: path.read_bytes() for path in tmp_path.rglob("*.safetensors") if stage not in path.parents}
            )
            raise next(errors)
        sync(descriptor)

    monkeypatch.setattr(files.os, "fsync", fails_once)
    while not (tmp_path / "report.html").exists():
        try:
            distill(job)
        except (OSError, KeyboardInterrupt) as error:
            assert getattr(error, "errno", errno.ENOSPC) == errno.ENOSPC
            assert {path: path.read_bytes() for path in written} == written
            assert not list(tmp_path.rglob(".*.partial"))
            written.clear()
    stopped_at = {path.name for path, _ in stops}
    assert {f".{name}.partial" for name in ("last.safetensors", "teacher", "model", "report.html")} <= stopped_at


def test_what_a_kill_left_half_written_is_cleared(tmp_path):
    (tmp_path / ".model.partial").mkdir()
    (tmp_path / ".model.partial/half").touch()
    with files.staged(tmp_path / "model") as stage:
        stage.mkdir()
        (stage / "whole").touch()
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["model", "whole"]


def test_a_file_that_fails_half_way_leaves_the_last_one(tmp_path):
    files.write_text(tmp_path / "a", "good")
    with pytest.raises(UnicodeError):
        files.write_text(tmp_path / "a", "bad \udce9")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["good"]
