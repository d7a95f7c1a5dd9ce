"""What a training command was asked to do, for either task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from firstword.progress import note
from firstword.training import hub_revisions, processes
from firstword.training.provenance import TeacherIdentity, identity_of
from firstword.training.recipe import RecipeFile
from firstword.training.run_folder import claimed, flattened

Kind = TypeVar("Kind", bound=RecipeFile)


@dataclass(frozen=True)
class Job(ABC, Generic[Kind]):
    """A training job: a recipe, the corpora that were read for it, and the folder that its run writes to."""

    recipe: Kind
    out: Path

    local_settings: ClassVar[dict[str, Any]] = {"data": {"workers"}, "train": {"accumulate"}}
    """They concern this machine, not the result."""

    def __post_init__(self) -> None:
        hub_revisions.recall(self.out)

    @abstractmethod
    def data_identity(self) -> dict[str, Any]:
        """A digest of each corpus, under the option that gave it."""

    @abstractmethod
    def data_summary(self) -> list[str]:
        """Lines that tell the user how much there is to train and to validate on."""

    @property
    def settings(self) -> dict[str, Any]:
        """The recipe as it is stored: without what concerns this machine."""
        return self.recipe.model_dump(mode="json", exclude=self.local_settings)

    def identity(self, command: str, teacher: TeacherIdentity | None) -> dict[str, Any]:
        """All that the run's result depends on."""
        return {"command": command, "--teacher": identity_of(teacher)} | self.data_identity() | flattened(self.settings)

    @contextmanager
    def claim(
        self, command: str, teacher: TeacherIdentity | None = None, inputs: dict[str, str] | None = None
    ) -> Iterator[None]:
        """Hold the output folder, which must be free or this same run's. `inputs` add to the run's identity."""
        identity = self.identity(command, teacher) | (inputs or {})
        del teacher  # or its gigabytes would be held until the run ends
        with claimed(self.out, identity):
            if processes.is_first():
                hub_revisions.store(self.out)
            for line in self.data_summary():
                note(line)
            yield
