"""A transducer's searches and streams, on lattices that are written out by hand or drawn at random."""

import itertools
import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import finals, words_of
from hypothesis import given
from hypothesis import strategies as st

from firstword import Partial
from firstword.runtime.asr.hotwords import Alphabet, Hotwords
from firstword.runtime.asr.streams import TransducerStream
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.asr.transducer import Context
from firstword.runtime.asr.transducer_search import Lattice, TransducerBeam, TransducerGreedy
from firstword.runtime.asr.turn import Pace

TOKENS = ["<blk>", "▁c", "▁k", "at", "."]
searches = pytest.mark.parametrize("beam", [1, 4])


def answered(searching, probabilities):
    """Run a search. A context's state is the tokens before it, and `probabilities` takes those and a frame."""
    try:
        request = next(searching)
        while True:
            for context in request.contexts:
                if not len(context.output):
                    context.state, context.output = (*context.state, context.token), [1]
            rows = [[probabilities(each.state[1:], frame) for frame in request.frames] for each in request.contexts]
            request = searching.send(np.log(np.array(rows) + 1e-12))
    except StopIteration as done:
        return done.value


def search_of(beam, hotwords=None, most=3, patience=0):
    lattice, start = Lattice(most, None, patience), Context(0, ())
    return TransducerGreedy(lattice, start) if beam == 1 else TransducerBeam(lattice, start, beam, hotwords)


def searched(search, frames, probabilities):
    search.lattice.open(0, np.arange(frames))
    for frame in range(frames):
        answered(search.advance(frame), probabilities)
    return search


@given(st.integers(0, 9999))
def test_a_wide_beam_gives_each_text_the_sum_over_its_paths(seed):
    def probabilities(written, frame):
        return np.random.default_rng([seed, frame, *written]).dirichlet([30, 20, 20])

    frames, most, exact = 2, 2, defaultdict(float)
    runs = [run for count in range(most + 1) for run in itertools.product([1, 2], repeat=count)]
    for path in itertools.product(runs, repeat=frames):
        written, probability = (), 1.0
        for frame, run in enumerate(path):
            for token in (*run, 0)[:most]:
                probability *= probabilities(written, frame)[token]
                written += (token,) if token else ()
        exact[written] += probability
    found = searched(search_of(100, most=most), frames, probabilities).hypotheses()
    assert {tuple(token.id for token in tokens): math.exp(score) for tokens, score in found} == pytest.approx(exact)
    assert found[0].log_prob == max(score for _, score in found)


def test_a_token_spread_over_frames_is_lost_by_greedy_search_unless_it_has_patience():
    def probabilities(written, _):
        return [1, 0, 0] if written else [0.6, 0.39, 0.01]

    assert searched(search_of(1), 4, probabilities).best == ()
    assert searched(search_of(1, patience=4), 4, probabilities).best == ()  # it has not run out yet
    for search in search_of(4), search_of(1, patience=1):
        (token,) = searched(search, 4, probabilities).best
        assert (token.id, token.probability) == (1, pytest.approx(0.975))


@pytest.mark.parametrize(("patience", "written"), [(1, []), (2, [(1, 2)])])
def test_patience_adds_up_only_its_last_frames_and_writes_their_likeliest_token(patience, written):
    def probabilities(before, frame):
        return [1, 0, 0] if before else [0.75, 0.2, 0.05] if frame < 2 else [0.75, 0.05, 0.2]

    best = searched(search_of(1, patience=patience), 20, probabilities).best
    assert [(token.id, token.frame) for token in best] == written


@pytest.mark.parametrize(("phrases", "text"), [(["kat"], "kat"), (["kat cat"], "cat"), ([], "cat")])
def test_a_hotword_wins_a_close_call_only_when_it_is_whole(phrases, text):
    def probabilities(written, _):
        return [[0, 0.8, 0.2, 0, 0], [0, 0, 0, 1, 0], [1, 0, 0, 0, 0]][min(len(written), 2)]

    search = searched(search_of(4, Hotwords(phrases, Alphabet(TOKENS))), 2, probabilities)
    assert Speller(TOKENS).text(token.id for token in search.best) == text


@searches
def test_a_model_that_never_writes_a_blank_still_moves_on(beam):
    best = searched(search_of(beam), 4, lambda *_: [0, 1, 0]).best
    assert [token.frame for token in best] == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]


def play_windows(windows, beam):
    """Each window is a string with a frame for each letter: c, k, a(t), a full stop, or - for nothing.

    Its first frame is kept, and any others are provisional. A frame gives its token unless that was the last written.
    """
    search = search_of(beam)
    stream = SimpleNamespace(_search=search, _chunk_frames=1)
    stream._transcript = Transcript(Speller(TOKENS), search, None, Pace(0.1, 0.5, 30, len(windows[0]) - 1))
    events = []
    for number, window in enumerate(windows):
        stream._now_s = (number + len(window)) / 10
        frames = np.array(["-cka.".index(letter) for letter in window])
        searching = TransducerStream._search_window(stream, frames)
        events += answered(searching, lambda written, token: np.eye(5)[0 if written[-1:] == (token,) else token])
    return events + stream._transcript.end()


@searches
def test_a_late_mark_joins_its_word_and_moves_neither_its_times_nor_the_endpoint(beam):
    events = play_windows("ca---.-ka-----.ca", beam)
    assert [final.text for final in finals(events)] == ["cat.", "kat", "cat"]
    assert [(word.end, word.emitted_at) for word in words_of(events)] == [(0.2, 0.2), (0.9, 0.9), (1.7, 1.7)]


@searches
def test_a_provisional_word_is_shown_early_and_keeps_that_time_only_if_it_was_right(beam):
    events = play_windows(["--c", "-ca", "c-a", "-ac", "a-c", "-ka", "ka-", "a--"], beam)
    shown = [(event.text, event.time) for event in events if isinstance(event, Partial)]
    assert shown == [("c", 0.3), ("cat", 0.4), ("cat c", 0.6), ("cat kat", 0.8)]
    assert [(word.text, word.emitted_at) for word in words_of(events)] == [("cat", 0.4), ("kat", 0.8)]
