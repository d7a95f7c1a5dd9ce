"""The offline model in a converted bundle, of either family and in both engines, on small random models."""

import base64
import copy
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
import soundfile
import torch
from helpers import finals, noise, play, run_firstword, text_of, words_of
from parakeets import MINIATURE, adapted, save_parakeet
from serving import WAIT_S, as_heard, pcm, pieces, results, running, wav

import firstword
from firstword import FirstwordError, Partial
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.manifest import describe
from firstword.asr.convert.merging import Unmerged, arrays_of, converted_network
from firstword.asr.convert.template import write_template
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.offline import check_offline
from firstword.asr.models.attention import Chunking
from firstword.asr.recipe_files import load_asr_recipe
from firstword.export.parity import probe_audio
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.transducer import Context
from firstword.runtime.building.adapters_file import read_adapters, write_adapters
from firstword.runtime.building.template import BaseWeights, build
from firstword.runtime.bundle import ADAPTERS, CURVES, PACKED

AUDIO = probe_audio(1, 5 * 16000)[0]
STORED = Path(__file__).parents[2] / "stored/0.4.0"
one_family = pytest.mark.parametrize("exported", ["ctc"], indirect=True)


@pytest.fixture(scope="module", params=["ctc", "tdt"])
def exported(request, tmp_path_factory):
    """(bundle, teacher, its folder), with adapters that change the model a great deal."""
    save_parakeet(base := tmp_path_factory.mktemp("lively"), head=request.param.upper(), lively=True)
    teacher, recipe = open_checkpoint(str(base)), load_asr_recipe("convert", MINIATURE)
    offline, chunking = teacher.network, recipe.chunking(teacher.network.config)
    folder, student = tmp_path_factory.mktemp("two-pass"), adapted(base, chunking)
    write_adapters(folder / ADAPTERS, arrays_of(student), dict(student.named_parameters()))
    (folder / CURVES).write_text("{}")
    network = converted_network(offline, chunking, read_adapters(folder / ADAPTERS))
    manifest = describe(network, teacher, recipe, {})
    write_bundle(folder, network, manifest, float32=False, offline=offline)
    return folder, open_checkpoint(str(base)), base


@pytest.fixture(scope="module", params=[True, False], ids=["compiled", "onnx"])
def model(request, exported):
    return firstword.load(exported[0], compiled=request.param)


@pytest.mark.parametrize("samples", [1, 3500, 31_000, 288 * 1280])
def test_the_offline_pass_gives_the_teachers_output_at_any_length_and_on_any_threads(exported, model, samples):
    audio = np.append(probe_audio(1, 23 * 16000)[0], noise(16000))[:samples]
    one, two = (model.offline.output(audio, threads, threading.Event()) for threads in (1, 2))
    assert np.array_equal(one, two)
    if samples > 1:
        expected = exported[1].frames(audio).numpy()
        assert np.linalg.norm(one - expected) < 0.1 * np.linalg.norm(expected - expected.mean(0) * (samples > 9999))
        features = exported[1].network.features(torch.from_numpy(audio)[None])[0]
        np.testing.assert_allclose(model.offline._features(audio), features, atol=2e-3)


def test_a_file_and_a_streams_final_are_the_teachers_text_and_not_the_live_one(exported, model, tmp_path, monkeypatch):
    # A random transducer leaves long gaps, which the live words would fill.
    monkeypatch.setattr("firstword.runtime.asr.second_pass.with_gaps_filled", lambda heard, *_: heard)
    teacher = exported[1]
    matches = Counter()
    for clip in probe_audio(1, 12 * 24000).reshape(12, -1):
        soundfile.write(tmp_path / "a.wav", clip, 16000, "FLOAT")
        whole = model.transcribe(tmp_path / "a.wav", endpoint_s=9)
        assert whole == model.transcribe(clip, endpoint_s=9, count_flush=False)
        both, live = (
            finals(play(model, clip, endpoint_s=9, second_pass=each, count_flush=True)) for each in (True, False)
        )
        assert [word for final in both for word in final.live_words] == words_of(live)
        expected = Speller(model.manifest.tokens).text(teacher.greedy(teacher.network, teacher.frames(clip)))
        heard = {"file": whole, "final": both, "live": live}
        matches.update(name for name, events in heard.items() if expected and text_of(events) == expected)
    # A random model has many near ties, which rounding tips.
    assert matches["file"] >= matches["final"] >= 4 > 1 >= matches["live"], matches


@pytest.mark.parametrize("options", [{}, {"hotwords": ["b"], "plain": True}], ids=str)
def test_a_stream_depends_on_neither_its_blocks_nor_its_neighbours(model, options):
    options = options | {"endpoint_s": 0.16, "max_utterance_s": 1.5}
    audio = probe_audio(1, 15 * 16000)[0]
    alone = play(model, audio, **options)
    assert len(finals(alone)) > 1 and play(model, audio, 641, **options) == alone
    streams = [model.stream(), model.stream(**options)]
    assert model.accept_many(streams, [noise(30000), audio])[1] + model.finish_many(streams)[1] == alone
    assert all(0 <= word.start <= word.end <= word.emitted_at <= 15 for word in words_of(alone))


