"""The settings that a new student's recipe and a conversion's share."""

from __future__ import annotations

from pydantic import (
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from firstword.runtime.packed import WeightBits
from firstword.settings import Settings


def check_chunks(chunk_ms: int, left_context_ms: int) -> None:
    """Refuse a left context that is not a whole number of chunks."""
    if not 0 < chunk_ms <= left_context_ms or left_context_ms % chunk_ms:
        raise ValueError(f"left_context_ms ({left_context_ms}) must be a multiple of chunk_ms ({chunk_ms}), above 0")


def check_tab(min_delay_ms: int, tab_ms: int) -> None:
    """Refuse a least delay that lies beyond the Temporal Alignment Buffer (TAB)."""
    if min_delay_ms > tab_ms:
        raise ValueError(f"min_delay_ms ({min_delay_ms}) must not exceed tab_ms ({tab_ms})")


class DataSettings(Settings):
    """Which utterances a run uses, and how many processes load them."""

    transcripts: bool = True
    max_seconds: PositiveFloat = 40.0
    valid_utterances: PositiveInt = 300
    workers: NonNegativeInt = 0


class ExportSettings(Settings):
    """How the trained model's weights are stored in its bundle."""

    weight_bits: WeightBits | None = None
    """By the model's size if not given."""
