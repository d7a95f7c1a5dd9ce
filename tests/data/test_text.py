import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.asr.tokens import CharacterTokenizer, PieceTokenizer
from firstword.data.text import normalise
from firstword.runtime.asr.text import Speller


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Hello,\tWORLD!\u00a0'Don’t' re-enter. ", "hello world don't re enter"),
        ("你好， 世界 。ＡＢＣ好", "你好世界 abc 好"),
        ("Café soft\u00adware", "café software"),
    ],
)
def test_normalising(text, expected):
    assert normalise(text) == expected


@pytest.mark.parametrize(
    "learn", [CharacterTokenizer.learn, lambda texts: PieceTokenizer.learn(texts, 40)], ids=["chars", "pieces"]
)
def test_tokens_spell_the_normalised_text_back(learn):
    tokenizer = learn(["The cat's hat, that sat.", "我 用 chat 写 你好"] * 3)
    assert tokenizer.tokens[:2] == ["<blk>", "<unk>"]

    @given(st.text("The cat's,我用写你好", max_size=20))
    def check(text):
        assert 0 not in tokenizer.encode(text)
        assert Speller(tokenizer.tokens).text(tokenizer.encode(text)) == normalise(text)

    check()


def test_too_few_pieces_is_a_clear_error():
    with pytest.raises(FirstwordError, match=r"raise tokens\.size"):
        PieceTokenizer.learn(["the quick brown fox"], 5)
