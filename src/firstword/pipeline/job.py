"""What a training command was asked to do, with its corpora read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firstword.data.corpus import hold_out, read_corpus
from firstword.data.text import split_words
from firstword.data.tokens import Characters, Pieces, Tokenizer
from firstword.data.utterance import Utterance
from firstword.pipeline.provenance import identity_of
from firstword.pipeline.run_folder import claimed, digest, flattened
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.teachers.base import Teacher
from firstword.training.recipe import Recipe
from firstword.training.selection import decodable, usable

_LOCAL_SETTINGS: dict[str, Any] = {"data": {"workers"}, "distill": {"cache_file"}}
"""They concern this machine, not the result."""


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    train: dict[Utterance, float]
    """With each utterance's seconds."""
    valid: dict[Utterance, float]
    out: Path

    @classmethod
    def read(cls, recipe: Recipe, train: Sequence[Path], valid: Path | None, out: Path, has_teacher: bool) -> Job:
        listed = [utterance for path in train for utterance in read_corpus(path, "train")]
        seconds = usable(listed, "training", recipe.data, has_teacher)
        if valid is None:
            training, validation = hold_out(list(seconds))
        else:
            own = usable(read_corpus(valid, "dev"), "validation", recipe.data, has_teacher)
            training, validation, seconds = list(seconds), list(own), seconds | own
            if shared := len({u.source for u in training} & {u.source for u in validation}):
                note(f"{shared} validation utterances are also trained on, so the validation figures show the fit only")
        count = min(len(validation), recipe.data.valid_utterances)
        validation = decodable([validation[index * len(validation) // count] for index in range(count)], "validation")
        return cls(recipe, {u: seconds[u] for u in training}, {u: seconds[u] for u in validation}, out)

    @contextmanager
    def claim(self, command: str, teacher: Teacher | None = None) -> Iterator[None]:
        """Hold the output folder, which must be free or this same run's."""
        with claimed(self.out, self._identity(command, teacher)):
            minutes = sum(self.train.values()) / 60
            note(f"{len(self.train)} utterances to train on ({minutes:.1f} minutes), {len(self.valid)} to validate on")
            yield

    @property
    def settings(self) -> dict[str, Any]:
        return self.recipe.model_dump(mode="json", exclude=_LOCAL_SETTINGS)

    def _identity(self, command: str, teacher: Teacher | None) -> dict[str, Any]:
        identity: dict[str, Any] = {
            "command": command,
            "--teacher": identity_of(teacher),
            "--train": digest(self.train),
            "--valid": digest(self.valid),
        }
        return identity | flattened(self.settings)

    def learn_tokens(self) -> Tokenizer:
        texts, tokens = [utterance.text or "" for utterance in self.train], self.recipe.tokens
        if not any(map(split_words, texts)):
            raise FirstwordError("the training transcripts hold no words")
        return Characters.learn(texts) if tokens.kind == "characters" else Pieces.learn(texts, tokens.size)