def test_silence_and_no_audio_give_nothing_and_bad_input_is_refused(model):
    assert model.transcribe([]) == model.transcribe(np.zeros(40 * 8000, np.int16), 8000) == []
    for arguments, options, message in [(["a.wav", 8000], {}, "has its own"), ([AUDIO], {"beam": 0}, "beam must")]:
        with pytest.raises(FirstwordError, match=message):
            model.transcribe(*arguments, **options)


@pytest.fixture
def held(model, monkeypatch):
    """Holds up the first second pass: (it has begun, let it go, [it is unwanted])."""
    begun, go, words = threading.Event(), threading.Event(), model.offline.words
    unwanted = []

    def slow(*arguments):
        if not begun.is_set():
            unwanted.append(arguments[-1])
            begun.set()
            assert go.wait(WAIT_S)
        return words(*arguments)

    monkeypatch.setattr(model.offline, "words", slow)
    yield begun, go, unwanted
    go.set()


def test_another_thread_steps_while_a_second_pass_runs(model, held):
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(play, model, AUDIO, endpoint_s=9)
        assert held[0].wait(WAIT_S)
        assert any(isinstance(event, Partial) for event in model.stream(endpoint_s=9).accept(AUDIO))
        held[1].set()
        assert first.result() == play(model, AUDIO, endpoint_s=9)


def test_the_server_answers_others_while_one_client_waits_for_its_final(model, held):
    options, messages = {"endpoint_s": 9, "max_utterance_s": 1.5}, pieces(pcm(AUDIO), 8000)
    with running({"model": model}, options, max_streams=4) as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.vosk, messages, sample_rate=16000)
        assert held[0].wait(WAIT_S)
        with client.websocket() as other:
            for message in messages[:3]:
                other.send(message)
                assert "partial" in json.loads(other.recv(WAIT_S))
        assert not first.done()
        held[1].set()
        assert results(first.result()) == text_of(play(model, as_heard(pcm(AUDIO)), plain=True, **options))


def test_the_pass_of_a_client_that_has_gone_is_dropped(model, held):
    with running({"model": model}, {"endpoint_s": 9, "max_utterance_s": 1.5}, max_streams=4) as client:
        with client.websocket() as gone:
            gone.send(pcm(AUDIO[:32000]))  # taken as 8 kHz
            assert held[0].wait(WAIT_S)
        assert held[2][0].wait(WAIT_S)


def test_an_export_whose_offline_pass_differs_fails(exported, model):
    other = copy.deepcopy(exported[1].network)
    other.encoder.blocks[1].after.output.weight.data *= -2
    with pytest.raises(FirstwordError, match=r"export failed: .* second pass"):
        check_offline(exported[0], model.manifest, model.engine, other)


@pytest.mark.parametrize("exported", ["tdt"], indirect=True)
def test_the_offline_search_skips_the_frames_that_a_tdt_says_to(exported):
    offline, teacher = firstword.load(exported[0]).offline, exported[1]
    frames, transducer = teacher.frames(AUDIO), teacher.network.transducer
    options, _ = firstword.load(exported[0])._checked()

    class Float32(offline._transducer.__class__):
        def _answer(self, requests):
            """As the graphs, but with no rounding, which would tip a near tie."""
            answers = []
            for contexts, rows in requests:
                for context in (each for each in contexts if not each.output.size):
                    output, state = transducer.predictor(
                        torch.tensor([context.token]), torch.tensor(context.state)[None]
                    )
                    context.output, context.state = output[0].numpy(), state[0].numpy()
                answers.append(np.stack([transducer(torch.tensor(rows + each.output)).numpy() for each in contexts]))
            return answers

    offline._transducer.__class__ = Float32
    offline._transducer.start = Context(0, np.zeros_like(offline._transducer.start.state))
    path = transducer.greedy(frames)
    tokens = offline._search(frames.numpy(), options)
    assert [(each.id, each.frame) for each in tokens] == list(
        zip(path.tokens.tolist(), path.frames.tolist(), strict=True)
    )
    assert len(tokens) > 3 and offline._search(frames.numpy(), options._replace(beam=4))


