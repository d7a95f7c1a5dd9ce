import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from asr.teachers.test_pretrained import save_wav2vec2
from helpers import noise, play, run_firstword, snapshot, write_folder
from parakeets import MINIATURE, masked, save_parakeet

import firstword
from firstword import FirstwordError
from firstword.asr.convert.degradation import Surroundings
from firstword.asr.convert.excerpts import PRELUDE_SAMPLES, Excerpts
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.merging import converted_network
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.convert.run import convert
from firstword.asr.convert.task import ConversionTask
from firstword.asr.export import lowering
from firstword.asr.export.bundle import write_bundle
from firstword.asr.job import AsrJob
from firstword.asr.models.attention import Chunking
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.asr.recipe_files import load_asr_recipe, load_recipe
from firstword.asr.student.sherpa import export_sherpa
from firstword.export.parity import probe_audio
from firstword.runtime.building.adapters_file import read_adapters
from firstword.runtime.bundle import ADAPTERS, read_manifest
from firstword.training.loop import Trainer


def job_of(audio, out, *settings, steps=4):
    return AsrJob.read(load_asr_recipe("convert", [*MINIATURE, *settings], steps), [audio], None, out, True)


def lengths_of(job):
    return {entry.utterance: entry.seconds for entry in job.corpus.train}


def task_of(job, parakeet):
    teacher = open_checkpoint(str(parakeet))
    return ConversionTask(
        job.recipe, lengths_of(job), list(job.valid), teacher, Surroundings([noise(8000).astype(np.float16)])
    )


def network_of(conversion, parakeet):
    adapters = read_adapters(conversion[0] / "model" / ADAPTERS)
    return converted_network(open_checkpoint(str(parakeet)).network, Chunking(2, 8, 2), adapters)


def test_one_command_converts_from_audio_alone_and_a_second_changes_nothing(conversion, parakeet):
    out, arguments = conversion
    facts = json.loads(run_firstword("info", out, "--json").stdout)
    assert [facts[key] for key in ("chunk_ms", "lookahead_ms", "left_context_ms")] == [160, 160, 640]
    assert facts["second_pass"]
    assert set(facts["precisions"]) == {"int8", "float32"}
    assert "the teacher&#39;s output (no transcripts)" in (out / "report.html").read_text()
    stored = snapshot(out / "model")
    for local in out.parent, parakeet.parent, sys.prefix, "firstword/export":
        assert not any(str(local).encode() in content for content in stored.values())
    assert run_firstword(*arguments).returncode == 0
    assert snapshot(out / "model") == stored


def test_the_runtime_gives_the_masked_pass_far_past_the_left_context(conversion, parakeet):
    audio = probe_audio(1, 200 * 2560)
    expected = masked(network_of(conversion, parakeet), audio[0]).numpy()
    for precision, tolerance in ("float32", 1e-3), ("int8", 0.15):
        got = firstword.load(conversion[0], precision=precision).engine.run_clips(audio)[0][0]
        np.testing.assert_allclose(got, expected, atol=tolerance)


def test_an_int8_stream_depends_on_neither_its_batch_nor_audio_past_the_lookahead(conversion):
    engine, quiet = firstword.load(conversion[0], precision="int8").engine, noise(20 * 2560, level=0.001)
    alone = engine.run_clips(quiet[None])[0][0]
    loud = noise(len(quiet), 1, 0.3)
    np.testing.assert_allclose(engine.run_clips(np.stack([loud, quiet, loud]))[0][1], alone, atol=1e-4)
    for cut, same in (11 * 2560, True), (11 * 2560 - 200, False):
        changed = engine.run_clips(np.concatenate([quiet[:cut], loud[cut:]])[None])[0][0]
        assert np.array_equal(changed[:20], alone[:20]) == same


def test_block_sizes_do_not_matter_and_no_training_package_is_loaded(conversion):
    model, audio = firstword.load(conversion[0]), probe_audio(1, 40000)[0]
    assert play(model, audio, beam=4) == play(model, audio, 641, beam=4) != []
    code = "import sys, firstword as f; f.load(sys.argv[1]).stream().accept([0.] * 9000); exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, conversion[0]], check=True)


