"""The compiled engine's threads, batches and refusals. Its arithmetic is checked in test_instructions.py."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy
from helpers import noise, play, write_packed_student
from hypothesis import given, settings
from hypothesis import strategies as st
from test_stored import STORED

import firstword
from firstword.asr.models.attention import Chunking
from firstword.loading import BUILT_IN
from firstword.runtime import bundle


@pytest.fixture(scope="module", params=["student", "converted"])
def models(request):
    folder = request.getfixturevalue("random_bundle")[0] if request.param == "student" else STORED / "0.4.0/converted"
    models = [firstword.load(folder, threads=threads, precision="int8") for threads in (1, 3)]
    models[1].engine._team_size = 3  # as if it were large
    return models


@settings(max_examples=15)
@given(chunks=st.lists(st.integers(0, 100), min_size=1, max_size=5))
def test_no_bit_depends_on_batch_threads_or_how_many_chunks_a_step_takes(models, chunks):
    alone, shared = models
    audio = [noise(count * 2560 + 77, seed, 0.3 / 10**seed) for seed, count in enumerate(chunks)]
    streams = [shared.stream(beam=2) for _ in audio]
    together = [a + b for a, b in zip(shared.accept_many(streams, audio), shared.finish_many(streams), strict=True)]
    assert together == [play(alone, samples, 2560, beam=2) for samples in audio]
    assert max(chunks) < 9 or any(together)


@pytest.mark.parametrize("late", [0, 1, 2])
def test_threads_that_split_one_streams_step_change_no_bit_even_if_one_is_late(models, monkeypatch, late):
    alone, shared = models
    run_blocks, teams = shared.engine._run_blocks, []

    def delayed(first, last, batch, work):
        teams.append(work.team.threads)
        time.sleep(0.002 * (len(teams) % 3 == late))
        run_blocks(first, last, batch, work)

    monkeypatch.setattr(shared.engine, "_run_blocks", delayed)
    audio = noise(40 * 2560)[None]
    assert np.array_equal(shared.engine.run_clips(audio)[0], alone.engine.run_clips(audio)[0])
    assert teams == [3] * 3 * 40


@pytest.mark.parametrize("compiled", [True, False])
def test_no_thread_spins_between_live_steps(model, compiled):
    model = firstword.load(model.folder, threads=2, precision="int8", compiled=compiled)
    model.engine._team_size, stream, idle_s = 2, model.stream(), 0
    for _ in range(20):
        stream.accept(noise(2560))
        start = time.process_time()
        time.sleep(0.02)
        idle_s += time.process_time() - start
    assert idle_s < 0.1  # a spinning thread takes all 0.4 s


@pytest.mark.skipif(os.name != "posix", reason="it forks")
def test_a_model_with_threads_still_runs_in_a_forked_process(random_bundle):
    code = """
import os, signal, sys, numpy, firstword
model = firstword.load(sys.argv[1], threads=2)
model.stream().accept(numpy.zeros(32000))
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
model.stream().accept(numpy.zeros(32000))"""
    subprocess.run([sys.executable, "-c", code, random_bundle[0]], check=True)


@pytest.mark.parametrize("interrupted", [0, 1])
def test_after_ctrl_c_no_thread_is_still_writing(random_bundle, monkeypatch, interrupted):
    model, ended = firstword.load(random_bundle[0], threads=2), []

    def run_part(worker, *_):
        if worker == interrupted:
            raise KeyboardInterrupt
        time.sleep(0.2)
        ended.append(worker)

    monkeypatch.setattr(model.engine, "_run_part", run_part)
    with pytest.raises(KeyboardInterrupt):
        model.stream().accept(noise(32000))
    assert ended == [1 - interrupted]


def test_a_file_takes_many_chunks_a_step(random_bundle, monkeypatch):
    model, sizes = firstword.load(random_bundle[0]), []
    step = model.engine.step
    monkeypatch.setattr(
        model.engine, "step", lambda handles, windows: sizes.append(len(handles)) or step(handles, windows)
    )
    model.stream().accept(noise(61 * 2560))
    assert sizes == [30, 30]


def test_without_numba_onnx_runtime_runs_the_same_weights(random_bundle, monkeypatch):
    audio, compiled = noise(32000)[None], [firstword.load(name) for name in (random_bundle[0], "computer")]
    monkeypatch.setattr("firstword.runtime.engines.compiled.find_spec", lambda _: None)
    for model, tolerance in zip(compiled, (0.15, 1e-4), strict=True):
        other = firstword.load(model.folder)
        assert (model.engine.name, other.engine.name) == ("compiled", "onnx")
        np.testing.assert_allclose(other.engine.run_clips(audio)[0], model.engine.run_clips(audio)[0], atol=tolerance)


@pytest.mark.parametrize(
    "damage",
    [
        lambda manifest: manifest["network"]["encoder"].update(width=64),
        lambda manifest: manifest["network"]["encoder"].update(heads=4),
        lambda manifest: manifest["network"]["encoder"].update(kernel=9),
        lambda manifest: manifest["timing"].update(lookahead_frames=1),
        lambda manifest: manifest["timing"].update(left_context_ms=4000),
        lambda manifest: manifest["front_end"].update(right_samples=0),
        lambda manifest: manifest["tokens"].append("z"),
        None,
    ],
)
def test_weights_that_are_cut_short_or_do_not_fit_the_manifest_are_refused(tmp_path, damage):
    write_packed_student(tmp_path, Chunking(1, 7))
    if damage:
        damage(manifest := json.loads((tmp_path / bundle.MANIFEST).read_bytes()))
        (tmp_path / bundle.MANIFEST).write_text(json.dumps(manifest))
    else:
        os.truncate(tmp_path / bundle.PACKED, 5000)
    with pytest.raises(firstword.FirstwordError, match=r"packed\.safetensors: damaged"):
        firstword.load(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda manifest: manifest["network"].update(width=32),
        lambda manifest: manifest["network"].update(blocks=7),
        lambda manifest: manifest["network"].update(kind="plain"),
        lambda manifest: manifest["timing"].update(left_context_ms=4000),
        lambda manifest: manifest["front_end"].update(left_samples=0),
        lambda manifest: manifest["keywords"].append("other"),
    ],
)
def test_a_spotters_weights_that_do_not_fit_the_manifest_are_refused(tmp_path, damage):
    folder = shutil.copytree(BUILT_IN / "computer", tmp_path / "model")
    damage(manifest := json.loads((folder / bundle.MANIFEST).read_bytes()))
    (folder / bundle.MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(firstword.FirstwordError, match=r"packed\.safetensors: damaged"):
        firstword.load(folder)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"format_version": "2"}, "version 2 is from a later release"),
        ({"weight_bits": "6"}, "weights of more than 6 bits"),
        ({"weight_bits": "4"}, "weights of 4 bits"),
    ],
)
def test_packed_weights_of_another_version_or_range_are_refused(tmp_path, metadata, message):
    write_packed_student(tmp_path, Chunking(1, 7))
    path = tmp_path / bundle.PACKED
    path.write_bytes(safetensors.numpy.save(safetensors.numpy.load(path.read_bytes()), metadata))
    with pytest.raises(firstword.FirstwordError, match=message):
        firstword.load(tmp_path)
