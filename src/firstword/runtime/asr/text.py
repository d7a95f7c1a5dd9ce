"""How tokens make words, and words make text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

BLANK = 0
"""Every vocabulary has the CTC blank first. It also starts and ends the attention decoder's sequences."""

WORD_MARK = "▁"
"""A token that begins with this starts a word."""

# Han characters and kana: written without spaces, so each is a word of its own.
UNSPACED = "\u3005\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_UNSPACED = re.compile(f"[{UNSPACED}]")
_SPACE_BETWEEN_UNSPACED = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")
_PIECE = re.compile(f"{WORD_MARK}|[{UNSPACED}]|[^{WORD_MARK}{UNSPACED}]+")
is_special = re.compile("<.+>").fullmatch
"""A token such as `<unk>`, which spells nothing."""


def join_words(words: Iterable[str]) -> str:
    """Join words with spaces, except between characters of Chinese or Japanese."""
    return _SPACE_BETWEEN_UNSPACED.sub("", " ".join(words))


def append_word(text: str, word: str) -> str:
    """Add a word to `text` as `join_words` would, without reading `text` again."""
    return text[:-1] + join_words([text[-1], word]) if text else word


class Speller:
    """Spells token ids as words."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self._pieces = [
            [(piece, bool(_UNSPACED.match(piece))) for piece in _PIECE.findall(token) if not is_special(token)]
            for token in tokens
        ]

    def words(self, ids: Iterable[int]) -> list[tuple[str, int, int]]:
        """Each word, with the positions in `ids` of its first and last token."""
        words: list[tuple[str, int, int]] = []
        open_word = False
        for position, token in enumerate(ids):
            for piece, unspaced in self._pieces[token]:
                if piece == WORD_MARK:
                    open_word = False
                elif open_word and not unspaced:
                    text, first, _ = words[-1]
                    words[-1] = (text + piece, first, position)
                else:
                    words.append((piece, position, position))
                    open_word = not unspaced
        return words

    def text(self, ids: Iterable[int]) -> str:
        return join_words(word for word, _, _ in self.words(ids))
