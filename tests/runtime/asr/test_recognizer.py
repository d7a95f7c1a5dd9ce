"""The faults that users of streaming recognisers report, on a trained student."""

import gc
import itertools
import json
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import finals, masked_pass, noise, play, state_bytes, text_of, words_of
from hypothesis import given, settings
from hypothesis import strategies as st

import firstword
from firstword import FirstwordError
from firstword.asr.evaluation.scoring import word_errors
from firstword.asr.export.graphs import chunking_of
from firstword.asr.teachers.retime import spikes
from firstword.asr.weights import load_network
from firstword.data.ctm import read_ctm
from firstword.demo import ALIGNMENTS
from firstword.runtime.asr.text import Speller

MODES = [{}, {"beam": 4}, {"rescore": True}]


def test_finish_gives_the_last_word_at_every_remainder_of_the_chunk(model, clips):
    utterance, samples = clips[0]
    spoken = samples[: round(read_ctm(ALIGNMENTS)[utterance.id][-1].end_s * 16000)]
    for remainder in [*range(0, 640, 20), 1, 639]:
        lead = np.zeros((remainder - len(spoken)) % 640, np.float32)
        words = words_of(play(model, np.concatenate([lead, spoken])))
        assert words[-1].text == utterance.text.split()[-1]
        assert words[-1].end <= words[-1].emitted_at <= (len(lead) + len(spoken)) / 16000 + 1e-4


@pytest.mark.parametrize("length", [1, 119, 639, 640, 641, 2559, 2560, 2561, 6000])
def test_the_flush_covers_every_sample_and_the_models_delay(random_bundle, length):
    model = firstword.load(random_bundle[0])
    stream = model.stream(count_flush=True)
    stream.accept(noise(length))
    stream.finish()
    covered = round(stream._windows.needed_s(stream._steps) * 16000) - model.manifest.front_end.right_samples
    assert 0 <= covered - (length + model.manifest.flush_samples) < model.manifest.chunk_samples


def test_real_chunks_equal_the_masked_pass_far_past_the_left_context(bundle, clips):
    model, samples = firstword.load(bundle, precision="float32"), np.concatenate([s for _, s in clips[:8]])
    assert len(samples) / 16 > 4 * model.manifest.timing.left_context_ms
    network = load_network(model.manifest.network, bundle / "weights.safetensors")
    expected = masked_pass(network, np.pad(samples, (0, model.manifest.flush_samples)), chunking_of(model.manifest))
    got = model.engine.run_clips(samples[None])[0][0]
    np.testing.assert_allclose(got, expected[: len(got)], atol=0.01)
    text = text_of(play(model, samples, 640, endpoint_s=60))
    assert text == Speller(model.manifest.tokens).text(spikes(expected.argmax(1))[0])
    assert len(text) > 100


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=8)
@given(
    sizes=st.lists(st.sampled_from([0, 1, 159, 641]) | st.integers(0, 5000), min_size=1).filter(lambda s: sum(s) > 99)
)
def test_any_blocks_give_the_events_of_the_whole_clip(model, clips, mode, sizes):
    samples = clips[0][1]
    cuts = list(itertools.takewhile(lambda cut: cut < len(samples), itertools.accumulate(itertools.cycle(sizes))))
    stream = model.stream(**mode)
    events = [event for block in np.split(samples, cuts) for event in stream.accept(block)] + stream.finish()
    assert events == play(model, samples, **mode)


@pytest.mark.parametrize("block", [1, 159, 641])
def test_even_blocks_give_the_events_of_the_whole_clip(model, clips, block):
    assert play(model, clips[1][1], block) == play(model, clips[1][1])


@pytest.mark.parametrize("mode", MODES[:2])
def test_emitted_at_is_exactly_the_audio_that_was_needed(model, clips, mode):
    samples = clips[0][1]
    word = words_of(play(model, samples, **mode))[0]
    stream, needed = model.stream(**mode), round(word.emitted_at * 16000)
    assert word.text not in [event.text for event in stream.accept(samples[: needed - 1])]
    assert stream.accept(samples[needed - 1 : needed])[-1].text == word.text


def test_an_hour_without_a_pause_keeps_its_ears_its_clock_and_its_size(model, clips):
    utterance, phrase = clips[0]
    phrase = np.pad(phrase, (1280, 6400 - len(phrase) % 640))
    sentences = [np.pad(samples, (0, 2560 - len(samples) % 640)) for _, samples in clips[1:] * 2]
    minute = np.concatenate(sentences[: np.searchsorted(np.cumsum(list(map(len, sentences))), 60 * 16000) + 1])
    stream = model.stream(max_utterance_s=10)
    first = words_of(stream.accept(phrase) + stream.accept(minute))
    sizes = []
    for index in range(59):
        if index in (1, 58):
            gc.collect()
            sys._clear_type_cache()
            sizes.append((state_bytes(model), sys.getallocatedblocks()))
        assert len(finals(stream.accept(minute))) >= 5
    last = words_of(stream.accept(phrase) + stream.finish())[-len(utterance.text.split()) :]

    offset_s = (len(phrase) + 60 * len(minute)) / 16000
    for early, late, said in zip(first, last, utterance.text.split(), strict=False):
        assert early.text == late.text == said
        assert late.end - offset_s == pytest.approx(early.end, abs=0.125)
    assert offset_s > 3600
    assert sizes[1][0] == sizes[0][0]
    assert sizes[1][1] - sizes[0][1] < 1000


