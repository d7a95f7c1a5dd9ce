"""A transducer's conversion, from the loss to the runtime, on a small random model."""

import json
from functools import partial

import helpers
import numpy as np
import pytest
import soundfile
import torch
from asr.convert.test_run import job_of, task_of
from helpers import finals, noise, run_firstword, text_of, words_of
from hypothesis import given, settings
from hypothesis import strategies as st
from parakeets import masked, save_parakeet

import firstword
from firstword import FirstwordError, Partial
from firstword.asr.convert.excerpts import PRELUDE_SAMPLES, Excerpts, Piece
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.merging import converted_network
from firstword.asr.convert.run import convert
from firstword.asr.export.transducer import check_transducer
from firstword.asr.models.attention import Chunking
from firstword.asr.models.transducer import Path
from firstword.export.parity import probe_audio
from firstword.runtime.asr.text import Speller
from firstword.runtime.building.adapters_file import read_adapters
from firstword.runtime.bundle import ADAPTERS, Decoding
from firstword.training.loop import Trainer

REVISING = "streaming.lookahead_ms=320", "streaming.revise=true"
play = partial(helpers.play, second_pass=False)
AUDIO = probe_audio(1, 40 * 2560)[0]


@pytest.fixture(scope="module")
def network(tdt_conversion, tdt):
    adapters = read_adapters(tdt_conversion[0] / "model" / ADAPTERS)
    return converted_network(open_checkpoint(str(tdt)).network, Chunking(2, 8, 4, True), adapters)


@pytest.fixture(scope="module", params=[True, False], ids=["compiled", "onnx"])
def model(request, tdt_conversion):
    return firstword.load(tdt_conversion[0], precision="int8", compiled=request.param)


def test_the_command_takes_the_familys_defaults_and_reports_on_revision(tdt_conversion):
    out = tdt_conversion[0]
    facts = json.loads(run_firstword("info", out, "--json").stdout)
    assert [facts[key] for key in ("head", "revises", "lookahead_ms")] == ["transducer", True, 320]
    recipe = json.loads((out / "model/model.json").read_text())["made"]["recipe"]
    assert (recipe["distill"]["tab_ms"], recipe["train"]["learning_rate"]) == (320, 1e-4)
    assert "replaced other text" in (out / "report.html").read_text()


def test_real_chunks_write_what_the_masked_pass_does_far_past_the_left_context(tdt_conversion, network):
    exact = firstword.load(tdt_conversion[0], precision="float32")
    exact.manifest = exact.manifest.model_copy(update={"decoding": Decoding(patience_frames=0)})  # as PyTorch searches
    flushed = np.pad(AUDIO, (0, exact.manifest.flush_samples))
    kept = network.chunking.readings(masked(network, flushed)[None])[0][0]
    expected = Speller(exact.manifest.tokens).text(network.transducer.greedy(kept).tokens.tolist())
    assert len(expected.split()) > 5
    assert text_of(play(exact, AUDIO, endpoint_s=99)) == expected


@pytest.mark.parametrize("options", [{}, {"beam": 4}, {"hotwords": ["b"], "language": "en"}], ids=str)
@settings(max_examples=5)
@given(block=st.integers(1, 9000).map(lambda size: size + 158), others=st.integers(1, 3))
def test_a_stream_depends_on_neither_its_blocks_nor_its_neighbours(model, options, block, others):
    quiet = AUDIO[:40000] / 30
    alone = play(model, quiet, **options)
    assert words_of(alone) and play(model, quiet, block, **options) == alone
    streams = [model.stream(second_pass=False, **options), *(model.stream(beam=1 + index) for index in range(others))]
    blocks = [quiet, *(noise(30000, index, 0.3) for index in range(others))]
    assert model.accept_many(streams, blocks)[0] + model.finish_many(streams)[0] == alone


def test_audio_past_the_lookahead_changes_nothing_that_was_shown(model):
    def shown_by(seconds, audio):
        return [event for event in play(model, audio) if isinstance(event, Partial) and event.time <= seconds]

    changed = np.concatenate([AUDIO[: 20 * 2560], noise(20 * 2560, level=0.5)])
    assert shown_by(3.2, AUDIO) == shown_by(3.2, changed) != []
    assert shown_by(4.5, AUDIO) != shown_by(4.5, changed)


@pytest.mark.parametrize("beam", [1, 4])
def test_provisional_words_are_shown_but_never_settled(model, beam):
    stream, done, promises, partials = model.stream(beam=beam, max_utterance_s=2, second_pass=False), [], [], []
    for block in np.split(AUDIO, 40):
        events = stream.accept(block)
        done += text_of(events).split()
        promises.append(done + stream.settled.split())
        partials += [done + event.text.split() for event in events[-1:] if isinstance(event, Partial)]
    whole = done + text_of(stream.finish()).split()
    assert promises[-1] and all(whole[: len(promise)] == promise for promise in promises)
    assert any(not " ".join(whole).startswith(" ".join(shown)) for shown in partials)


def test_a_language_and_plain_text_are_kept_to_from_python_and_the_command(model, tdt_conversion, tmp_path):
    free, english, plain = (
        text_of(play(model, AUDIO, **each)) for each in ({}, {"language": "EN-us"}, {"plain": True})
    )
    assert not free.isascii() and english.isascii() and english
    assert plain == " ".join(free.lower().replace(".", " ").replace(",", " ").split()) != free
    if model.engine.name == "compiled":
        soundfile.write(tmp_path / "a.wav", AUDIO, 16000, "FLOAT")
        options = "--language", "en", "--plain", "--precision", "int8", "--no-second-pass"
        done = run_firstword("transcribe", tmp_path / "a.wav", "-m", tdt_conversion[0], *options, text=True)
        assert done.stdout.strip() == text_of(play(model, AUDIO, language="en", plain=True))


