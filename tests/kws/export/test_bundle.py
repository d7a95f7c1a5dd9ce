import numpy as np
import pytest
import torch
from helpers import noise, random_student

from firstword import FirstwordError
from firstword.kws.export import bundle as exporting
from firstword.kws.export.bundle import check_spotter, rounded, smoothed_scores, write_spotter
from firstword.runtime.kws.spotter import Spotter


@pytest.mark.parametrize("kind", ["residual", "plain"])
def test_streams_at_different_steps_in_one_batch_match_the_whole_pass(tmp_path, kind):
    student = random_student(kind)
    write_spotter(tmp_path / "model", student, ["a", "b"], {})
    model, audio, rows = (
        Spotter(tmp_path / "model"),
        [noise(64000, seed, 0.3 / 9**seed) for seed in range(3)],
        [[], [], []],
    )
    streams = [model.stream(on_scores=lambda _, scores, kept=kept: kept.append(scores)) for kept in rows]
    streams[1].accept(audio[1][:320])
    model.accept_many(streams, [audio[0], audio[1][320:], audio[2]])
    np.testing.assert_allclose(rows, smoothed_scores(rounded(student), torch.tensor(np.array(audio))), atol=1e-4)
    np.testing.assert_allclose(rows, smoothed_scores(student, torch.tensor(np.array(audio))), atol=0.05)
    assert np.ptp(rows[0], axis=0).max() > 0.1


def test_an_export_that_differs_fails(tmp_path, monkeypatch):
    student = random_student("residual")
    write_spotter(tmp_path / "model", student, ["a", "b"], {})
    student.blocks[0].depthwise.weight.data[:, 0] += 0.1
    with pytest.raises(FirstwordError, match="export failed"):
        check_spotter(tmp_path / "model", rounded(student))
    monkeypatch.setattr(exporting, "SMOOTHING", (0.0, 0.0, 1.0))
    with pytest.raises(FirstwordError, match="export failed"):
        write_spotter(tmp_path / "other", student, ["a", "b"], {})
