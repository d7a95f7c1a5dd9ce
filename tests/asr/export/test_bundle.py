import sys

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, masked_pass, noise, play, text_of, write_random_bundle

import firstword
from firstword.asr.export import lowering, packed
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.parity import check_bundle
from firstword.asr.models.attention import Chunking
from firstword.files import staged
from firstword.runtime.bundle import read_manifest
from firstword.runtime.engines.onnx import GraphEngine
from firstword.runtime.packed import open_packed


@pytest.mark.parametrize("batch", [1, 3])
def test_200_chained_steps_match_pytorch(random_bundle, batch):
    folder, network = random_bundle
    audio = np.stack([noise(200 * 2560, seed, level=0.3**seed) / 5 for seed in range(batch)])
    got = firstword.load(folder, precision="float32").engine.run_clips(audio)[0]
    for row, samples in zip(got, audio, strict=True):
        np.testing.assert_allclose(row, masked_pass(network, samples, Chunking(4, 8)), atol=1e-3)


def test_an_export_that_differs_fails_and_leaves_nothing(tmp_path, monkeypatch):
    forward = lowering.TapSum.forward
    monkeypatch.setattr(lowering.TapSum, "forward", lambda self, frames: forward(self, frames.flip(1)))
    with pytest.raises(firstword.FirstwordError, match="export failed"), staged(tmp_path / "model") as stage:
        write_random_bundle(stage)
    assert list(tmp_path.iterdir()) == []


def test_the_check_sees_a_fault_that_shows_only_late_in_one_row_of_a_batch(random_bundle, monkeypatch):
    step = GraphEngine.step

    def forgetful(self, rows, windows):
        if len(rows) == 3 and self._offsets[rows[2]] == 700:
            self._offsets[rows[2]] += 4
        return step(self, rows, windows)

    monkeypatch.setattr(GraphEngine, "step", forgetful)
    with pytest.raises(firstword.FirstwordError, match=r"encoder\.onnx differs"):
        check_bundle(*random_bundle)


def test_a_fault_in_the_packed_weights_alone_fails_an_export(tmp_path, monkeypatch):
    tensors = packed._front_tensors
    monkeypatch.setattr(packed, "_front_tensors", lambda step: tensors(step) | {"front.norm": torch.zeros(2, 80)})
    with pytest.raises(firstword.FirstwordError, match=r"export failed: packed\.safetensors differs"):
        write_random_bundle(tmp_path)


def test_the_int8_graph_has_no_whole_numbers_of_its_own(bundle, spotter):
    for graph in bundle / "encoder.int8.onnx", spotter.folder / "spotter.onnx":
        stored = onnx.load(graph, load_external_data=False).graph.initializer
        matrices = [each for each in stored if each.data_type in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)]
        assert {each.external_data[0].value for each in matrices if each.external_data} == {"packed.safetensors"}
        assert not any(each.raw_data for each in matrices)


@pytest.mark.parametrize(("parameters", "asked", "bits"), [(10**6, None, 8), (10**8, None, 6), (10**6, 6, 6)])
def test_a_large_model_gets_6_bit_weights_unless_the_recipe_says(
    random_bundle, tmp_path, monkeypatch, parameters, asked, bits
):
    monkeypatch.setattr("firstword.asr.export.bundle.step_graph", lambda *_: sys.exit())
    manifest = read_manifest(random_bundle[0]).model_copy(update={"parameters": parameters})
    with pytest.raises(SystemExit):
        write_bundle(tmp_path, random_bundle[1], manifest, asked)
    with open_packed(tmp_path / "packed.safetensors") as file:
        head = file.tensor("head.integers", 12, 1, 128, dtype=np.uint8)
        assert (file.weight_bits, np.abs(head.astype(int) - 128).max()) == (bits, 2 ** (bits - 1) - 1)


@pytest.mark.parametrize("kind", ["random_bundle", "conversion"])
def test_the_manuals_own_loop_gives_the_runtimes_text(request, kind):
    model, audio = firstword.load(request.getfixturevalue(kind)[0], precision="int8", compiled=False), noise(99_999)
    manual = (ROOT / "docs/bundles.md").read_text(encoding="utf-8")
    exec(manual.split("```python")[1].split("```")[0], names := {"folder": model.folder, "audio": audio})
    assert names["text"].replace(" ", "") == text_of(play(model, audio)).replace(" ", "")
    assert names["text"] or kind == "conversion"  # whose miniature says nothing, so its last step is compared too
    flushed = np.pad(audio, (0, model.manifest.flush_samples))
    last = model.engine.run_clips(flushed[None])[0][:, -names["log_probs"].shape[1] :]
    np.testing.assert_allclose(names["log_probs"], last, atol=1e-4)


def test_a_bundle_holds_no_local_path(bundle):
    for file in bundle.iterdir():
        assert not any(part.encode() in file.read_bytes() for part in (str(bundle.parent), "site-packages", '.py"'))