def test_a_thousand_dropped_streams_leave_memory_flat(either):
    model, block = either, noise(2000)
    model.stream(rescore=True).accept(block)
    size = state_bytes(model)
    tracemalloc.start()
    for _ in range(1000):
        model.stream(rescore=True).accept(block)
    gc.collect()
    sys._clear_type_cache()  # it holds up to 4,096 of the attribute names that Numba looks up
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert state_bytes(model) == size
    assert grown < 50_000


def test_a_new_stream_inherits_nothing_from_the_last_owner_of_its_state(either, clips):
    model = either
    fresh = play(model, clips[0][1])
    model.stream().accept(clips[1][1][:20000])
    assert play(model, clips[0][1]) == fresh


@pytest.mark.parametrize("mode", MODES)
def test_a_phrase_said_again_after_an_endpoint_is_whole(model, clips, mode):
    utterance, samples = clips[0]
    twice = np.concatenate([samples, np.zeros(32000, np.float32), samples])
    assert [final.text for final in finals(play(model, twice, **mode))] == [utterance.text] * 2
    assert len(finals(play(model, twice, endpoint_s=3, **mode))) == 1


@pytest.mark.parametrize("gap_s", [0.1, 0.3, 1.5, 4])
def test_speech_that_follows_other_speech_is_recognised_as_well(model, clips, gap_s):
    joined = np.concatenate([np.pad(samples, (0, int(gap_s * 16000))) for _, samples in clips[:30]])
    said = " ".join(utterance.text for utterance, _ in clips[:30])
    assert word_errors([said], [text_of(play(model, joined))]).rate < 0.1


@pytest.mark.parametrize("rate", [22050, 44100, 48000])
def test_other_sample_rates_give_the_same_words(model, clips, rate):
    for utterance, samples in clips[:3]:
        samples = np.pad(samples, (0, -len(samples) % 320))
        count = len(samples) * rate // 16000
        converted = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
        assert text_of(play(model, converted, 1237, rate)) == utterance.text


def test_int16_and_float_agree(model, clips):
    integers = (clips[0][1] * 32767).astype(np.int16)
    assert play(model, integers) == play(model, integers / 32768)
    assert text_of(play(model, integers)) == clips[0][0].text


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (noise(99) * 32768, 16000, "divide int16 values by 32768"),
        (np.array([0.0, np.nan]), 16000, "NaN"),
        (np.zeros(9, np.int32), 16000, "int16 or float"),
        (np.zeros((9, 2)), 16000, "mono"),
        (b"\0\0", 16000, "frombuffer"),
        (np.zeros(9), 16, "sample rate"),
        (np.zeros(9), 8000, "began at 16000 Hz"),
    ],
)
def test_bad_samples_get_a_clear_error_and_change_no_stream(model, clips, samples, rate, message):
    streams, audio = [model.stream(), model.stream()], clips[0][1]
    events = model.accept_many(streams, [audio[:5000], audio[:5000]])[0]
    with pytest.raises(FirstwordError, match=message):
        model.accept_many(streams, [noise(700), samples], rate)
    assert text_of(events + streams[0].accept(audio[5000:]) + streams[0].finish()) == clips[0][0].text


@pytest.mark.parametrize(("precision", "compiled"), [("int8", True), ("int8", False), ("float32", False)])
def test_a_quiet_clip_gives_the_same_output_beside_loud_ones(bundle, clips, precision, compiled):
    engine, quiet = firstword.load(bundle, precision=precision, compiled=compiled).engine, clips[0][1] / 30
    loud = [np.resize(clips[1][1], len(quiet)), noise(len(quiet), level=0.9)]
    alone = engine.run_clips(quiet[None])[0][0]
    among_loud, among_silent = (
        engine.run_clips(np.stack([first, quiet, second]))[0][1] for first, second in (loud, [0 * quiet] * 2)
    )
    np.testing.assert_array_equal(among_loud, among_silent)
    np.testing.assert_allclose(np.exp(among_loud), np.exp(alone), atol=0.05 if precision == "int8" else 1e-4)


