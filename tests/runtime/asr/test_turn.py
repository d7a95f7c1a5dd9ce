"""Endpoints, on written-out frames of 80 ms, each with a level and perhaps a token."""

import numpy as np
import pytest
from helpers import finals, hear_frame, noise

from firstword.runtime.asr.loudness import Loudness
from firstword.runtime.asr.search import Greedy
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.asr.turn import Pace

TOKENS = ["<blk>", "▁a", "▁b", "c", ".", ","]
LEVELS = {"A": 0.1, "C": 0.1, "=": 0.1, "b": 0.01, "~": 0.01}


def heard(frames, **pace):
    """A and C are the talker's tokens and = their sound; b and ~ are someone's 20 dB down. Each Final has its frame."""
    pace = Pace(0.08, 1.04, 30, lookahead_frames=2, sentence_endpoint_s=0.56)._replace(**pace)
    transcript, events = Transcript(Speller(TOKENS), Greedy(), None, pace, Loudness(1280)), []
    frames = "-" * 20 + frames + "-" * 20
    transcript.hear(np.concatenate([noise(1280, at, LEVELS.get(each, 1e-4)) for at, each in enumerate(frames)]))
    for at, each in enumerate(frames):
        token = {"A": 1, "b": 2, "C": 3, ".": 4, ",": 5}.get(each, 0)
        events += hear_frame(transcript, np.log(np.where(np.arange(6) == token, 0.995, 0.001)), at - 20)
    return [(final.text, final.time) for final in finals(events)]


@pytest.mark.parametrize(("frames", "end"), [("A", 13), ("A--,", 13), ("A--.", 7), ("A--------.", 9)])
def test_a_finished_sentence_ends_sooner(frames, end):
    assert [time for _, time in heard(frames)] == [end]


def test_no_endpoint_falls_inside_a_word_however_short_it_is_set():
    assert [text for text, _ in heard("A======C--------A", endpoint_s=0.16)] == ["ac", "a"]


def test_sound_in_the_look_ahead_holds_an_endpoint_back():
    assert [text for text, _ in heard("A.-------=A")] == ["a. a"]
    assert [text for text, _ in heard("A.--------=A")] == ["a.", "a"]


def test_a_faint_talker_neither_holds_an_utterance_open_nor_joins_it_and_is_not_lost():
    first, second = heard("A=A" + "~" * 6 + "b~~" * 9)
    assert first == ("a a", 15) and second[0] == " ".join("b" * 9)


def test_a_bang_before_the_first_word_is_not_taken_for_the_talkers_level():
    assert [text for text, _ in heard("==~~b~~b~~b~~b~~b~~b~~b")] == [" ".join("b" * 7)]


def test_a_quiet_talker_after_a_loud_one_has_an_utterance_of_their_own():
    assert [text for text, _ in heard("A" + "-" * 14 + "b~b~~~~~b")] == ["a", "b b b"]