def test_an_excerpts_loss_does_not_depend_on_its_batch(corpus, parakeet, tmp_path):
    task = task_of(job_of(corpus, tmp_path), parakeet)
    clean = torch.from_numpy(np.stack([noise(25600, 0, 0.001), noise(25600, 1, 0.3)]))
    both = clean, torch.ones_like(clean, dtype=torch.bool), torch.nn.functional.pad(clean, (PRELUDE_SAMPLES, 0))
    together, *apart = (task.objective(Excerpts(*(part[rows] for part in both), ())) for rows in ([0, 1], [0], [1]))
    for term in "distill", "ctc", "hidden":
        torch.testing.assert_close(together[term], (apart[0][term] + apart[1][term]) / 2, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("setting", ["train.precision=bfloat16", "adapters.kind=full", "streaming.lookahead_ms=0"])
def test_training_lowers_the_loss_and_leaves_the_teacher_alone(corpus, parakeet, tmp_path, setting):
    job = job_of(corpus, tmp_path, setting, "train.learning_rate=0.05", steps=24)
    task = task_of(job, parakeet)
    batch, taught = next(task.batches(0, 0))[2][0], task._teacher.log_probs(noise(16000))

    def loss():
        with torch.autocast("cpu", enabled="bfloat16" in setting):
            return task.objective(batch)["loss"]

    before = loss()
    Trainer("student", task, job.recipe.train, 0, tmp_path).run()
    assert loss() < 0.9 * before
    assert torch.equal(task._teacher.log_probs(noise(16000)), taught)


def test_a_stopped_run_ends_with_the_same_weights_across_an_epoch(corpus, parakeet, tmp_path):
    job = job_of(corpus, tmp_path, "train.validations=4", steps=12)
    whole, stopped, resumed = (task_of(job, parakeet) for _ in range(3))
    assert Trainer("student", whole, job.recipe.train, 0, tmp_path / "a", latest=True).run().epoch > 0
    batches = stopped.batches
    stopped.batches = lambda *place: itertools.islice(batches(*place), 4)
    with pytest.raises(StopIteration):
        Trainer("student", stopped, job.recipe.train, 0, tmp_path / "b", latest=True).run()
    position = Trainer("student", resumed, job.recipe.train, 0, tmp_path / "b", latest=True).run()
    assert [step for _, step in position.best] == [12]
    torch.testing.assert_close(resumed.student.state_dict(), whole.student.state_dict(), atol=0, rtol=0)


def test_the_students_frames_are_the_teachers_behind_a_prelude(parakeet):
    teacher = open_checkpoint(str(parakeet)).network
    student, click = StreamingParakeet.of(teacher, Chunking(2, 8, 2)), torch.zeros(1, 25600)
    click[0, 9000:9160] = torch.tensor(noise(160))
    theirs = teacher.features(click)
    ours = student.features(torch.nn.functional.pad(click, (PRELUDE_SAMPLES, 0)))[:, PRELUDE_SAMPLES // 160 :]
    assert ours.shape[1] == 7 + theirs.shape[1] + 16
    assert ours.sum(2).argmax() == 7 + theirs.sum(2).argmax()
    torch.testing.assert_close(
        student.subsampling(torch.nn.functional.pad(theirs, (0, 0, 7, 0)))[:, 1:], teacher.subsampling(theirs)[:, 1:]
    )


@pytest.mark.parametrize(("depth", "every", "matched"), [(1, 3, 1), (0.5, 1, 0)])
def test_only_the_matched_blocks_and_those_below_learn_from_hidden_states(
    corpus, parakeet, tmp_path, depth, every, matched
):
    task = task_of(job_of(corpus, tmp_path, f"distill.hidden_depth={depth}", f"distill.hidden_every={every}"), parakeet)
    task.objective(next(task.batches(0, 0))[2][0])["hidden"].backward()
    assert [block.after.output.up.grad is not None for block in task.student.encoder.blocks] == [True, bool(matched)]


def test_an_excerpt_with_no_speech_teaches_the_blank(corpus, parakeet, tmp_path):
    """This random teacher hears tokens in silence."""
    job = job_of(corpus, tmp_path, "augment.speechless_share=1", "train.learning_rate=0.1", steps=24)
    task = task_of(job, parakeet)
    task._teacher.network.head.bias[0] -= 4  # the student shares it
    quiet = [np.zeros(64000, np.float32), np.full(64000, 0.05, np.float32), noise(64000, level=0.001)]
    assert all(masked(task.student, samples).argmax(1).any() for samples in quiet)
    Trainer("student", task, job.recipe.train, 0, tmp_path, latest=True).run()
    assert not any(masked(task.student, samples).argmax(1).any() for samples in quiet)


def test_full_fine_tuning_of_one_long_recording_with_no_lookahead_gives_a_bundle(parakeet, tmp_path):
    (tmp_path / "audio").mkdir()
    soundfile.write(tmp_path / "audio/talk.wav", probe_audio(1, 100 * 16000)[0], 16000)
    (tmp_path / "audio/talk.txt").write_text("a transcript of the whole says nothing of a piece")
    settings = "adapters.kind=full", "streaming.lookahead_ms=0", "streaming.chunk_ms=80"
    job = job_of(tmp_path / "audio", tmp_path / "run", *settings)
    assert sum(lengths_of(job).values()) + sum(job.valid.values()) == pytest.approx(100)
    results = convert(job, str(parakeet))
    assert (results.model.manifest.lookahead_ms, results.text_source) == (0, "teacher")
    with pytest.raises(FirstwordError, match=r"no float32 graph.*export\.float32=true"):
        firstword.load(tmp_path / "run", precision="float32")


def test_a_run_can_start_from_an_earlier_ones_adapters(conversion, corpus, parakeet, tmp_path, monkeypatch):
    monkeypatch.setattr("firstword.asr.convert.run.write_bundle", lambda *_: sys.exit())
    seen = []
    monkeypatch.setattr("firstword.asr.convert.run.describe", lambda network, *_: seen.append(network))
    job = job_of(corpus, tmp_path / "run", f"adapters.start={conversion[0]}", "train.learning_rate=1e-12", steps=1)
    assert job.settings["adapters"]["start"] == "run"
    with pytest.raises(SystemExit):
        convert(job, str(parakeet))
    expected = masked(network_of(conversion, parakeet), noise(16000))
    torch.testing.assert_close(masked(seen[0], noise(16000)), expected, atol=1e-4, rtol=0)

    save_parakeet(tmp_path / "other", seed=1)
    with pytest.raises(FirstwordError, match="converted from other weights"):
        convert(job, str(tmp_path / "other"))
    with pytest.raises(FirstwordError, match=r"it has adapters\.rank=4, and this run 8"):
        convert(job_of(corpus, tmp_path / "b", f"adapters.start={conversion[0]}", "adapters.rank=8"), str(parakeet))


def test_an_export_that_differs_fails(conversion, parakeet, tmp_path, monkeypatch):
    monkeypatch.setattr(lowering.TapSum, "forward", lambda self, frames: frames[:, :4] * 9)
    with pytest.raises(FirstwordError, match="export failed"):
        write_bundle(tmp_path, network_of(conversion, parakeet), read_manifest(conversion[0] / "model"))


def test_another_architecture_is_pointed_to_the_recipes_that_train_a_student(corpus, tmp_path):
    job = job_of(corpus, tmp_path / "run")
    for teacher in save_wav2vec2(tmp_path / "theirs"), corpus:
        with pytest.raises(FirstwordError, match=r"Parakeet.*--recipe wav2vec2"):
            convert(job, str(teacher))
    assert not (tmp_path / "run").exists()


def test_what_a_converted_model_cannot_do_is_said(conversion, corpus, parakeet, tmp_path):
    with pytest.raises(FirstwordError, match="no attention decoder"):
        firstword.load(conversion[0]).stream(rescore=True)
    with pytest.raises(FirstwordError, match="sherpa-onnx's WeNet form"):
        export_sherpa(conversion[0] / "model", tmp_path / "out")
    with pytest.raises(FirstwordError, match="lookahead_ms must be a multiple of this model's 80 ms frame"):
        convert(job_of(corpus, tmp_path / "run", "streaming.lookahead_ms=120"), str(parakeet))
    with pytest.raises(FirstwordError, match="`firstword distill asr` only"):
        load_recipe("convert")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--recipe", "convert"], "--teacher nvidia/"),
        (["--noise", "."], "applies only to a conversion"),
        (["--rooms", "."], "--rooms applies only"),
    ],
)
def test_options_that_do_not_go_together_are_refused(corpus, tmp_path, options, message):
    done = run_firstword("distill", "asr", "--train", corpus, "--out", tmp_path, *options, text=True)
    assert done.returncode == 1
    assert message in done.stderr


