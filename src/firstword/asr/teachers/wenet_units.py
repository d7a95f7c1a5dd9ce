"""A WeNet model's tokens."""

from __future__ import annotations

import re
from pathlib import Path

import sentencepiece

from firstword.asr.tokens import BLANK_TOKEN, is_unknown
from firstword.data.text import normalise
from firstword.files import read_lines
from firstword.progress import note
from firstword.runtime.asr.text import UNSPACED, WORD_MARK, is_special
from firstword.runtime.errors import FirstwordError

_RUN = re.compile(f"([{UNSPACED}])|[^\\s{UNSPACED}]+")


class Units:
    """A tokenizer over WeNet's units.txt.

    Words are split by the folder's SentencePiece model, or else into the longest units.
    """

    def __init__(self, folder: Path) -> None:
        self.tokens = [BLANK_TOKEN, *_read_units(folder / "units.txt")[1:]]
        self._ids = {token: index for index, token in enumerate(self.tokens) if not is_special(token)}
        self._unknown = [index for index, token in enumerate(self.tokens) if is_unknown(token)][:1]
        self._upper_case = "".join(self._ids).isupper()
        self._longest = max(map(len, self._ids), default=1)
        self._marks_words = any(token.startswith(WORD_MARK) and token != WORD_MARK for token in self._ids)
        model = min(folder.glob("*.model"), default=None) if self._marks_words else None
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model.read_bytes()) if model else None
        if self._marks_words and not model:
            note(f"{folder} has no SentencePiece .model, so transcripts may be split otherwise than WeNet did")

    def encode(self, text: str) -> list[int]:
        ids: list[int] = []
        text = normalise(text).upper() if self._upper_case else normalise(text)
        for run in _RUN.finditer(text):
            is_marked = self._marks_words or (WORD_MARK in self._ids and run.start() and text[run.start() - 1] == " ")
            if self._pieces and not run[1]:
                units = self._pieces.encode(run[0], out_type=str)
            else:
                units = self._split(WORD_MARK + run[0] if is_marked and not run[1] else run[0])
            for unit in units:
                ids += [self._ids[unit]] if unit in self._ids else self._unknown
        return ids

    def _split(self, word: str) -> list[str]:
        units = []
        while word:
            size = next((size for size in range(self._longest, 1, -1) if word[:size] in self._ids), 1)
            units.append(word[:size])
            word = word[size:]
        return units


def _read_units(path: Path) -> list[str]:
    units = {}
    for number, line in read_lines(path):
        token, *index = line.rsplit(maxsplit=1)
        if not (index and index[0].isdecimal()):
            raise FirstwordError(f"{path}, line {number}: expected a token and its number")
        units[int(index[0])] = token
    if sorted(units) != list(range(len(units))):
        raise FirstwordError(f"{path}: the tokens must be numbered from 0, with none left out")
    return [units[index] for index in range(len(units))]
