"""Every setting of a run that trains a new student. docs/recipes.md explains each."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.models.attention import Chunking
from firstword.asr.models.frontend import FRAME_MS
from firstword.asr.recipe import DataSettings, ExportSettings, check_chunks, check_tab
from firstword.asr.student.augmentation import StudentAugment
from firstword.data.published import AsrCorpusName
from firstword.losses.delayed import Direction
from firstword.runtime.bundle import Decoding
from firstword.runtime.networks import DecoderConfig, EncoderConfig
from firstword.settings import Settings
from firstword.training.recipe import RECIPES, RecipeFile, TrainSettings


def _whole_frames(milliseconds: int) -> int:
    if milliseconds % FRAME_MS:
        raise ValueError(f"must be a multiple of the {FRAME_MS} ms frame, not {milliseconds}")
    return milliseconds


FramesMs = Annotated[int, Field(ge=0, le=60_000), AfterValidator(_whole_frames)]


class VocabularySettings(Settings):
    """Settings for the vocabulary that is learned from the transcripts, when no pretrained teacher brings its own."""

    kind: Literal["characters", "sentencepiece"] = "characters"
    size: int = Field(500, ge=4)


class StreamingSettings(Settings):
    """The student's chunk and left context, and whether training varies the chunk."""

    chunk_ms: FramesMs = 40
    left_context_ms: FramesMs = 2560
    dynamic_chunks: bool = False

    @model_validator(mode="after")
    def _whole_chunks(self) -> StreamingSettings:
        check_chunks(self.chunk_ms, self.left_context_ms)
        return self

    @property
    def chunking(self) -> Chunking:
        return Chunking(self.chunk_ms // FRAME_MS, self.left_context_ms // FRAME_MS)


class LossSettings(Settings):
    """The weights of the loss's terms other than distillation, and label smoothing."""

    ctc_weight: float = Field(0.3, gt=0, le=1)
    """The paper's lambda; the attention decoder has the rest."""
    reverse_weight: float = Field(0.3, ge=0, le=1)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    letter_weight: NonNegativeFloat = 0.0
    peak_first_weight: NonNegativeFloat = 0.0


class DistillSettings(Settings):
    """The settings of Delayed-KD, and of the cache of the teacher's outputs."""

    weight: NonNegativeFloat = 0.2
    """The paper's alpha."""
    tab_ms: FramesMs = 80
    min_delay_ms: FramesMs = 0
    direction: Direction = "teacher_student"
    cache: bool = True
    cache_file: str | None = None
    cache_top_k: PositiveInt = 8

    @model_validator(mode="after")
    def _ordered(self) -> DistillSettings:
        check_tab(self.min_delay_ms, self.tab_ms)
        return self


class TeacherSettings(Settings):
    """How the teacher that we train differs from the student."""

    steps: PositiveInt | None = None
    convolution: Literal["causal", "centred"] = "centred"
    dynamic_chunks: bool = False


class StudentRecipe(RecipeFile):
    """Every setting of a run that trains a new student."""

    built_in = RECIPES

    seed: NonNegativeInt = 0
    corpus: AsrCorpusName | None = None
    data: DataSettings = DataSettings()
    tokens: VocabularySettings = VocabularySettings()
    encoder: EncoderConfig = EncoderConfig()
    decoder: DecoderConfig = DecoderConfig()
    streaming: StreamingSettings = StreamingSettings()
    augment: StudentAugment = StudentAugment()
    loss: LossSettings = LossSettings()
    distill: DistillSettings = DistillSettings()
    train: TrainSettings = TrainSettings()
    teacher: TeacherSettings = TeacherSettings()
    export: ExportSettings = ExportSettings()
    decoding: Decoding = Decoding()
    licences: list[str] = Field(default_factory=list)

    @classmethod
    def related_kinds(cls) -> dict[type[RecipeFile], str]:
        return {ConvertRecipe: "it is a conversion's: use --recipe convert, or begin the file with `base: convert`"}

    @model_validator(mode="after")
    def _student_can_stream(self) -> StudentRecipe:
        if self.encoder.convolution != "causal":
            raise ValueError("encoder.convolution: a student's must be causal; teacher.convolution sets the teacher's")
        return self

    @model_validator(mode="after")
    def _rescoring_uses_what_is_trained(self) -> StudentRecipe:
        if self.decoder.blocks and self.loss.ctc_weight == 1:
            raise ValueError("loss.ctc_weight=1 leaves the decoder untrained; set decoder.blocks=0 with it")
        if self.decoder.blocks and self.loss.reverse_weight in {0, 1} - {self.decoding.reverse_weight}:
            raise ValueError("loss.reverse_weight leaves one direction untrained; set decoding.reverse_weight to match")
        return self

    @property
    def flush_ms(self) -> int:
        """The silence that ends a stream, so that its last tokens come out.

        It is the delay that training allows, and 400 ms for a teacher, or an undistilled student, that fires late.
        """
        return self.distill.tab_ms + 400
