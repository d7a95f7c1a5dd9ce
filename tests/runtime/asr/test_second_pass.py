"""Cuts, joins and the order of events, with a stand-in for the offline model that knows what was said."""

import threading
from itertools import pairwise

import numpy as np
import pytest
from helpers import finals, hear_frame, noise, text_of, words_of
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword import Final, Partial, Word
from firstword.runtime.asr.cutting import Joiner, Recording
from firstword.runtime.asr.files import transcribe_offline
from firstword.runtime.asr.search_options import SearchOptions
from firstword.runtime.asr.second_pass import TwoPassTranscript
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.turn import Pace
from firstword.runtime.deferred import Deferred, resolved

OPTIONS = SearchOptions(Speller(["<blk>", "▁live"]), 1, None, None)
PACE = Pace(0.08, 1.0, 30.0, lookahead_frames=2)


class Oracle:
    """Hears the words that lie in its clip, a frame early or late, and garbles those that the clip cuts through."""

    longest_samples = 288 * 1280

    def __init__(self, said):
        self.said, self.clips = said, []

    def words(self, samples, start, options, threads, unwanted):
        assert len(samples) <= self.longest_samples
        self.clips.append((threading.current_thread(), unwanted))
        first, last, rng = start / 16000, (start + len(samples)) / 16000, np.random.default_rng(start)
        return [
            Word(text if first <= begin and end <= last else "cut", begin + shift, end + shift, last, 0.9)
            for text, begin, end in self.said
            if end > first and begin < last
            for shift in [0.08 * rng.integers(-1, 2)]
        ]


def speech(seed, seconds, pause_share):
    """Words with their times, of which some are the same, and noise that is loud where they are."""
    rng, said, at = np.random.default_rng(seed), [], 0.3
    audio = noise(seconds * 16000, seed, 1e-4)
    while (end := at + rng.uniform(0.35, 0.7)) < seconds - 0.3:
        said.append((f"w{rng.integers(6)}", at, end))
        audio[round(at * 16000) : round(end * 16000)] *= 1000
        at = end + (rng.uniform(0, 3) if rng.random() < pause_share else 0)
    return said, audio


