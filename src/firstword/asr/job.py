"""What a training command was asked to do, with its corpora read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.preparation import prepare
from firstword.asr.selection import in_pieces, usable
from firstword.asr.student.recipe import StudentRecipe
from firstword.asr.tokens import CharacterTokenizer, PieceTokenizer, Tokenizer
from firstword.data.corpus import read_corpus
from firstword.data.index import Entry, Index
from firstword.data.left_out import LeftOut
from firstword.data.pieces import decodable, evenly_spaced
from firstword.data.published import corpus_paths
from firstword.data.sound_digest import sound_digest
from firstword.data.text import split_words, unspoken_parts
from firstword.data.utterance import Utterance
from firstword.loading import is_hub_name
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.training.job import Job
from firstword.training.run_folder import digest

Kind = TypeVar("Kind", StudentRecipe, ConvertRecipe)

_TEXTS_FOR_TOKENS = 300_000
_FEW_MINUTES = 120


@dataclass(frozen=True)
class AsrJob(Job[Kind]):
    """A job that trains or converts a recogniser."""

    corpus: Index
    valid: dict[Utterance, float]
    """The validation utterances, each with its seconds."""

    local_settings = Job.local_settings | {"distill": {"cache_file"}}

    @classmethod
    def read(
        cls, recipe: Kind, train: Sequence[Path], valid: Path | None, out: Path, has_teacher: bool
    ) -> AsrJob[Kind]:
        """Read the corpora. With no validation corpus, some of the training corpus is held out."""
        data = recipe.data if isinstance(recipe, StudentRecipe) else None

        def select(listed: Iterable[Utterance], left_out: LeftOut, cut: bool = True) -> Iterator[Entry]:
            return usable(listed, left_out, data, has_teacher, cut) if data else in_pieces(listed, left_out)

        train, valid, _ = corpus_paths(recipe.corpus if isinstance(recipe, StudentRecipe) else None, train, valid)
        valid_seconds = None
        if valid:
            entries = select(read_corpus(valid, "dev"), LeftOut("validation", 0), cut=False)
            valid_seconds = {entry.utterance: entry.seconds for entry in entries}
        corpus = prepare(train, valid_seconds, select, repr(data and (data.transcripts, data.max_seconds, has_teacher)))
        if shared := corpus.facts.shared:
            note(f"{shared} validation utterances are also trained on, so the validation figures show the fit only")
        if not has_teacher and len(corpus.whole) < max(corpus.facts.cut_recordings, 1):
            raise FirstwordError(
                "most recordings are longer than data.max_seconds, and only a --teacher can label their pieces"
            )
        if valid_seconds is None:
            valid_seconds = {
                entry.utterance: entry.seconds for entry in evenly_spaced(corpus.valid, recipe.data.valid_utterances)
            }
        validation = decodable(list(evenly_spaced(list(valid_seconds), recipe.data.valid_utterances)), "validation")
        return cls(recipe, out, corpus, {utterance: valid_seconds[utterance] for utterance in validation})

    @property
    def hours(self) -> float:
        return round(self.corpus.facts.seconds / 3600, 3)

    def data_summary(self) -> list[str]:
        count = len(self.corpus.train)
        minutes = self.corpus.facts.seconds / 60
        lines = [
            f"{count} utterances to train on ({minutes:.1f} minutes), {len(self.valid)} to validate on; "
            f"{self.corpus.facts.transcribed} and {sum(each.text is not None for each in self.valid)} have text"
        ]
        if isinstance(self.recipe, StudentRecipe) and minutes < _FEW_MINUTES:
            lines.append(
                "so little audio teaches a new student only a small, fixed set of words; general speech takes hundreds "
                "of hours. With --recipe convert, a pretrained model streams after about one"
            )
        return lines

    @property
    def settings(self) -> dict[str, Any]:
        settings = super().settings
        if isinstance(self.recipe, ConvertRecipe) and (start := self.recipe.adapters.start):
            settings["adapters"]["start"] = start if is_hub_name(start) else Path(start).name  # no local path
        return settings

    def data_identity(self) -> dict[str, Any]:
        return {
            "--train": self.corpus.facts.digest,
            "the pieces of long recordings": self.corpus.facts.pieces,
            "--valid": digest(self.valid),
            "the sound in its files": self.corpus.facts.sound + sound_digest(self.valid),
        }

    def learn_tokens(self: AsrJob[StudentRecipe]) -> Tokenizer:
        """A tokenizer of the recipe's kind, learned from the training transcripts."""
        whole = self.corpus.whole
        tokens = self.recipe.tokens
        texts = [entry.utterance.text or "" for entry in evenly_spaced(whole, _TEXTS_FOR_TOKENS)]
        if len(texts) < len(whole):
            texts += self.corpus.facts.alphabet
        if unspoken := [part for text in texts for part in unspoken_parts(text)]:
            note(f"left {len(unspoken)} tags and symbols out of the vocabulary, such as {unspoken[0]!r}")
        if not any(map(split_words, texts)):
            raise FirstwordError("the training transcripts hold no words")
        return (
            CharacterTokenizer.learn(texts) if tokens.kind == "characters" else PieceTokenizer.learn(texts, tokens.size)
        )
