"""Reads WeNet's data.list and NeMo's manifest, which have a JSON object on each line."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from firstword.data.readers.listing import Locator, check_span
from firstword.data.utterance import Utterance
from firstword.files import read_lines
from firstword.runtime.errors import FirstwordError, first_problem


class Line(BaseModel):
    """The base class of the objects in a JSON-lines manifest.

    Keys may be in any case, and unknown ones are ignored.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {key.strip().lower(): value for key, value in fields.items() if value is not None}


Kind = TypeVar("Kind", bound=Line)


def parsed(path: Path, kind: type[Kind], hint: str) -> Iterator[tuple[int, Kind]]:
    """Yield each line's number and its object, validated as `kind`. `hint` ends the error for a bad line."""
    for number, text in read_lines(path):
        try:
            yield number, kind.model_validate_json(text)
        except ValidationError as error:
            raise FirstwordError(f"{path}, line {number}: {first_problem(error)}; {hint}") from error


class _WenetLine(Line):
    """One utterance of WeNet's data.list."""

    wav: str = Field(min_length=1)
    key: str | None = None
    txt: str | None = None
    speaker: str | None = None
    start: float = 0.0
    end: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> _WenetLine:
        check_span(self.start, self.end)
        return self


def read_data_list(path: Path) -> Iterator[Utterance]:
    find = Locator(path).find
    hint = 'each line of a data.list is like {"key": "a", "wav": "a.wav", "txt": "hello"}'
    for _, line in parsed(path, _WenetLine, hint):
        wav = find(line.wav)
        yield Utterance(line.key or wav.stem, wav, line.txt, line.speaker, line.start, line.end)


class _NemoLine(Line):
    """One utterance of a NeMo manifest."""

    audio_filepath: str = Field(min_length=1)
    text: str | None = None
    label: str | None = None
    speaker: str | None = None
    offset: float | None = Field(None, ge=0)
    duration: float | None = Field(None, ge=0)


def read_nemo(path: Path) -> Iterator[Utterance]:
    """Read a NeMo manifest.

    A line with no `offset` is the whole file: its `duration` is often rounded, and would cut the last word.
    """
    find = Locator(path).find
    hint = 'each line of a NeMo manifest is like {"audio_filepath": "a.wav", "text": "hello"}'
    for _, line in parsed(path, _NemoLine, hint):
        audio = find(line.audio_filepath)
        text = line.label if line.text is None else line.text
        if line.offset is None:
            yield Utterance(audio.stem, audio, text, line.speaker)
        else:
            end_s = line.offset + line.duration if line.duration else None
            name = f"{audio.stem}@{line.offset:.2f}" if line.offset else audio.stem
            yield Utterance(name, audio, text, line.speaker, line.offset, end_s)