def stream(said, audio, oracle, pace=PACE, keeps_up=False, lag_s=0.0):
    """The events before they are resolved. The live pass has a token at each word's end."""
    transcript = TwoPassTranscript(OPTIONS.ctc_search(), pace, OPTIONS, oracle, 1)
    transcript.keeps_up = lambda: keeps_up
    spikes, events = {int((end + lag_s) / 0.08) for _, _, end in said}, []
    transcript.hear(audio[:2560])
    for frame in range(len(audio) // 1280):
        transcript.hear(audio[2560 + 1280 * frame :][:1280])
        events += hear_frame(transcript, np.log([0.01, 0.99] if frame in spikes else [0.99, 0.01]), 0.08 * (frame + 3))
        assert len(transcript.recording._bytes) < 4 * 24 * 16000 and transcript.settled == ""
    return events + transcript.end()


@settings(max_examples=25)
@given(seed=st.integers(0, 9999), pause_share=st.sampled_from([0, 0.1]), longest_s=st.sampled_from([4.0, 30.0]))
def test_no_word_is_lost_or_doubled_at_a_cut_in_a_stream_or_a_file(seed, pause_share, longest_s):
    said, audio = speech(seed, 70, pause_share)
    pace, blocks = PACE._replace(max_utterance_s=longest_s), [(block, 16000) for block in np.array_split(audio, 9)]
    live = resolved(stream(said, audio, Oracle(said), pace))
    whole = list(transcribe_offline(blocks, Oracle(said), OPTIONS, pace, threads=1 + seed % 3))
    for events, most_s in (live, min(longest_s, 15)), (whole, min(longest_s, 20.7)):
        assert [word.text for word in words_of(events)] == [text for text, _, _ in said]
        assert all(a.start <= b.start for a, b in pairwise(words_of(events)))
        assert all(final.words[-1].start - final.words[0].start < most_s + 1 for final in finals(events) if final.words)
    assert sum(len(final.live_words) for final in finals(live)) == len(said)


def test_unbroken_speech_is_cut_in_its_quietest_moment():
    recording, audio = Recording(), noise(17 * 16000)
    audio[3 * 16000 : 4 * 16000] = 0
    audio[12 * 16000 : round(12.24 * 16000)] /= 10
    recording.append(audio)
    assert recording.pause_before(0, 15 * 16000) == round(12.12 * 16000)


def test_the_pass_starts_in_the_pause_is_dropped_if_speech_goes_on_and_gives_the_same_text():
    said, audio = [("one", 0.2, 0.6), ("two", 1.0, 1.4)], noise(4 * 16000)
    eager, lazy = Oracle(said), Oracle(said)
    events, waited = stream(said, audio, eager, keeps_up=True), stream(said, audio, lazy)
    (job,) = (event.job for event in events if isinstance(event, Deferred))
    assert job._future.result() and not lazy.clips
    assert [unwanted.is_set() for _, unwanted in eager.clips] in ([True, False], [False])
    assert resolved(events) == resolved(waited)
    assert [type(event) for event in resolved(events[:2])] == [Partial, Partial]
    assert threading.current_thread() is lazy.clips[0][0] is not eager.clips[-1][0]


def test_a_word_that_the_live_pass_had_right_was_emitted_then_and_any_other_at_the_endpoint():
    said = [("Live,", 0.2, 0.6), ("other", 0.7, 1.0)]
    (final,) = finals(resolved(stream(said, noise(4 * 16000), Oracle(said))))
    assert [word.emitted_at for word in final.words] == [0.8, final.time]
    assert (final.time, [word.text for word in final.live_words]) == (2.24, ["live", "live"])


@pytest.mark.parametrize(("count", "text"), [(2, ""), (3, "live live live")])
def test_if_the_offline_model_hears_nothing_a_stray_word_is_taken_back_and_a_sentence_is_kept(count, text):
    said = [("", 0.4 * index, 0.4 * index + 0.3) for index in range(count)]
    last = resolved(stream(said, noise(4 * 16000), Oracle([])))[-1]
    assert isinstance(last, Final) and last.text == text


@given(st.integers(0, 999), st.sampled_from([0.48, 0.56]))
def test_a_short_endpoint_halves_no_word(seed, endpoint_s):
    said, audio = speech(seed, 20, 0.1)
    said = [(text, begin, min(end, begin + 0.4)) for text, begin, end in said[:-1]]
    events = resolved(stream(said, audio, Oracle(said), PACE._replace(endpoint_s=endpoint_s), lag_s=0.1))
    assert "cut" not in [word.text for word in words_of(events)]


def test_a_word_that_only_the_beam_heard_goes_to_the_offline_model_too():
    options = OPTIONS._replace(beam=4)
    transcript = TwoPassTranscript(options.ctc_search(), PACE, options, Oracle([("one", 0.1, 0.4)]), 1)
    transcript.hear(noise(3 * 16000))
    rows = [[0.6, 0.4]] * 3 + [[1 - 1e-6, 1e-6]] * 20
    events = [event for row in rows for event in hear_frame(transcript, np.log(row), 9)]
    assert [final.text for final in finals(resolved(events))] == ["one"]


def test_audio_that_ends_in_speech_is_all_heard_with_no_flush():
    said, audio = [("one", 0.2, 0.6), ("two", 0.7, 0.98)], noise(16000)
    transcript = TwoPassTranscript(OPTIONS.ctc_search(), PACE, OPTIONS, Oracle(said), 1)
    transcript.hear(audio)
    for frame in range(10):
        hear_frame(transcript, np.log([0.01, 0.99] if frame == 8 else [0.99, 0.01]), 0.96)
    assert transcript.is_in_speech
    (final,) = resolved(transcript.end(1.0))
    assert (final.text, final.time) == ("one two", 1.0)


def test_two_words_at_one_time_are_not_given_again():
    words, joiner = [Word(text, 1.0 + (text == "now"), 2, 2, 1) for text in ("bye", "bye", "now")], Joiner()
    assert joiner.new_words(words, 1.5) + joiner.new_words(words, 9) == words


def test_a_talker_whom_the_offline_model_skips_is_heard_again_in_a_file_and_kept_in_a_stream():
    said, audio = speech(0, 9, 0)
    skipped = [word for word in said if 3 < word[1] < 6.5]
    audio[round(16000 * skipped[0][2]) : round(16000 * skipped[1][1] + 8000)] /= 1000
    said = [word for word in said if word not in skipped[:2] + skipped[-1:]]

    class Skipping(Oracle):
        def words(self, samples, *arguments):
            heard = super().words(samples, *arguments)
            return [word for word in heard if len(samples) < 6 * 16000 or not 3.1 < word.start < 6.4]

    whole = words_of(transcribe_offline([(audio, 16000)], Skipping(said), OPTIONS, PACE, 1))
    assert [word.text for word in whole] == [text for text, _, _ in said]
    assert "live live live" in text_of(resolved(stream(said, audio, Skipping(said), PACE._replace(endpoint_s=3))))


def test_a_file_is_cut_at_a_long_pause_but_not_in_a_much_fainter_talker():
    recording = Recording()
    syllables = np.repeat(np.resize([1, 0.05, 0.3], 40), 1600).astype(np.float32)
    recording.append(np.concatenate([noise(4 * 16000), noise(4 * 16000) * syllables / 50, noise(16000, 2, 1e-4)]))
    assert recording.long_pause(0, 8 * 16000) is None
    assert 8.2 < recording.long_pause(0, 9 * 16000) / 16000 < 8.7


def test_a_files_blocks_may_be_int16():
    heard = []
    oracle = Oracle([])
    oracle.words = lambda samples, *_: heard.append(samples) or []
    assert not list(transcribe_offline([(np.full(100, 2**14, np.int16), 16000)], oracle, OPTIONS, PACE, 1))
    assert heard[0].tolist() == [0.5] * 100


@pytest.mark.parametrize("missed", [slice(0, 7), slice(4, 9), slice(-4, None)])
def test_words_that_the_live_pass_is_deaf_to_are_in_the_final(missed):
    said, audio = speech(0, 8, 0)
    audio = np.concatenate([noise(16000, 1, 1e-4), audio, noise(3 * 16000, 2, 1e-4)])
    said = [(text, begin + 1, end + 1) for text, begin, end in said]
    heard = [word for word in said if word not in said[missed]]
    (final,) = finals(resolved(stream(heard, audio, Oracle(said))))
    assert final.text.split() == [text for text, _, _ in said]


@pytest.mark.parametrize("background", ["steady noise", "talker"])
def test_neither_steady_noise_nor_a_faint_talker_delays_the_endpoint(background):
    said, audio = speech(0, 4, 0)
    audio = np.pad(audio, (16000, 5 * 16000))
    said = [(text, begin + 1, end + 1) for text, begin, end in said]
    behind = noise(len(audio), 1, 0.05) if background == "steady noise" else speech(1, 10, 0.2)[1] / 10
    (final,) = finals(resolved(stream(said, audio + behind, Oracle(said))))
    assert final.time < said[-1][2] + 1.35