def test_a_users_recipe_is_a_conversion_by_its_base(tmp_path):
    (tmp_path / "a.yaml").write_text("base: Convert\nstreaming.lookahead_ms: 0")
    with pytest.raises(FirstwordError, match="`base: convert`"):
        load_asr_recipe("small", ["adapters.rank=8"])
    (tmp_path / "b.yaml").write_text("base: a.yaml\ndistill: {tab_ms: 320}")
    recipe = load_asr_recipe(str(tmp_path / "b.yaml"), steps=7)
    assert isinstance(recipe, ConvertRecipe)
    assert (recipe.streaming.lookahead_ms, recipe.distill.tab_ms, recipe.train.steps) == (0, 320, 7)


def test_unreadable_and_silent_recordings_do_not_stop_a_conversion(parakeet, tmp_path, capfd):
    audio = write_folder(tmp_path / "audio", transcripts=False)
    (audio / "broken.wav").write_bytes(b"not audio")
    for index in range(4):
        soundfile.write(audio / f"silent{index}.wav", np.zeros(48000), 16000)
    task = task_of(job_of(audio, tmp_path), parakeet)
    for (_, _, (batch,)), _ in zip(task.batches(0, 0), range(12), strict=False):
        task.objective(batch)["loss"].backward()
    assert all(parameter.grad.isfinite().all() for parameter in task.objective.parameters())
    assert "1 unreadable" in capfd.readouterr().err
