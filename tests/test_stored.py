"""What users stored with release 0.3 must open in every later one. The files in `stored` are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from helpers import invoke, noise

import firstword
from firstword import FirstwordError
from firstword.teachers.opening import open_teacher

STORED = Path(__file__).parent / "stored"


def write_corpus(folder):
    folder.mkdir()
    for index, text in enumerate(["a b", "b", "ab", "ba a", "b b", "a"]):
        soundfile.write(folder / f"{index}.wav", noise(8000 + 1000 * index, index), 16000)
        (folder / f"{index}.txt").write_text(text)
    return folder


def test_a_bundle_and_a_teacher_of_format_1_give_what_they_gave():
    expected, squares = json.loads((STORED / "expected.json").read_text()), np.arange(6400) ** 2
    audio = (np.sin(squares / 4500) / 9 + squares % 101 / 3000).astype(np.float32)
    for precision, tolerance in ("float32", 1e-3), ("int8", 0.1):
        got = firstword.load(STORED / "model", precision=precision).engine.run_clips(audio[None])[0][0]
        np.testing.assert_allclose(got, expected["student"], atol=tolerance)
    teacher = open_teacher(STORED / "teacher")
    np.testing.assert_allclose(teacher.log_probs(audio), expected["teacher"], atol=1e-3)
    assert teacher.fingerprint == firstword.load(STORED / "model").manifest.made["teacher"]["fingerprint"]


def test_a_stopped_run_of_format_1_carries_on(tmp_path):
    run = shutil.copytree(STORED / "stopped", tmp_path / "run")
    done = invoke(
        "teacher", "asr", "--train", write_corpus(tmp_path / "audio"), "--recipe", STORED / "recipe.yaml", "--out", run
    )
    assert "resuming after step 2" in done.stderr
    assert [point["step"] for point in open_teacher(run).curves] == [1, 2, 3, 4]


def test_a_graph_cannot_read_a_file_outside_its_bundle(tmp_path):
    folder = shutil.copytree(STORED / "model", tmp_path / "model")
    graph = onnx.load(folder / "encoder.onnx")
    onnx.save(graph, tmp_path / "whole.onnx", save_as_external_data=True, location="private", size_threshold=256)
    for location in "../private", str(tmp_path / "private"):
        graph = onnx.load(tmp_path / "whole.onnx", load_external_data=False)
        entries = [entry for weight in graph.graph.initializer for entry in weight.external_data]
        for entry in (entry for entry in entries if entry.key == "location"):
            entry.value = location
        (folder / "encoder.onnx").write_bytes(graph.SerializeToString())
        with pytest.raises(FirstwordError, match=r"encoder\.onnx: missing or damaged"):
            firstword.load(folder, precision="float32")
