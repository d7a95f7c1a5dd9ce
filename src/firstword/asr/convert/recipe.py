"""Every setting of a conversion. docs/recipes.md explains each."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from firstword.asr.convert.degradation import ExcerptAugment
from firstword.asr.models.attention import Chunking
from firstword.asr.recipe import ExportSettings, check_chunks, check_tab
from firstword.losses.delayed import Direction
from firstword.runtime.bundle import Decoding
from firstword.runtime.errors import FirstwordError
from firstword.runtime.networks import ParakeetConfig
from firstword.settings import Settings
from firstword.training.recipe import RECIPES, RecipeFile, TrainSettings

WindowMs = Annotated[int, Field(ge=0, le=1280)]

PUNCTUATION_WAIT_MS = 960
"""The longest that a transducer is allowed to hold back a punctuation mark."""


class ConvertDataSettings(Settings):
    """A conversion's excerpt length, the folders that it hears more often, and its validation set's size."""

    excerpt_s: float = Field(10.24, ge=2, le=60)
    repeats: dict[str, Annotated[int, Field(ge=1, le=100)]] = Field(default_factory=dict)
    valid_utterances: PositiveInt = 60


class ConvertStreamingSettings(Settings):
    """The converted model's chunk, look-ahead and left context, and whether it shows words that it may revise."""

    chunk_ms: WindowMs = 160
    lookahead_ms: WindowMs = 160
    left_context_ms: int = Field(5120, le=60_000)
    revise: bool = False

    @model_validator(mode="after")
    def _whole_chunks(self) -> ConvertStreamingSettings:
        check_chunks(self.chunk_ms, self.left_context_ms)
        if self.revise and (not self.lookahead_ms or self.lookahead_ms % self.chunk_ms):
            raise ValueError("to revise, lookahead_ms must be one or more whole chunks; or set streaming.revise=false")
        return self


class AdapterSettings(Settings):
    """What a conversion trains, low-rank adapters or whole matrices, and any earlier model that it starts from."""

    kind: Literal["low_rank", "full"] = "low_rank"
    rank: int = Field(32, ge=1, le=256)
    start: str | None = None
    frozen_int8: bool = True


class ConvertDistillSettings(Settings):
    """The settings of a conversion's loss: the delays that distillation allows, and the other terms' weights."""

    tab_ms: WindowMs = 160
    min_delay_ms: WindowMs = 0
    direction: Direction = "teacher_student"
    ctc_weight: NonNegativeFloat = 1.5
    band_weight: NonNegativeFloat = 4.0
    token_weight: NonNegativeFloat = 2.0
    provisional_weight: NonNegativeFloat = 0.5
    hidden_weight: NonNegativeFloat = 4.0
    hidden_every: PositiveInt = 3
    hidden_depth: float = Field(1.0, gt=0, le=1)

    @model_validator(mode="after")
    def _ordered(self) -> ConvertDistillSettings:
        check_tab(self.min_delay_ms, self.tab_ms)
        return self


class ConvertExportSettings(ExportSettings):
    """How a converted model's weights are stored, and whether its bundle also gets a float32 graph."""

    float32: bool = False


class ConvertRecipe(RecipeFile):
    """Every setting of a conversion."""

    built_in = RECIPES / "convert"

    seed: NonNegativeInt = 0
    data: ConvertDataSettings = ConvertDataSettings()
    streaming: ConvertStreamingSettings = ConvertStreamingSettings()
    adapters: AdapterSettings = AdapterSettings()
    augment: ExcerptAugment = ExcerptAugment()
    distill: ConvertDistillSettings = ConvertDistillSettings()
    train: TrainSettings = TrainSettings(
        steps=330,
        batch_seconds=10.24,
        learning_rate=0.007,
        warmup_steps=10,
        weight_decay=0,
        clip=1,
        validations=4,
        average=1,
    )
    export: ConvertExportSettings = ConvertExportSettings()
    decoding: Decoding = Decoding()
    licences: list[str] = Field(default_factory=list)

    @property
    def rank(self) -> int | None:
        return self.adapters.rank if self.adapters.kind == "low_rank" else None

    def flush_ms(self, network: ParakeetConfig) -> int:
        """The silence that ends a stream: the delay that training allows, and 400 ms for a token later still."""
        return max(self.distill.tab_ms + 400, PUNCTUATION_WAIT_MS if network.transducer else 0)

    def chunking(self, network: ParakeetConfig) -> Chunking:
        """The streaming sizes in frames. Only the teacher knows its frame, so the times are checked here."""
        streaming, frame_ms = self.streaming, network.frame_ms
        if streaming.revise and not network.transducer:
            raise FirstwordError("streaming.revise is for transducers, and this model has a CTC head")
        times = {f"streaming.{key}": value for key, value in streaming if key.endswith("_ms")} | {
            "distill.tab_ms": self.distill.tab_ms,
            "distill.min_delay_ms": self.distill.min_delay_ms,
        }
        for key, value in times.items():
            if value % frame_ms:
                raise FirstwordError(f"{key} must be a multiple of this model's {frame_ms} ms frame, not {value}")
        chunk, left, lookahead = (
            ms // frame_ms for ms in (streaming.chunk_ms, streaming.left_context_ms, streaming.lookahead_ms)
        )
        return Chunking(chunk, left, lookahead, streaming.revise)
