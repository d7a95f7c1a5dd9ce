"""The sizes of each kind of network, as recipes set them and manifests store them. Fields keep their names."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from firstword.runtime.frozen import Frozen

FAST_BLOCKS = 2
"""How many of a plain keyword student's blocks run at every step."""


class EncoderConfig(Frozen):
    """The sizes of a Conformer encoder, and its kind of convolution."""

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


class DecoderConfig(Frozen):
    """The sizes of the attention decoder that rescores. It has the encoder's width, heads and dropout."""

    blocks: int = Field(1, ge=0)
    """In each direction. With 0 there is no decoder, and no rescoring."""
    feed_forward: PositiveInt = 576


class NetworkConfig(Frozen):
    """The sizes of a CTC and attention recogniser: a Conformer encoder, and its decoder."""

    classes: PositiveInt
    encoder: EncoderConfig
    decoder: DecoderConfig


class TransducerConfig(Frozen):
    """The sizes of a transducer's predictor, an LSTM, and of its joint network."""

    width: PositiveInt
    layers: PositiveInt
    durations: list[NonNegativeInt]
    """The frames that the offline model can choose to move on by. Empty for a plain RNN-T."""
    max_tokens_per_frame: PositiveInt


class ParakeetConfig(Frozen):
    """The sizes of a Parakeet network, and the settings of its front end."""

    classes: PositiveInt
    encoder: EncoderConfig
    mels: PositiveInt
    preemphasis: float
    subsampling: PositiveInt
    """Filterbank frames to an encoder frame: a power of two."""
    transducer: TransducerConfig | None = None
    """None for a CTC head."""

    @property
    def frame_ms(self) -> int:
        return 10 * self.subsampling

    @property
    def head_outputs(self) -> int:
        """The size of what the layer after the encoder gives: the joint network's input, or the CTC classes."""
        return self.transducer.width if self.transducer else self.classes


class StudentConfig(Frozen):
    """The kind and sizes of a keyword student, a causal convolutional network."""

    kind: Literal["residual", "plain"] = "residual"
    width: PositiveInt = 64
    blocks: int = Field(5, ge=1, le=32)
    hidden: PositiveInt = 112
    patch_channels: PositiveInt = 16

    @model_validator(mode="after")
    def _can_hear_far_enough(self) -> StudentConfig:
        if self.kind == "plain" and self.blocks < FAST_BLOCKS + 2:
            raise ValueError(f"a plain student needs {FAST_BLOCKS + 2} blocks or more to span a word")
        return self
