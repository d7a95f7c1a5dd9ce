"""What a training command was asked to do, with its corpora read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from firstword.data.corpus import hold_out, read_corpus
from firstword.data.text import split_words
from firstword.data.tokens import Characters, Pieces, Tokenizer
from firstword.data.utterance import Utterance
from firstword.loading import is_hub_name
from firstword.pipeline.provenance import identity_of
from firstword.pipeline.run_folder import claimed, digest, flattened
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.teachers.base import Teacher
from firstword.training.convert_recipe import ConvertRecipe
from firstword.training.recipe import Recipe
from firstword.training.selection import decodable, in_pieces, usable

Kind = TypeVar("Kind", Recipe, ConvertRecipe)

_LOCAL_SETTINGS: dict[str, Any] = {"data": {"workers"}, "distill": {"cache_file"}}
"""They concern this machine, not the result."""


@dataclass(frozen=True)
class Job(Generic[Kind]):
    recipe: Kind
    train: dict[Utterance, float]
    """With each utterance's seconds."""
    valid: dict[Utterance, float]
    out: Path

    @classmethod
    def read(cls, recipe: Kind, train: Sequence[Path], valid: Path | None, out: Path, has_teacher: bool) -> Job[Kind]:
        def lengths(listed: list[Utterance], purpose: str) -> dict[Utterance, float]:
            if isinstance(recipe, ConvertRecipe):
                return in_pieces(listed, purpose)
            return usable(listed, purpose, recipe.data, has_teacher)

        seconds = lengths([utterance for path in train for utterance in read_corpus(path, "train")], "training")
        if valid is None:
            training, validation = hold_out(list(seconds))
        else:
            own = lengths(read_corpus(valid, "dev"), "validation")
            training, validation, seconds = list(seconds), list(own), seconds | own
            if shared := len({u.source for u in training} & {u.source for u in validation}):
                note(f"{shared} validation utterances are also trained on, so the validation figures show the fit only")
        count = min(len(validation), recipe.data.valid_utterances)
        validation = decodable([validation[index * len(validation) // count] for index in range(count)], "validation")
        return cls(recipe, {u: seconds[u] for u in training}, {u: seconds[u] for u in validation}, out)

    @contextmanager
    def claim(
        self, command: str, teacher: Teacher | None = None, inputs: dict[str, str] | None = None
    ) -> Iterator[None]:
        """Hold the output folder, which must be free or this same run's."""
        with claimed(self.out, self._identity(command, teacher) | (inputs or {})):
            minutes = sum(self.train.values()) / 60
            note(f"{len(self.train)} utterances to train on ({minutes:.1f} minutes), {len(self.valid)} to validate on")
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
            "--train": digest(self.train),
            "--valid": digest(self.valid),
        }
        return identity | flattened(self.settings)

    def learn_tokens(self: Job[Recipe]) -> Tokenizer:
        texts, tokens = [utterance.text or "" for utterance in self.train], self.recipe.tokens
        if not any(map(split_words, texts)):
            raise FirstwordError("the training transcripts hold no words")
        return Characters.learn(texts) if tokens.kind == "characters" else Pieces.learn(texts, tokens.size)
