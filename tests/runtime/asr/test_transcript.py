"""Endpoints and times, on frames written out by hand: `.` is the blank and `_` the space."""

import numpy as np
import pytest
from helpers import finals, hear_frame, words_of
from hypothesis import given
from hypothesis import strategies as st

from firstword import Final, Partial, Word
from firstword.runtime.asr.search import Greedy, PrefixBeam
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.asr.turn import Pace
from firstword.runtime.deferred import resolved

searches = pytest.mark.parametrize("search", [Greedy, lambda: PrefixBeam(4)], ids=["greedy", "beam"])


def decode(frames, search, max_utterance_s=10.0, rescorer=None):
    transcript = Transcript(Speller(["<blk>", "▁", "A", "B"]), search(), rescorer, Pace(0.04, 0.2, max_utterance_s))
    events = []
    for frame, symbol in enumerate(frames):
        token = "._AB".index(symbol)
        log_probs = np.log(np.where(np.arange(4) == token, 0.997, 0.001))
        events += hear_frame(transcript, log_probs, (frame + 1) * 0.04 + 0.03, np.array([frame]))
    return resolved(events + transcript.end())


@searches
@pytest.mark.parametrize(
    ("frames", "texts"), [("A.....A", ["A", "A"]), ("AA", ["A"]), ("A.A", ["AA"]), ("A....A", ["AA"]), ("." * 50, [])]
)
def test_no_token_is_lost_or_doubled_at_an_endpoint_or_a_chunks_edge(search, frames, texts):
    assert [final.text for final in finals(decode(frames, search))] == texts


@searches
def test_words_carry_their_times_and_confidence(search):
    words = (Word("AB", 0.04, 0.16, 0.19, 0.997), Word("A", 0.2, 0.24, 0.27, 0.997))
    assert decode(".A.B_A", search) == [Partial("A"), Partial("AB"), Partial("AB A"), Final("AB A", words)]


@searches
def test_a_forced_endpoint_falls_between_words(search):
    events = decode("AB_BA_ABAB_B", search, max_utterance_s=0.32)
    assert [final.text for final in finals(events)] == ["AB BA", "ABAB B"]


@searches
def test_a_token_held_over_forced_endpoints_fires_once(search):
    assert [final.text for final in finals(decode("A" * 30, search, max_utterance_s=0.2))] == ["A"]


@searches
@given(frames=st.text("._AB", max_size=60), longest=st.integers(1, 20))
def test_endpoints_keep_every_letter_once_and_in_order(search, frames, longest):
    words = words_of(decode(frames, search, max_utterance_s=longest * 0.04))
    letters = [symbol for before, symbol in zip("." + frames, frames, strict=False) if symbol != before]
    assert "".join(word.text for word in words) == "".join(letter for letter in letters if letter in "AB")
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times)


def test_a_word_that_only_rescoring_finds_came_out_at_the_endpoint_and_the_next_one_as_it_did_live():
    class Corrects:
        def choose(self, hypotheses, encoded):
            return next(tokens for tokens, _ in hypotheses if [token.id for token in tokens] == [3, 1, 2])

    words = words_of(decode("A_A.....", lambda: PrefixBeam(50), rescorer=Corrects()))
    assert [(word.text, word.emitted_at) for word in words] == [("B", 0.35), ("A", 0.15)]


@given(seed=st.integers(0, 9999), plain=st.booleans())
def test_each_partial_spells_the_whole_best_hypothesis_however_the_beam_changes_its_mind(seed, plain):
    speller, search = Speller(["<blk>", "<unk>", "▁", "a", "▁B", "你好", "吗", ".", "-", "3"], plain), PrefixBeam(6)
    transcript, shown = Transcript(speller, search, None, Pace(0.04, 99, 99)), ""
    for row in np.log(np.random.default_rng(seed).dirichlet(np.ones(10) / 2, 30)):
        for partial in hear_frame(transcript, row, 0.0):
            shown = partial.text
        assert shown == speller.text(token.id for token in search.best)


def test_faint_traces_never_add_up_to_a_word_in_a_long_silence():
    assert decode("." * 3000, lambda: PrefixBeam(4), max_utterance_s=300) == []


def test_the_second_pass_runs_at_each_endpoint_on_that_utterances_frames():
    heard = []

    class SecondBest:
        def choose(self, hypotheses, encoded):
            heard.append((encoded[0, 0], encoded[-1, 0]))
            return next(tokens for tokens, _ in hypotheses if [token.id for token in tokens] not in ([2], [], [1, 2]))

    events = decode("." * 100 + "A" + "." * 9 + "A", lambda: PrefixBeam(20), rescorer=SecondBest())
    assert heard == [(75, 105), (106, 110)]
    assert len(finals(events)) == 2
    assert events[0] == Partial("A")
