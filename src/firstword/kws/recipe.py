"""Every setting of a keyword run. docs/recipes.md explains each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from firstword.data.published import KwsCorpusName
from firstword.kws.data.mixing import ClipAugment, MixSettings
from firstword.kws.data.stream import USUAL_SNR_DB
from firstword.runtime.networks import StudentConfig
from firstword.runtime.samples import SAMPLE_RATE
from firstword.settings import Range, Settings
from firstword.training.recipe import RECIPES, RecipeFile, TrainSettings
from firstword.training.recipe_files import read_recipe


class KwsDataSettings(Settings):
    """A keyword recipe's `data` section: which negatives are used, and how batches are loaded and mined."""

    homophones: list[str] = Field(default_factory=list)
    negative_hours: PositiveFloat = 20.0
    echo: int = Field(2, ge=1, le=16)
    mining_rounds: NonNegativeInt = 6
    workers: NonNegativeInt = 0


class KwsDistillSettings(Settings):
    """A keyword recipe's `distill` section: the weight and the settings of each distillation term.

    A method is a set of these weights. The defaults are the paper's "Ours-Bi".
    """

    logit: NonNegativeFloat = 0.5
    relation: NonNegativeFloat = 1.0
    bidirectional: NonNegativeFloat = 0.3
    future_free: NonNegativeFloat = 0.0
    feature: NonNegativeFloat = 0.0
    inter_sample: NonNegativeFloat = 0.0
    temperature: PositiveFloat = 4.0
    steps_per_second: int = Field(24, ge=1, le=100)
    """The paper's L, for a clip of one second."""
    share: float = Field(0.125, gt=0, le=1)

    def steps(self, samples: int) -> int:
        """The paper's L for a clip of `samples`: the length that features are pooled to."""
        return max(round(self.steps_per_second * samples / SAMPLE_RATE), 1)

    @property
    def weights(self) -> dict[str, float]:
        """The weights of the terms in use, by name."""
        terms = self.model_dump(exclude={"temperature", "steps_per_second", "share"})
        return {term: weight for term, weight in terms.items() if weight}


class KwsTeacherSettings(Settings):
    """A keyword recipe's `teacher` section: the pretrained encoder, and how it is fine-tuned."""

    model: str | None = "openai/whisper-tiny"
    steps: PositiveInt = 300
    batch_seconds: PositiveFloat = 36.0
    learning_rate: PositiveFloat = 2e-4


class CalibrationSettings(Settings):
    """A keyword recipe's `calibration` section: the false-alarm rate to set the threshold for, and in what noise."""

    false_alarms_per_hour: PositiveFloat = 0.5
    snr_db: Range = USUAL_SNR_DB


def _joined(keywords: object) -> object:
    return ",".join(map(str, keywords)) if isinstance(keywords, list) else keywords


class KwsRecipe(RecipeFile):
    """Every setting of a run that trains a keyword spotter."""

    built_in = RECIPES / "kws"

    seed: NonNegativeInt = 0
    corpus: KwsCorpusName | None = None
    keywords: Annotated[str | None, BeforeValidator(_joined)] = None
    data: KwsDataSettings = KwsDataSettings()
    student: StudentConfig = StudentConfig()
    mix: MixSettings = MixSettings()
    augment: ClipAugment = ClipAugment()
    distill: KwsDistillSettings = KwsDistillSettings()
    train: TrainSettings = TrainSettings(
        steps=5000, batch_seconds=64, learning_rate=0.007, warmup_steps=200, validations=5, average=1
    )
    teacher: KwsTeacherSettings = KwsTeacherSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    licences: list[str] = Field(default_factory=list)

    @property
    def fine_tuning(self) -> TrainSettings:
        """The training loop's settings for the teacher: `train`, overridden by the `teacher` section."""
        overrides = self.teacher.model_dump(exclude={"model"})
        return self.train.model_copy(update=overrides | {"optimizer": "adamw", "validations": 3, "average": 1})


def load_kws_recipe(name: str, settings: Sequence[str] = (), steps: int | None = None) -> KwsRecipe:
    return read_recipe(KwsRecipe, name, settings, steps)
