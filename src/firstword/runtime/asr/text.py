"""How tokens make words, and words make text."""

from __future__ import annotations

import re
import unicodedata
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
_MAYBE_PUNCTUATION = re.compile(r"(?!%|(?<=\w)['’]\w|(?<=\d)[.,:/]\d|(?<!\w)[-.]\d)[^\w\s]")
_MARKS = re.compile(f"{WORD_MARK}?[.,!?:;…。，、！？：；]+")
_SENTENCE_ENDS = ".!?。！？"
find_words = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+").findall
"""A text's words as they are written, of which each unspaced character is one."""
is_special = re.compile("<.+>").fullmatch
"""A token such as `<unk>`, which spells nothing."""


def is_punctuation(token: str) -> bool:
    """Whether a token is only the marks that end a clause or a sentence."""
    return bool(_MARKS.fullmatch(token))


def join_words(words: Iterable[str]) -> str:
    """Join words with spaces, except between characters of Chinese or Japanese."""
    return _SPACE_BETWEEN_UNSPACED.sub("", " ".join(words))


def append_word(text: str, word: str) -> str:
    """Add a word to `text` as `join_words` would, without reading `text` again."""
    return text[:-1] + join_words([text[-1], word]) if text else word


def plain_words(text: str) -> list[str]:
    """Text as words with no capitals or punctuation, but for what a word or a number needs: don't, 3.5, -2, 10%."""

    def unless_punctuation(found: re.Match[str]) -> str:
        return " " if unicodedata.category(found[0]).startswith("P") else found[0]

    return _MAYBE_PUNCTUATION.sub(unless_punctuation, text.lower()).split()


class Speller:
    """Spells token ids as words. A punctuation mark is part of the word before it, and with none is dropped."""

    def __init__(self, tokens: Sequence[str], plain: bool = False) -> None:
        self._plain = plain
        self._pieces = [
            [
                (piece, bool(_UNSPACED.match(piece)), is_punctuation(piece))
                for piece in _PIECE.findall(token)
                if not is_special(token)
            ]
            for token in tokens
        ]
        self.is_punctuation = list(map(is_punctuation, tokens))
        self.ends_sentence = [is_punctuation(token) and token[-1] in _SENTENCE_ENDS for token in tokens]

    def words(self, ids: Iterable[int]) -> list[tuple[str, int, int]]:
        """Each word, with the positions in `ids` of its first and last token."""
        words: list[tuple[str, int, int]] = []
        open_word = spaced = False
        space_at, before_point = 0, None
        for position, token in enumerate(ids):
            for piece, unspaced, is_mark in self._pieces[token]:
                if piece == WORD_MARK:
                    open_word, spaced, space_at, before_point = False, True, position, None
                    continue
                if before_point is not None and not is_mark:  # the point began a word, as in .5
                    words[-1:] = [*before_point, (".", space_at, position)]
                    open_word = True
                before_point = words[-1:] if spaced and piece == "." else None
                if words and (is_mark or (open_word and not unspaced)):
                    text, first, _ = words[-1]
                    words[-1] = (f"{text} {piece}" if spaced else text + piece, first, position)  # French has "oui ?"
                elif not is_mark:
                    words.append((piece, position, position))
                    open_word = not unspaced
                spaced = False
        if self._plain:
            return [(part, first, last) for text, first, last in words for part in plain_words(text)]
        return words

    def text(self, ids: Iterable[int]) -> str:
        return join_words(word for word, _, _ in self.words(ids))
