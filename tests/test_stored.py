"""What users stored with a release must open in every later one. The files in `stored` are never made again."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
import soundfile
import torch
from helpers import invoke, noise

import firstword
from firstword import FirstwordError
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.recipe import ConvertExportSettings
from firstword.asr.convert.template import export_again
from firstword.asr.export.bundle import write_rechunked
from firstword.asr.teachers.opening import open_teacher
from firstword.kws.teachers.classifier import load_classifier
from firstword.loading import BUILT_IN
from firstword.runtime.bundle import PACKED, read_manifest
from firstword.runtime.networks import EncoderConfig, ParakeetConfig

STORED = Path(__file__).parent / "stored"
_TIME = np.arange(25600)
AUDIO = ((np.sin(_TIME**2 / 45000) / 9 + _TIME**2 % 101 / 3000) * (_TIME // 1500 % 3 + 0.1) / 2).astype(np.float32)
EXPECTED = json.loads((STORED / "0.4.0/expected.json").read_text())


def write_corpus(folder):
    folder.mkdir()
    for index, text in enumerate(["a b", "b", "ab", "ba a", "b b", "a"]):
        soundfile.write(folder / f"{index}.wav", noise(8000 + 1000 * index, index), 16000)
        (folder / f"{index}.txt").write_text(text)
    return folder


def test_a_bundle_and_a_teacher_of_format_1_give_what_they_gave():
    expected, squares = json.loads((STORED / "0.3.0/expected.json").read_text()), np.arange(6400) ** 2
    audio = (np.sin(squares / 4500) / 9 + squares % 101 / 3000).astype(np.float32)
    for precision, tolerance in ("float32", 1e-3), ("int8", 0.1):
        got = firstword.load(STORED / "0.3.0/model", precision=precision).engine.run_clips(audio[None])[0][0]
        np.testing.assert_allclose(got, expected["student"], atol=tolerance)
    teacher = open_teacher(STORED / "0.3.0/teacher")
    np.testing.assert_allclose(teacher.log_probs(audio), expected["teacher"], atol=1e-3)
    assert teacher.fingerprint == firstword.load(STORED / "0.3.0/model").manifest.made["teacher"]["fingerprint"]


@pytest.mark.parametrize(
    ("name", "options", "engine", "tolerance"),
    [
        ("student", {"precision": "float32"}, "onnx", 1e-3),
        ("student", {}, "compiled", 0.06),
        ("student", {"compiled": False}, "onnx", 0.1),
        ("converted", {}, "compiled", 0.06),
        ("converted", {"compiled": False}, "onnx", 0.06),
    ],
)
def test_a_recogniser_with_packed_weights_gives_what_it_gave(name, options, engine, tolerance):
    model = firstword.load(STORED / "0.4.0" / name, **options)
    assert model.engine.name == engine
    np.testing.assert_allclose(model.engine.run_clips(AUDIO[None])[0][0], EXPECTED[name], atol=tolerance)


def test_a_students_own_weights_still_export_and_give_the_same_whole_numbers(tmp_path):
    write_rechunked(tmp_path, STORED / "0.4.0/student", 80, None)
    got = firstword.load(tmp_path, precision="float32").engine.run_clips(AUDIO[None])[0][0]
    np.testing.assert_allclose(got, EXPECTED["student"], atol=1e-3)
    new, old = (safetensors.numpy.load_file(folder / PACKED) for folder in (tmp_path, STORED / "0.4.0/student"))
    assert set(old) - set(new) == {"front.basis"}  # the engine has its own Fourier transform
    for name, tensor in new.items():
        np.testing.assert_allclose(tensor, old[name], rtol=1e-4, atol=1e-5, err_msg=name)


def test_adapters_and_their_base_weights_build_the_same_model_again(tmp_path):
    base = open_checkpoint(str(STORED / "0.4.0/parakeet"))
    export_again(STORED / "0.4.0/converted", base, tmp_path / "model", ConvertExportSettings(float32=True))
    got = firstword.load(tmp_path / "model", precision="float32").engine.run_clips(AUDIO[None])[0][0]
    np.testing.assert_allclose(got, EXPECTED["converted"], atol=1e-3)


def test_a_parakeet_keeps_its_fingerprint_and_its_outputs():
    teacher, converted = open_checkpoint(str(STORED / "0.4.0/parakeet")), read_manifest(STORED / "0.4.0/converted")
    assert teacher.fingerprint == EXPECTED["parakeet fingerprint"] == converted.made["teacher"]["fingerprint"]
    np.testing.assert_allclose(teacher.log_probs(AUDIO), EXPECTED["parakeet"], atol=1e-3)


def test_a_new_setting_changes_a_fingerprint_only_where_it_is_used(monkeypatch):
    class Encoder(EncoderConfig):
        new: int = 0

    class Parakeet(ParakeetConfig):
        encoder: Encoder
        newer: bool = False

    monkeypatch.setattr("firstword.asr.convert.families.parakeet.ParakeetConfig", Parakeet)
    for value in 0, 1:
        monkeypatch.setattr("firstword.asr.convert.families.parakeet.EncoderConfig", partial(Encoder, new=value))
        fingerprint = open_checkpoint(str(STORED / "0.4.0/parakeet")).fingerprint
        assert (fingerprint == EXPECTED["parakeet fingerprint"]) == (value == 0)


def test_a_spotter_and_a_keyword_teacher_give_what_they_gave():
    scores = firstword.load(STORED / "0.4.0/spotter").engine.run_clips(AUDIO[None])[0].reshape(-1, 4)
    np.testing.assert_allclose(scores[::4], EXPECTED["spotter"], atol=1e-3)
    teacher = load_classifier(STORED / "0.4.0/keyword-teacher", ["up", "down"])
    np.testing.assert_allclose(teacher(torch.from_numpy(AUDIO)[None])[0][0], EXPECTED["keyword teacher"], atol=1e-3)
    assert teacher.fingerprint == EXPECTED["keyword teacher fingerprint"]


def test_format_1_manifests_get_the_fields_that_they_implied():
    old, student = (read_manifest(STORED / "0.4.0" / name) for name in ("converted", "student"))
    assert (old.kind, old.front_end.start, old.timing.lookahead_frames) == ("converted", "zeros", 2)
    assert (old.adapter_rank, old.teacher_fingerprint) == (4, old.made["teacher"]["fingerprint"])
    assert (student.kind, student.front_end.start, student.timing.lookahead_frames) == ("student", "mirror", 0)
    assert "know" in read_manifest(BUILT_IN / "commands").homophones


@pytest.mark.parametrize("name", ["student", "converted", "spotter"])
def test_a_manifest_of_format_2_needs_neither_its_features_name_nor_how_it_was_made(tmp_path, name):
    folder = shutil.copytree(STORED / "0.4.0" / name, tmp_path / name)
    fields = json.loads((STORED / f"format-2/{name}.json").read_bytes())
    migrated = read_manifest(folder)
    (folder / "model.json").write_text(json.dumps(fields))
    assert read_manifest(folder) == migrated
    fields |= {"made": {}, "front_end": fields["front_end"] | {"features": "any"}}
    (folder / "model.json").write_text(json.dumps(fields))
    new, old = (firstword.load(each).engine.run_clips(AUDIO[None])[0] for each in (folder, STORED / "0.4.0" / name))
    np.testing.assert_array_equal(new, old)


@pytest.mark.parametrize("damage", [{"front_end": None}, {"made": []}, {"timing": {"frame_ms": 0}}, {"network": {}}])
def test_a_damaged_manifest_of_format_1_is_one_line(tmp_path, damage):
    fields = json.loads((STORED / "0.4.0/converted/model.json").read_bytes())
    (tmp_path / "model.json").write_text(json.dumps(fields | damage))
    with pytest.raises(FirstwordError, match=r"^[^\n]*model\.json: damaged[^\n]*$"):
        firstword.load(tmp_path)


def test_a_stopped_run_of_format_1_carries_on(tmp_path):
    run = shutil.copytree(STORED / "0.3.0/stopped", tmp_path / "run")
    done = invoke(
        "teacher",
        "asr",
        "--train",
        write_corpus(tmp_path / "audio"),
        "--recipe",
        STORED / "0.3.0/recipe.yaml",
        "--out",
        run,
    )
    assert "resuming after step 2" in done.stderr
    assert [point["step"] for point in open_teacher(run).curves] == [1, 2, 3, 4]


def test_a_graph_cannot_read_a_file_outside_its_bundle(tmp_path):
    folder = shutil.copytree(STORED / "0.3.0/model", tmp_path / "model")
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
