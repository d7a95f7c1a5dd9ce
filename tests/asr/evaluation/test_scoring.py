import numpy as np
import pytest

from firstword import Word
from firstword.asr.evaluation.delay import measure_delays
from firstword.asr.evaluation.scoring import EditCounts, character_errors, word_errors
from firstword.data.ctm import WordEnd


def test_edits_are_counted_over_the_corpus_ignoring_case_and_punctuation():
    errors = word_errors(["The cat, sat down.", "one two", "", "go"], ["the bat sat", "one two three", "ghost", ""])
    assert errors.edits.tolist() == [[1, 1, 0], [0, 0, 1], [0, 0, 1], [0, 1, 0]]
    assert errors.rate == 5 / 7


def test_chinese_is_scored_by_character_whatever_the_spaces():
    assert (
        character_errors(["你好 世界。"], ["你 好世间"]).rate
        == word_errors(["你好 世界。"], ["你 好世间"]).rate
        == 0.25
    )
    assert character_errors(["a b"], ["ab"]).rate == 1 / 3


def test_the_interval_is_the_binomial_one():
    edits = np.zeros((1000, 3), int)
    edits[:200, 0] = 1
    errors = EditCounts(edits, np.ones(1000, int))
    half = 1.96 * (0.2 * 0.8 / 1000) ** 0.5
    assert errors.interval() == pytest.approx((0.2 - half, 0.2 + half), abs=0.004)


def test_ftd_takes_the_first_character_whose_end_is_known():
    heard = [Word("今", 0, 0, 0.5, 1), Word("天", 0, 0, 1.25, 1)]
    assert measure_delays([[WordEnd("今", None), WordEnd("天", 1.0)]], [heard], 0).first == [250]


def test_delay_counts_correct_words_only_and_the_papers_figures_leave_out_the_lookahead():
    reference = [WordEnd("a", 1.0), WordEnd("b", 2.0), WordEnd("c", 3.0)]
    heard = [[("A", 1.1), ("x", 2.5), ("c", 2.95)], [("b", 2.3)], []]
    hypotheses = [[Word(text, 0, 0, emitted_at, 1) for text, emitted_at in words] for words in heard]
    delays = measure_delays([reference] * 3, hypotheses, lookahead_ms=40)
    assert delays.words == pytest.approx([100, -50, 300])
    assert (delays.first, delays.last) == (pytest.approx([60]), pytest.approx([-90]))
    assert delays.summary()["word_delay_ms"] == {"p50": 100, "p90": 260, "count": 3}
