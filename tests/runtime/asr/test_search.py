import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstword.runtime.asr.search import PrefixBeam
from firstword.runtime.asr.text import Speller


@given(seed=st.integers(0, 999), frames=st.integers(1, 5))
def test_a_wide_beam_gives_each_label_the_sum_of_its_paths(seed, frames):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(3), frames) * 0.97 + 0.01
    exact = defaultdict(float)
    for path in itertools.product(range(3), repeat=frames):
        exact[tuple(t for t, _ in itertools.groupby(path) if t)] += probabilities[range(frames), path].prod()

    search = PrefixBeam(100)
    for frame, row in enumerate(np.log(probabilities)):
        search.advance(frame, row, int(row.argmax()))
    found = {tuple(token.id for token in tokens): math.exp(log_prob) for tokens, log_prob in search.hypotheses()}
    assert found == pytest.approx({label: mass / max(exact.values()) for label, mass in exact.items()})
    assert tuple(token.id for token in search.best) == max(exact, key=exact.get)


def test_a_token_is_timed_where_it_peaks_not_where_it_first_stirs():
    search = PrefixBeam(4)
    for frame, probability in enumerate([0.01, 0.01, 0.9]):
        search.advance(frame, np.log([1 - probability, probability]), int(probability > 0.5))
    (token,) = search.best
    assert (token.frame, token.probability) == (2, pytest.approx(0.9))


@pytest.mark.parametrize(
    ("tokens", "text", "spans"),
    [
        (["▁he", "llo", "▁you"], "hello you", [(0, 1), (2, 2)]),
        (["▁", "a", "b", "▁", "▁", "<unk>", "c", "▁"], "ab c", [(1, 2), (6, 6)]),
        (["我", "用", "p", "y", "写"], "我用 py 写", [(0, 0), (1, 1), (2, 3), (4, 4)]),
        (["▁你好", "吗"], "你好吗", [(0, 0), (0, 0), (1, 1)]),
    ],
)
def test_tokens_spell_words(tokens, text, spans):
    speller = Speller(tokens)
    assert speller.text(range(len(tokens))) == text
    assert [word[1:] for word in speller.words(range(len(tokens)))] == spans
