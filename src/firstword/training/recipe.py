"""The settings of the training loop, which every kind of recipe has."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from firstword.settings import Settings


class TrainSettings(Settings):
    """A recipe's `train` section: the training loop's length, batch size, optimiser, schedule and validation."""

    steps: PositiveInt = 10_000
    batch_seconds: PositiveFloat = 120.0
    accumulate: int = Field(1, ge=1, le=1024)
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 4e-3
    warmup_steps: NonNegativeInt = 1000
    schedule: Literal["cosine", "inverse_sqrt"] = "cosine"
    weight_decay: NonNegativeFloat = 0.05
    clip: PositiveFloat = 5.0
    validations: PositiveInt = 20
    average: PositiveInt = 4
    precision: Literal["auto", "bfloat16", "float32"] = "auto"


RECIPES = Path(__file__).parent.parent / "recipes"


class RecipeFile(Settings):
    """The base class of recipes. Each subclass holds every setting of one kind of run."""

    built_in: ClassVar[Path]
    """The folder of this kind's built-in recipes."""

    @classmethod
    def related_kinds(cls) -> dict[type[RecipeFile], str]:
        """Kinds whose keys are easily given to this one by mistake, each with what to tell the user then."""
        return {}
