"""The streaming faults, for keywords, on the demo's trained spotter."""

import gc
import sys

import av
import numpy as np
import pytest
from helpers import noise, play, state_bytes
from hypothesis import given, settings
from hypothesis import strategies as st

import firstword
from firstword import Detection, FirstwordError


def scores_of(model, samples):
    rows = []
    play(model, samples, on_scores=lambda _, scores: rows.append(scores))
    return np.array(rows)


def test_a_keyword_fires_once_just_after_its_end(spotter, spoken):
    for keyword, samples in spoken:
        (found,) = play(spotter, np.pad(samples, 16000))
        assert isinstance(found, Detection)
        assert found.keyword == keyword
        assert -0.3 < found.time - (1 + len(samples) / 16000) <= 0.2
        assert spotter.manifest.threshold <= found.score <= 1


def test_a_keyword_at_the_very_end_of_the_audio_comes_out_of_finish(spotter, spoken):
    keyword, samples = spoken[0]
    for remainder in range(0, 320, 37):
        audio = np.pad(samples, (8000 + remainder, 0))
        (found,) = play(spotter, audio)
        assert (found.keyword, found.time <= len(audio) / 16000) == (keyword, True)


@settings(max_examples=20)
@given(sizes=st.lists(st.sampled_from([0, 1, 159, 641]) | st.integers(0, 5000), max_size=40))
def test_block_sizes_change_nothing(spotter, spoken, sizes):
    audio = np.concatenate([np.pad(samples, 8000) for _, samples in spoken[:2]])
    stream = spotter.stream()
    events = [event for block in np.split(audio, np.cumsum(sizes, dtype=int)) for event in stream.accept(block)]
    assert events + stream.finish() == play(spotter, audio)
    assert len(play(spotter, audio)) == 2


@settings(max_examples=15)
@given(step=st.integers(1, 140))
def test_there_is_no_look_ahead_and_no_memory_past_the_left_context(spotter, step):
    audio, other = noise(48000), noise(48000, seed=1, level=0.01)
    whole = scores_of(spotter, audio)
    assert np.array_equal(scores_of(spotter, np.r_[audio[: 320 * step], other[320 * step :]])[:step], whole[:step])
    forgotten = step + spotter.manifest.timing.left_context_ms // 20 + 3  # the window's overlap, and the smoothing
    later = scores_of(spotter, np.r_[other[: 320 * step], audio[320 * step :]])
    assert np.array_equal(later[forgotten:], whole[forgotten:])
    assert not np.array_equal(later, whole)


@pytest.mark.parametrize("rate", [22050, 44100, 48000])
def test_other_sample_rates_give_the_same_keywords(spotter, spoken, rate):
    audio = np.concatenate([np.pad(samples, 8000) for _, samples in spoken[:4]])
    frame = av.AudioFrame.from_ndarray(audio[None], format="flt", layout="mono")
    frame.sample_rate = 16000
    converted = np.concatenate([out.to_ndarray()[0] for out in av.AudioResampler("flt", "mono", rate).resample(frame)])
    expected, found = play(spotter, audio), play(spotter, converted, 777, rate)
    assert [each.keyword for each in found] == [keyword for keyword, _ in spoken[:4]]
    assert [each.time for each in found] == pytest.approx([each.time for each in expected], abs=0.045)


def test_int16_and_floats_agree_and_other_scales_are_refused(spotter, spoken):
    pcm = (np.pad(spoken[0][1], 8000) * 32767).astype(np.int16)
    assert play(spotter, pcm) == play(spotter, pcm / 32768) != []
    for bad, message in (pcm.astype(np.float32), "divide int16"), (np.array([np.nan]), "NaN"):
        with pytest.raises(FirstwordError, match=message):
            spotter.stream().accept(bad)


def test_a_quiet_stream_is_the_same_beside_loud_ones_that_join_and_leave(spotter, spoken):
    quiet, rows = np.pad(spoken[0][1], 8000) * 0.05, []
    streams = [spotter.stream(), spotter.stream(on_scores=lambda _, scores: rows.append(scores)), spotter.stream()]
    for start in range(0, len(quiet), 500):
        blocks = [noise(start % 900, start, 0.5), quiet[start : start + 500], noise(1000, start, 0.9)]
        spotter.accept_many(streams, blocks)
        if start == 5000:
            streams[0] = spotter.stream()
    spotter.finish_many(streams)
    np.testing.assert_allclose(rows, scores_of(spotter, quiet), atol=1e-4)


def test_two_words_fed_faster_than_real_time_fire_twice_in_audio_time(spotter, spoken):
    word = np.pad(spoken[0][1], (0, 24000 - len(spoken[0][1])))
    first, second = spotter.stream().accept(np.r_[np.zeros(32000, np.float32), word, word, word * 0])
    assert second.time - first.time == pytest.approx(1.5, abs=0.041)


@pytest.mark.parametrize("name", ["demo", "commands", "computer"])
def test_ten_minutes_of_zeros_dc_or_faint_noise_give_no_event(spotter, name):
    model = spotter if name == "demo" else firstword.load(name)
    length = 600 * 16000
    for audio in np.zeros(length, np.float32), np.full(length, 0.3, np.float32), noise(length, level=1e-3):
        assert play(model, audio, 160000) == []


def test_recall_state_and_memory_hold_over_500_keywords_and_hours_of_gaps(spotter, spoken):
    (keyword, word), rng = spoken[0], np.random.default_rng(0)
    hiss, stream, position, sizes = noise(60 * 16000, level=1e-3), spotter.stream(), 0, []
    for index in range(500):
        gap = hiss[: round(60 ** (rng.random() ** 3) * 16000)]
        position += len(gap) + len(word)
        (found,) = stream.accept(np.r_[gap, word, hiss[:4800]])
        assert (found.keyword, -0.3 < found.time - position / 16000 < 0.3) == (keyword, True)
        position += 4800
        if index in (20, 499):
            gc.collect()
            sys._clear_type_cache()  # it holds up to 4,096 of the attribute names that Numba looks up
            sizes.append((state_bytes(spotter), sys.getallocatedblocks()))
    assert position // 320 > 90_000
    assert sizes[1][0] == sizes[0][0]
    assert sizes[1][1] - sizes[0][1] < 200


def test_a_thousand_dropped_streams_leave_no_state_and_no_ghost(spotter, spoken):
    spotter.stream().accept(noise(320))
    size = state_bytes(spotter)
    for _ in range(1000):
        spotter.stream().accept(noise(320))
    assert state_bytes(spotter) == size
    spotter.stream().accept(spoken[0][1][:-800])
    assert play(spotter, np.zeros(16000, np.float32)) == []


def test_the_threshold_can_be_overridden(spotter, spoken):
    audio = np.pad(spoken[0][1], 8000)
    peak = scores_of(spotter, audio)[:, 2:].max()
    assert play(spotter, audio, threshold=0.05)[0].time < play(spotter, audio, threshold=min(peak, 1))[0].time
    for bad in 0, 1.5, float("nan"):
        with pytest.raises(FirstwordError, match="threshold must be"):
            spotter.stream(threshold=bad)
