"""What a training command was asked to do, with its corpora read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from firstword.data.corpus import read_corpus
from firstword.data.index import Entry, Index
from firstword.data.left_out import LeftOut
from firstword.data.published import corpus_paths
from firstword.data.text import split_words
from firstword.data.tokens import Characters, Pieces, Tokenizer
from firstword.data.utterance import Utterance
from firstword.loading import is_hub_name
from firstword.pipeline.preparation import prepare
from firstword.pipeline.provenance import identity_of
from firstword.pipeline.run_folder import claimed, digest, flattened
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.teachers.base import Teacher
from firstword.training.convert_recipe import ConvertRecipe
from firstword.training.recipe import Recipe
from firstword.training.selection import decodable, in_pieces, usable

Kind = TypeVar("Kind", Recipe, ConvertRecipe)

_LOCAL_SETTINGS: dict[str, Any] = {"data": {"workers"}, "distill": {"cache_file"}, "train": {"accumulate"}}
"""They concern this machine, not the result."""
_TEXTS_FOR_TOKENS = 300_000


@dataclass(frozen=True)
class Job(Generic[Kind]):
    recipe: Kind
    corpus: Index
    valid: dict[Utterance, float]
    """With each utterance's seconds."""
    out: Path

    @classmethod
    def read(cls, recipe: Kind, train: Sequence[Path], valid: Path | None, out: Path, has_teacher: bool) -> Job[Kind]:
        data = recipe.data if isinstance(recipe, Recipe) else None

        def select(listed: Iterable[Utterance], left_out: LeftOut, cut: bool = True) -> Iterator[Entry]:
            return usable(listed, left_out, data, has_teacher, cut) if data else in_pieces(listed, left_out)

        train, valid, _ = corpus_paths(recipe.corpus if isinstance(recipe, Recipe) else None, train, valid)
        own = None
        if valid:
            entries = select(read_corpus(valid, "dev"), LeftOut("validation", 0), cut=False)
            own = {entry.utterance: entry.seconds for entry in entries}
        corpus = prepare(train, own, select, repr(data and (data.transcripts, data.max_seconds, has_teacher)))
        if shared := corpus.facts.shared:
            note(f"{shared} validation utterances are also trained on, so the validation figures show the fit only")
        if not has_teacher and len(corpus.whole) < max(corpus.facts.cut_recordings, 1):
            raise FirstwordError(
                "most recordings are longer than data.max_seconds, and only a --teacher can label their pieces"
            )
        if own is None:
            own = {entry.utterance: entry.seconds for entry in corpus.valid.spread(recipe.data.valid_utterances)}
        listed, count = list(own), min(len(own), recipe.data.valid_utterances)
        validation = decodable([listed[index * len(listed) // count] for index in range(count)], "validation")
        return cls(recipe, corpus, {utterance: own[utterance] for utterance in validation}, out)

    @property
    def hours(self) -> float:
        return round(self.corpus.facts.seconds / 3600, 3)

    @contextmanager
    def claim(
        self, command: str, teacher: Teacher | None = None, inputs: dict[str, str] | None = None
    ) -> Iterator[None]:
        """Hold the output folder, which must be free or this same run's."""
        with claimed(self.out, self._identity(command, teacher) | (inputs or {})):
            count, minutes = len(self.corpus.train), self.corpus.facts.seconds / 60
            note(f"{count} utterances to train on ({minutes:.1f} minutes), {len(self.valid)} to validate on")
            yield

    @property
    def settings(self) -> dict[str, Any]:
        settings = self.recipe.model_dump(mode="json", exclude=_LOCAL_SETTINGS)
        if isinstance(self.recipe, ConvertRecipe) and (start := self.recipe.adapters.start):
            settings["adapters"]["start"] = start if is_hub_name(start) else Path(start).name  # no local path
        return settings

    def _identity(self, command: str, teacher: Teacher | None) -> dict[str, Any]:
        identity: dict[str, Any] = {
            "command": command,
            "--teacher": identity_of(teacher),
            "--train": self.corpus.facts.digest,
            "the pieces of long recordings": self.corpus.facts.pieces,
            "--valid": digest(self.valid),
        }
        return identity | flattened(self.settings)

    def learn_tokens(self: Job[Recipe]) -> Tokenizer:
        whole, tokens = self.corpus.whole, self.recipe.tokens
        texts = [entry.utterance.text or "" for entry in whole.spread(_TEXTS_FOR_TOKENS)]
        if len(texts) < len(whole):
            texts += self.corpus.facts.alphabet
        if not any(map(split_words, texts)):
            raise FirstwordError("the training transcripts hold no words")
        return Characters.learn(texts) if tokens.kind == "characters" else Pieces.learn(texts, tokens.size)
