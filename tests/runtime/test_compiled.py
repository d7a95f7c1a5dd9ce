"""The compiled engine, on random networks whose sizes fit no vector."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import masked_pass, noise, play, random_network
from hypothesis import given, settings
from hypothesis import strategies as st

import firstword
from firstword.export.bundle import describe, write_manifest
from firstword.export.packed import packed_student
from firstword.models.attention import Chunking
from firstword.runtime import bundle
from firstword.runtime.compiled import vector_lanes
from firstword.weights import save_network

pytestmark = pytest.mark.skipif(not vector_lanes(), reason="this CPU has no VNNI, so ONNX Runtime runs every model")


def write_packed(folder, chunking, **sizes):
    """A bundle with no graphs."""
    network = random_network(classes=131, decoder_blocks=0, **sizes)
    tokens = ["<blk>", *(chr(0x4E00 + index) for index in range(130))]
    write_manifest(folder, describe(network, tokens, chunking, 0, bundle.Decoding(), {}))
    save_network(packed_student(network, chunking), folder / bundle.PACKED)
    return network


def relative_error(got, expected):
    centred = expected - expected.mean(1, keepdims=True)
    return (np.linalg.norm(got - expected, axis=1) / np.linalg.norm(centred, axis=1)).max()


@pytest.mark.parametrize(
    ("chunking", "sizes"),
    [
        (Chunking(1, 7), {}),
        (Chunking(3, 66), {"width": 150, "heads": 2, "feed_forward": 131, "subsampling_channels": 70, "kernel": 2}),
        (Chunking(2, 2), {"width": 128, "heads": 1, "subsampling_channels": 128, "convolution_norm": "none"}),
        (Chunking(125, 125), {"width": 18, "heads": 3, "convolution_norm": "frozen_batch", "kernel": 15}),
    ],
)
def test_it_gives_the_masked_pass_far_past_the_left_context(tmp_path, chunking, sizes):
    network = write_packed(tmp_path, chunking, **sizes)
    audio = noise(750 * 640) * np.repeat(np.random.default_rng(0).random(750) ** 3, 640).astype(np.float32)
    got = firstword.load(tmp_path).engine.run_clips(audio[None])[0][0]
    assert relative_error(got, masked_pass(network, audio, chunking)) < 0.06


@pytest.fixture(scope="module", params=["student", "converted"])
def models(request):
    folder = request.getfixturevalue("random_bundle" if request.param == "student" else "conversion")[0]
    return [firstword.load(folder, threads=threads, precision="int8") for threads in (1, 3)]


@settings(max_examples=15)
@given(chunks=st.lists(st.integers(0, 100), min_size=1, max_size=5))
def test_no_bit_depends_on_batch_threads_or_how_many_chunks_a_step_takes(models, chunks):
    alone, shared = models
    audio = [noise(count * 2560 + 77, seed, 0.3 / 10**seed) for seed, count in enumerate(chunks)]
    streams = [shared.stream(beam=2) for _ in audio]
    together = [a + b for a, b in zip(shared.accept_many(streams, audio), shared.finish_many(streams), strict=True)]
    assert together == [play(alone, samples, 2560, beam=2) for samples in audio]
    assert max(chunks) < 9 or any(together)


def test_after_ctrl_c_no_thread_is_still_writing(random_bundle, monkeypatch):
    model, ended = firstword.load(random_bundle[0], threads=2), []

    def run_part(worker, *_):
        if worker == 0:
            raise KeyboardInterrupt
        time.sleep(0.2)
        ended.append(worker)

    monkeypatch.setattr(model.engine, "_run_part", run_part)
    with pytest.raises(KeyboardInterrupt):
        model.stream().accept(noise(32000))
    assert ended == [1]


def test_a_file_takes_many_chunks_a_step(random_bundle, monkeypatch):
    model, sizes = firstword.load(random_bundle[0]), []
    step = model.engine.step
    monkeypatch.setattr(model.engine, "step", lambda rows, windows: sizes.append(len(rows)) or step(rows, windows))
    model.stream().accept(noise(61 * 2560))
    assert sizes == [30, 30]


def test_a_bundle_from_before_the_packed_weights_runs_on_onnx_runtime(random_bundle, tmp_path):
    folder = shutil.copytree(random_bundle[0], tmp_path / "model", ignore=shutil.ignore_patterns(bundle.PACKED))
    old, new, audio = firstword.load(folder), firstword.load(random_bundle[0]), noise(32000)[None]
    assert (old.engine.name, new.engine.name) == ("onnx", "compiled")
    np.testing.assert_allclose(old.engine.run_clips(audio)[0], new.engine.run_clips(audio)[0], atol=0.15)


@pytest.mark.parametrize(
    "damage",
    [
        lambda manifest: manifest["network"]["encoder"].update(width=64),
        lambda manifest: manifest["network"]["encoder"].update(heads=0),
        lambda manifest: manifest["network"].clear(),
        lambda manifest: manifest["timing"].update(left_context_ms=4000),
        lambda manifest: manifest["front_end"].update(right_samples=0),
        lambda manifest: manifest["tokens"].append("z"),
        None,
    ],
)
def test_weights_that_are_cut_short_or_do_not_fit_the_manifest_are_refused(tmp_path, damage):
    write_packed(tmp_path, Chunking(1, 7))
    if damage:
        damage(manifest := json.loads((tmp_path / bundle.MANIFEST).read_bytes()))
        (tmp_path / bundle.MANIFEST).write_text(json.dumps(manifest))
    else:
        os.truncate(tmp_path / bundle.PACKED, 5000)
    with pytest.raises(firstword.FirstwordError, match=r"packed\.safetensors: damaged"):
        firstword.load(tmp_path)


def test_the_kernels_for_256_bit_vectors_agree_and_index_nothing_out_of_bounds(tmp_path):
    from llvmlite.binding import get_host_cpu_features

    if not get_host_cpu_features().get("avxvnni"):
        pytest.skip("this CPU has no AVX-VNNI")
    network, audio = write_packed(tmp_path, Chunking(3, 6), width=150), noise(33 * 640)
    np.save(tmp_path / "audio.npy", np.stack([audio] * 5))
    code = "import firstword, numpy as n; n.save('got', firstword.load('.').engine.run_clips(n.load('audio.npy'))[0])"
    other = {"NUMBA_CPU_NAME": "alderlake", "NUMBA_CPU_FEATURES": "+avx2,+fma,+avxvnni", "NUMBA_BOUNDSCHECK": "1"}
    environment = os.environ | other | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert relative_error(np.load(tmp_path / "got.npy")[4], masked_pass(network, audio, Chunking(3, 6))) < 0.06