def test_openais_api_gives_an_uploads_and_a_turns_final_text(exported, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    model, data = firstword.load(exported[0]), pcm(np.tile(AUDIO, 6))
    with running({"speech": model}) as server:
        client = server.openai()
        uploaded = client.audio.transcriptions.create(file=wav(data), model="").text
        with client.realtime.connect() as live:
            live.session.update(session={"audio": {"input": {"format": {"rate": 16000}, "turn_detection": None}}})
            live.input_audio_buffer.append(audio=base64.b64encode(data[:160000]).decode())
            live.input_audio_buffer.commit()
            turn = next(event for event in live if event.type.endswith(".completed")).transcript
    assert uploaded == text_of(model.transcribe(as_heard(data))) != ""
    assert turn.split() == text_of(play(model, as_heard(data[:160000]))).split()


@torch.no_grad()
def test_merging_leaves_the_offline_network_its_outputs_and_no_matrices_of_its_own(tdt):
    teacher, chunking = open_checkpoint(str(tdt)), Chunking(2, 8, 2)
    before = teacher.path(AUDIO)
    network = converted_network(teacher.network, chunking, arrays_of(adapted(tdt, chunking)))
    torch.testing.assert_close(teacher.path(AUDIO), before, atol=1e-3, rtol=0)
    layer = teacher.network.encoder.blocks[1].after.expand
    assert isinstance(layer, Unmerged) and layer.shared is network.encoder.blocks[1].after.expand


def test_numpy_builds_the_exports_weights_from_a_template_and_other_weights_fail_the_probe(exported, tmp_path):
    folder, teacher, base = exported
    named = BaseWeights(repo="", revision="", file="", bytes=0, sha256="")
    write_template(folder, named, teacher.facts, template := tmp_path / "template")
    for path in template.glob("*.onnx"):
        held = [
            each.name
            for each in onnx.load(path, load_external_data=False).graph.initializer
            if each.data_type == 1 and len(each.raw_data) > 4096
        ]
        assert all("filterbank" in name for name in held), path.name
    (built := tmp_path / "built").mkdir()
    build(template, base / "model.safetensors", built)
    got, expected = (safetensors.numpy.load_file(each / PACKED) for each in (built, folder))
    assert got.keys() == expected.keys()
    for name, tensor in expected.items():
        np.testing.assert_allclose(got[name], tensor, rtol=0, atol=1e-4 * name.endswith(".table"), err_msg=name)

    save_parakeet(other := tmp_path / "other", seed=1, head="TDT" if teacher.network.transducer else "CTC", lively=True)
    with pytest.raises(firstword.FirstwordError, match="text for a known recording"):
        build(template, other / "model.safetensors", built)


@one_family
def test_an_older_bundle_runs_with_one_pass_and_info_says_how_to_get_another(exported):
    old = firstword.load(STORED / "converted")
    assert old.transcribe(AUDIO) == finals(play(old, AUDIO)) == finals(play(old, AUDIO, second_pass=False))
    assert "for a second pass, " in run_firstword("info", STORED / "converted", text=True).stdout
    assert json.loads(run_firstword("info", exported[0], "--json").stdout)["second_pass"] is True


@one_family
def test_a_folder_gives_a_file_for_each_recording_and_nothing_is_written_over(exported, tmp_path):
    (tmp_path / "in/day 1").mkdir(parents=True)
    for name in "a.wav", "day 1/a.WAV", "b.flac", ".hidden.wav":
        soundfile.write(tmp_path / "in" / name, AUDIO, 16000, "PCM_24")
    for name in "b.txt", "photo.jpg", "broken.mp3":
        (tmp_path / "in" / name).write_text("mine")
    command = "transcribe", tmp_path / "in", "--model", exported[0], "--out", tmp_path / "in"
    done = run_firstword(*command, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert all(part in done.stderr for part in ("left out 1 files", "skipped 1 inputs", "broken.mp3"))
    text = text_of(firstword.load(exported[0]).transcribe(tmp_path / "in/a.wav")) + "\n"
    written = {path.relative_to(tmp_path / "in").as_posix(): path.read_text() for path in tmp_path.rglob("*.txt")}
    assert written == {"a.txt": text, "day 1/a.txt": text, "b.txt": "mine"}

    run_firstword(*command, "--format", "vtt")
    assert (tmp_path / "in/b.vtt").read_text().startswith("WEBVTT\n\n00:")
    (tmp_path / "in/A.ogg").touch()
    assert "would both be written" in run_firstword(*command, text=True).stderr


def test_an_offline_checkpoint_as_the_model_is_given_the_command_that_converts_it(tdt):
    with pytest.raises(FirstwordError, match=rf"offline parakeet_tdt .*--teacher {tdt} .*--recipe convert"):
        firstword.load(tdt)


@one_family
def test_evaluate_gives_the_final_text_beside_the_live_one(exported, tmp_path):
    soundfile.write(tmp_path / "a.wav", AUDIO, 16000, "FLOAT")
    found = json.loads(
        run_firstword(
            "evaluate", exported[0], tmp_path, "--teacher", exported[2], "--report", tmp_path / "report.html", "--json"
        ).stdout
    )
    assert found["wer"] < found["live_wer"] and found["final_delay_ms"]["count"] == 1
    assert ">final<" in (tmp_path / "report.html").read_text()