def test_words_have_ordered_times_and_a_confidence(model):
    for final in finals(play(model, AUDIO, beam=3)):
        assert all(0 <= word.start <= word.end <= word.emitted_at <= 6.4 for word in final.words)
        assert all(0 < word.confidence <= 1 for word in final.words)


def test_evaluate_scores_the_transducer_teacher_too(tdt_conversion, tdt, corpus):
    done = run_firstword(
        "evaluate", tdt_conversion[0], corpus, "--teacher", tdt, "--language", "en", "--json", text=True
    )
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert results["language"] == "en" and results["teacher"]["wer"] > 0 and 0 < results["changed_share"] <= 1


def test_graphs_that_differ_fail_the_export(tdt_conversion, network, tdt):
    other = open_checkpoint(str(tdt)).network.transducer
    other.predictor.gates[1].weight.data *= 1.1
    with torch.no_grad(), pytest.raises(FirstwordError, match="export failed: joint"):
        check_transducer(tdt_conversion[0] / "model", other, masked(network, AUDIO))


def batch_of(*clips):
    """Excerpts of 1.6 s, each a list of pieces."""
    clean = torch.zeros(len(clips), 25600)
    for row, pieces in zip(clean, clips, strict=True):
        for start, samples in pieces:
            row[start:][: len(samples)] = torch.from_numpy(samples[: 25600 - start])
    return Excerpts(clean, clean != 0, torch.nn.functional.pad(clean, (PRELUDE_SAMPLES, 0)), clips)


def test_an_excerpts_loss_does_not_depend_on_its_batch(corpus, tdt, tmp_path):
    objective = task_of(job_of(corpus, tmp_path, *REVISING, "adapters.frozen_int8=false"), tdt).objective
    clips = [Piece(0, AUDIO[:9000] / 100), Piece(12800, AUDIO[20000:50000] / 100)], [Piece(1280, AUDIO[:20000])], []
    together, *apart = objective(batch_of(*clips)), *(objective(batch_of(clip)) for clip in clips)
    for term in "band", "distill", "provisional", "hidden":
        assert together[term] > 0
        torch.testing.assert_close(together[term], sum(each[term] for each in apart) / 3, atol=1e-4, rtol=1e-3)


def test_a_recording_that_the_teacher_skips_does_not_teach_the_student_to_skip_it(corpus, tdt, tmp_path, monkeypatch):
    task = task_of(job_of(corpus, tmp_path, *REVISING), tdt)
    greedy = task._teacher.network.transducer.greedy
    monkeypatch.setattr(task._teacher.network.transducer, "greedy", lambda frames: greedy(frames[:0]))
    skipped, half, pause = (
        task.objective(batch_of(pieces))["band"] for pieces in ([Piece(0, AUDIO)], [Piece(12800, AUDIO)], [])
    )
    assert skipped == 0 < half < pause


def test_a_token_may_be_late_by_the_buffer_and_a_mark_may_wait_for_the_next_word(corpus, tdt, tmp_path):
    task = task_of(job_of(corpus, tmp_path, "distill.tab_ms=240"), tdt)
    ids = torch.tensor([task._teacher.tokenizer.tokens.index(token) for token in ("▁A", ",", "▁b", ".", "▁A", ".")])
    targets = task.objective._targets([Path(ids, torch.tensor([2, 3, 7, 9, 40, 41]), torch.empty(6, 0))], None)
    assert targets.earliest[0].tolist() == [1, 2, 6, 8, 39, 40]
    assert targets.latest[0].tolist() == [5, 10, 10, 21, 43, 53]


@pytest.mark.parametrize("changes", [REVISING, ["train.precision=bfloat16"], ["adapters.kind=full"]], ids=str)
def test_training_lowers_the_loss_and_leaves_the_predictor_alone(corpus, tdt, tmp_path, changes):
    job = job_of(corpus, tmp_path, *changes, "train.learning_rate=0.05", steps=24)
    task = task_of(job, tdt)
    batch = next(task.batches(0, 0))[2][0]

    def loss():
        with torch.autocast("cpu", enabled="train.precision=bfloat16" in changes):
            return task.objective(batch)["loss"]

    before = loss()
    Trainer("student", task, job.recipe.train, 0, tmp_path).run()
    assert loss() < 0.9 * before
    assert not [name for name in task.student.state_dict() if "predictor" in name or "durations" in name]


def test_a_plain_transducer_converts_without_revision_and_a_ctc_model_cannot_revise(corpus, parakeet, tmp_path):
    save_parakeet(tmp_path / "rnnt", head="RNNT")
    results = convert(job_of(corpus, tmp_path / "run", steps=1), str(tmp_path / "rnnt"))
    partials = [event.text for event in play(results.model, AUDIO, endpoint_s=99) if isinstance(event, Partial)]
    assert partials and all(partials[-1].startswith(text) for text in partials)
    assert results.changed_share is None
    with pytest.raises(FirstwordError, match="revise is for transducers"):
        convert(job_of(corpus, tmp_path / "other", *REVISING), str(parakeet))
    with pytest.raises(FirstwordError, match="whole chunks"):
        job_of(corpus, tmp_path / "other", "streaming.revise=true", "streaming.lookahead_ms=240")