@pytest.fixture(scope="module", params=[True, False], ids=["compiled", "onnx"])
def either(bundle, request):
    return firstword.load(bundle, precision="int8", compiled=request.param)


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_streams_that_join_pause_and_leave_get_their_own_words(either, clips, seed):
    model = either
    rng, audio = np.random.default_rng(seed), [samples for _, samples in clips[:5]]
    streams, events = [model.stream() for _ in audio], [[] for _ in audio]
    while live := [index for index, stream in enumerate(streams) if not stream.finished]:
        chosen = rng.permutation(live)[: rng.integers(1, 6)]
        blocks = []
        for index in chosen:
            block, audio[index] = np.split(audio[index], [rng.integers(3000)])
            blocks.append(block)
        for index, new in zip(chosen, model.accept_many([streams[i] for i in chosen], blocks), strict=True):
            events[index] += new + ([] if len(audio[index]) else streams[index].finish())
    assert [text_of(each) for each in events] == [utterance.text for utterance, _ in clips[:5]]


def test_streams_of_different_rates_share_a_step(model, clips):
    audio, streams = [clips[0][1], np.repeat(clips[1][1], 3)], [model.stream(), model.stream()]
    heard = zip(model.accept_many(streams, audio, [16000, 48000]), model.finish_many(streams), strict=True)
    assert [a + b for a, b in heard] == [play(model, audio[0]), play(model, audio[1], sample_rate=48000)]


def test_threads_can_share_a_model(model, clips):
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda clip: text_of(play(model, clip[1], 640)), clips[:8]))
    assert texts == [utterance.text for utterance, _ in clips[:8]]


def test_no_audio_and_silence_give_no_events(model):
    assert model.stream().finish() == []
    assert play(model, np.zeros(20 * 16000, np.int16)) == []


def test_misuse_of_streams_is_refused(model, random_bundle):
    other, done, stream = firstword.load(random_bundle[0]), model.stream(), model.stream()
    done.finish()
    assert done.finish() == []
    for call, message in [
        (lambda: done.accept(noise(9)), "finished"),
        (lambda: model.accept_many([stream, stream], [noise(9)] * 2), "twice"),
        (lambda: model.accept_many([stream], []), "as many blocks"),
        (lambda: other.accept_many([stream], [noise(9)]), "another model"),
        (lambda: other.stream(rescore=True), "no attention decoder"),
        (lambda: model.accept_many([stream], [noise(9)], [8000] * 2), "as many sample rates"),
        (lambda: model.stream(hotwords=["seven"], beam=1), "at least 2"),
        (lambda: model.stream(hotwords=["seven"], boost=float("nan")), "boost"),
        (lambda: model.stream(hotwords=["7"]), "cannot spell the hotword '7'"),
        (lambda: model.stream(hotwords=model.hotwords(["seven"]), boost=2), "their boost already"),
        (lambda: model.stream(hotwords=other.hotwords(["a"])), "a model with other tokens"),
        (lambda: model.stream(endpoint_s=0), "over 0"),
        (lambda: model.stream(rescore=True, beam=1), "at least 2"),
    ]:
        with pytest.raises(FirstwordError, match=message):
            call()


def test_prepared_hotwords_serve_another_copy_of_their_model(model, clips):
    prepared = firstword.load(model.folder).hotwords(["seven"], boost=2)
    assert play(model, clips[0][1], hotwords=prepared) == play(model, clips[0][1], hotwords=["seven"], boost=2)


def test_running_a_model_loads_no_pytorch(bundle):
    code = f"""
import sys, numpy, firstword
stream = firstword.load({str(bundle)!r}).stream(rescore=True)
stream.accept(numpy.zeros(9000), 8000), stream.finish()
print({{"torch", "onnx", "lhotse"}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_damaged_or_later_bundle_is_refused_by_name(random_bundle, tmp_path):
    folder = shutil.copytree(random_bundle[0], tmp_path / "model")
    weights = bytearray((folder / "encoder.int8.onnx").read_bytes())
    weights[len(weights) // 2] ^= 64
    (folder / "encoder.int8.onnx").write_bytes(weights)
    with pytest.raises(FirstwordError, match=r"encoder\.int8\.onnx: damaged"):
        firstword.load(folder)
    (folder / "checksums.json").unlink()
    (folder / "encoder.int8.onnx").write_bytes(b"half")
    with pytest.raises(FirstwordError, match=r"encoder\.int8\.onnx: missing or damaged"):
        firstword.load(folder, compiled=False)
    fields = json.loads((folder / "model.json").read_bytes())
    (folder / "model.json").write_text(json.dumps(fields | {"timing": fields["timing"] | {"newer": 1}}))
    with pytest.raises(FirstwordError, match=r"it has timing\.newer, so it is from a later release"):
        firstword.load(folder)
    (folder / "model.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(FirstwordError, match="format 3 is newer"):
        firstword.load(folder)
