"""The sizes of a network."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt, model_validator


class Settings(BaseModel):
    """Frozen, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    return min(ends), max(ends)


Range = Annotated[tuple[float, float], AfterValidator(_ordered)]
"""Two ends, in either order."""


class EncoderConfig(Settings):
    blocks: PositiveInt = 6
    width: PositiveInt = 144
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 576
    subsampling_channels: PositiveInt = 32
    kernel: int = Field(8, ge=2)
    convolution: Literal["causal", "centred"] = "causal"
    convolution_norm: Literal["layer", "frozen_batch", "none"] = "layer"
    dropout: float = Field(0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> EncoderConfig:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        return self

    @property
    def history(self) -> int:
        """The earlier frames that the convolution reads."""
        return self.kernel // 2 if self.convolution == "centred" else self.kernel - 1


class DecoderConfig(Settings):
    """The attention decoder has the encoder's width, heads and dropout."""

    blocks: int = Field(1, ge=0)
    """In each direction. With 0 there is no decoder, and no rescoring."""
    feed_forward: PositiveInt = 576


class NetworkConfig(Settings):
    classes: PositiveInt
    encoder: EncoderConfig
    decoder: DecoderConfig


class ParakeetConfig(Settings):
    classes: PositiveInt
    encoder: EncoderConfig
    mels: PositiveInt
    preemphasis: float
    subsampling: PositiveInt
    """Filterbank frames to an encoder frame: a power of two."""

    @property
    def frame_ms(self) -> int:
        return 10 * self.subsampling
