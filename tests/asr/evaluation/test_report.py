import re

import pytest
import soundfile

import firstword
from firstword import FirstwordError
from firstword.asr.evaluation.run import evaluate_corpus


def test_the_report_is_whole_in_one_file_and_users_text_stays_text(demo_run, clips, tmp_path):
    model = firstword.load(demo_run)
    data = tmp_path / "<b>data"
    data.mkdir()
    soundfile.write(data / "<img src=x>.wav", clips[0][1], 16000)
    (data / "<img src=x>.txt").write_text(f"{clips[0][0].text} <script>$x^$ extra")
    results = evaluate_corpus(model, data, None, None, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()

    assert "&lt;img src=x&gt;" in page
    assert not re.search("<script|<b>|<img src=x", page)
    assert [source[:15] for source in re.findall('(?:src|href)="([^"]*)', page)] == ["data:image/png;"] * 3 + [
        "data:audio/mpeg"
    ]
    assert "<th>teacher</th>" in page
    assert "relative to the teacher" in page
    assert results.summary()["delay_against"] == "teacher"


def test_a_report_does_not_replace_another_file(model, corpus, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(FirstwordError, match="not a firstword report"):
        evaluate_corpus(model, corpus, None, None, tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text() == "mine"
