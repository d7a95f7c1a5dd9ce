import numpy as np
import pytest

from firstword import FirstwordError
from firstword.runtime.asr.languages import LETTERS, Language
from firstword.runtime.asr.text import Speller, plain_words


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("Don't, Mr. O’Neil!", "don't mr o’neil"),
        ("¿Qué? 'Forty-two' - yes...", "qué forty two yes"),
        ("$1,000.50 at 10:30, -3 or 1/2, 5%.", "$1,000.50 at 10:30 -3 or 1/2 5%"),
        ("नमस्ते, ЁЖ。", "नमस्ते ёж"),
    ],
)
def test_plain_text_keeps_only_the_marks_that_a_word_or_a_number_needs(text, plain):
    assert plain_words(text) == plain.split()


def test_a_mark_is_never_a_word_of_its_own():
    speller = Speller(["<blk>", "▁Oui", "▁", "?", "好", "。"])
    assert speller.words([3, 1, 2, 3, 1, 3, 4, 5]) == [("Oui ?", 1, 3), ("Oui?", 4, 5), ("好。", 6, 7)]


TOKENS = ["<blk>", "<|ru|>", "▁Stop", "▁Стоп", "é", "7", ".", LETTERS["en"], LETTERS["ru"]]


@pytest.mark.parametrize(("language", "held"), [("en", [0.6, 0]), (" RU_ru ", [0, 0.6])])
def test_what_another_script_had_goes_to_the_languages_letters_and_not_to_the_blank(language, held):
    log_probs = np.log(np.array([[0.4, 0, 0.1, 0.5, 0, 0, 0, 0, 0]], np.float32) + 1e-12)
    np.testing.assert_allclose(np.exp(Language(language, TOKENS).hold(log_probs))[0, :4], [0.4, 0, *held], atol=1e-5)


def test_digits_and_marks_belong_to_every_language():
    held = np.exp(Language("ru", TOKENS).hold(np.full(len(TOKENS), -np.log(len(TOKENS)), np.float32)))
    assert [token for token, share in zip(TOKENS[2:7], held[2:7], strict=True) if share] == ["▁Стоп", "7", "."]


@pytest.mark.parametrize(
    ("language", "message"), [("German", "one of bg, cs,"), ("", "one of"), ("de", "cannot write")]
)
def test_a_language_that_is_unknown_or_that_the_model_cannot_write_is_refused(language, message):
    with pytest.raises(FirstwordError, match=message):
        Language(language, TOKENS)


def test_a_point_after_a_space_begins_the_word_that_follows_it():
    tokens = ["<blk>", "▁about", "▁", ".", "5"]
    assert Speller(tokens).words([1, 2, 3, 4, 2, 3, 1]) == [("about", 0, 0), (".5 .", 1, 5), ("about", 6, 6)]
    assert Speller(tokens, plain=True).text([2, 3, 4]) == ".5"
