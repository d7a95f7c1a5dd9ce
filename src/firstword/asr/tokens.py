"""Text to token ids: characters, or SentencePiece pieces."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Protocol

import sentencepiece

from firstword.data.text import as_spoken
from firstword.runtime.asr.text import BLANK, WORD_MARK
from firstword.runtime.errors import FirstwordError, first_line

BLANK_TOKEN, UNKNOWN_TOKEN = "<blk>", "<unk>"
_UNKNOWN = 1


def is_unknown(token: str) -> bool:
    return token.lower() == UNKNOWN_TOKEN


class Tokenizer(Protocol):
    """A vocabulary, and the rule that turns text into its token ids."""

    tokens: list[str]
    """The blank comes first, special tokens stand in angle brackets, and "▁" is the space."""

    def encode(self, text: str) -> list[int]: ...


class CharacterTokenizer:
    """A tokenizer with one token for each character."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens
        self._ids = {token: index for index, token in enumerate(tokens)}

    @classmethod
    def learn(cls, texts: Iterable[str]) -> CharacterTokenizer:
        seen = {char for text in texts for char in as_spoken(text).replace(" ", WORD_MARK)}
        return cls([BLANK_TOKEN, UNKNOWN_TOKEN, *sorted(seen)])

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(char, _UNKNOWN) for char in as_spoken(text).replace(" ", WORD_MARK)]


class PieceTokenizer:
    """A tokenizer of word pieces, from a serialised SentencePiece model."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.tokens = [self._processor.id_to_piece(index) for index in range(len(self._processor))]

    @classmethod
    def learn(cls, texts: Iterable[str], size: int) -> PieceTokenizer:
        """At most `size` byte-pair pieces. On a small vocabulary, unigram pieces break even common words up."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=map(as_spoken, texts),
                model_writer=model,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",
                pad_id=BLANK,
                pad_piece=BLANK_TOKEN,
                unk_id=_UNKNOWN,
                bos_id=-1,
                eos_id=-1,
                num_threads=1,  # the pieces depend on the number of threads
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            reason = first_line(error).rpartition("] ")[2].partition(". Increase")[0]
            raise FirstwordError(
                f"cannot learn {size} pieces from these transcripts ({reason}): "
                "raise tokens.size, or set tokens.kind=characters"
            ) from error
        return cls(model.getvalue())

    def encode(self, text: str) -> list[int]:
        return list(self._processor.encode(as_spoken(text)))
