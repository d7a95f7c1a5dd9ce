import re
from functools import reduce

import numpy as np
import pytest
from helpers import finals, hear_frame
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.runtime.asr.hotwords import Alphabet, Hotwords, Match
from firstword.runtime.asr.search import Greedy, PrefixBeam
from firstword.runtime.asr.text import Speller, append_word, join_words
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.asr.turn import Pace

TOKENS = ["<blk>", "<unk>", "▁", "▁k", "▁c", "at", "a", "t", "s", "'", "▁to", "你", "好", "号"]


def hear(frames, phrases):
    """Each frame names its tokens' probabilities."""
    search = PrefixBeam(4, Hotwords(phrases, Alphabet(TOKENS), 1.0))
    transcript, events = Transcript(Speller(TOKENS), search, None, Pace(0.04, 1, 30)), []
    for frame in frames:
        row = np.log([frame.get(token, 1e-9) for token in TOKENS])
        events += hear_frame(transcript, row, 1.0)
    return " ".join(final.text for final in finals(events + transcript.end()))


C_OR_K = {"▁c": 0.9, "▁k": 0.1}


@pytest.mark.parametrize("phrase", ["kat", "KAT", " Kát! ", "k'at"])
@pytest.mark.parametrize("ending", [[{"at": 1}], [{"a": 1}, {"t": 1}]])
def test_a_hotword_wins_however_it_is_typed_or_split_into_tokens(phrase, ending):
    assert hear([C_OR_K, *ending], []) == "cat"
    assert hear([C_OR_K, *ending], [phrase]) == "kat"
    assert hear([C_OR_K, *ending, {"▁to": 1}], phrase) == "kat to"


@pytest.mark.parametrize("phrase", ["ka", "katso", "kats to", "at", "to kats"])
def test_part_of_a_word_or_a_phrase_earns_nothing(phrase):
    assert hear([C_OR_K, {"at": 1}, {"s": 1}], [phrase]) == "cats"


def test_a_hotword_does_not_overrule_clear_speech():
    assert hear([{"▁c": 0.999, "▁k": 0.001}, {"at": 1}], ["kat"]) == "cat"


def test_a_chinese_hotword_needs_no_spaces():
    frames = [{"▁to": 1}, {"你": 1}, {"号": 0.7, "好": 0.3}, {"你": 1}]
    assert (hear(frames, []), hear(frames, ["你好"])) == ("to 你号你", "to 你好你")


@pytest.mark.parametrize(
    ("phrases", "message"),
    [(["dog"], "cannot spell"), (["?"], "cannot spell"), (["a"] * 10_001, "10,000"), (["a" * 201], "200 characters")],
)
def test_a_list_that_cannot_work_is_refused(phrases, message):
    with pytest.raises(FirstwordError, match=message):
        Hotwords(phrases, Alphabet(TOKENS))


_words = st.lists(st.sampled_from(["a", "at", "t"]), min_size=1, max_size=3).map(" ".join)


@given(phrases=st.lists(_words, min_size=1, max_size=4), ids=st.lists(st.sampled_from([1, 2, 2, 5, 6, 7]), max_size=25))
def test_each_words_end_earns_the_longest_phrase_that_ends_there(phrases, ids):
    text = f" {Speller(TOKENS).text(ids)} "
    ends = [found.end() for found in re.finditer(" ", text)]
    found = [[len(p.replace(" ", "")) for p in phrases if text[:end].endswith(f" {p} ")] for end in ends]
    match = reduce(Hotwords(phrases, Alphabet(TOKENS), 1.0).after, ids, Match())
    assert match.final_bonus == sum(max(lengths, default=0) for lengths in found) <= match.partial_bonus


@pytest.mark.parametrize("search", [Greedy, lambda: PrefixBeam(3, Hotwords(["kat to", "你好"], Alphabet(TOKENS)))])
@given(seed=st.integers(0, 9999), longest=st.integers(2, 40))
def test_what_is_settled_is_never_taken_back(search, seed, longest):
    transcript, done, promises = Transcript(Speller(TOKENS), search(), None, Pace(1, 2, longest)), "", []
    for row in np.log(np.random.default_rng(seed).dirichlet(np.ones(len(TOKENS)) / 9, 60) + 1e-12):
        done = reduce(append_word, [f.text for f in finals(hear_frame(transcript, row, 0)) if f.text], done)
        promises.append(join_words(filter(None, [done, transcript.settled])))
    whole = join_words(filter(None, [done, *(final.text for final in finals(transcript.end()))]))
    assert all(whole.startswith(promise) for promise in promises)
    assert promises[-1]
