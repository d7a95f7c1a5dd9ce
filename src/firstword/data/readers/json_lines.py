"""Reads lists with a JSON object on each line: WeNet's data.list, NeMo's manifest, and their like."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from firstword.data.readers.listing import Locator, check_span, report_columns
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


_KEYS = {
    "path": ("wav", "audio_filepath", "file_name", "path", "audio", "file"),
    "text": ("txt", "text", "sentence", "transcript", "transcription", "label"),
    "start": ("start", "offset", "start_s", "start_time"),
    "end": ("end", "end_s", "end_time"),
}


class _Listed(Line):
    """One utterance, by the first of each of `_KEYS` that it has."""

    path: str = Field(min_length=1, validation_alias=AliasChoices(*_KEYS["path"]))
    text: str | None = Field(None, validation_alias=AliasChoices(*_KEYS["text"]))
    start: float | None = Field(None, validation_alias=AliasChoices(*_KEYS["start"]))
    end: float | None = Field(None, validation_alias=AliasChoices(*_KEYS["end"]))
    duration: float | None = Field(None, ge=0)
    key: str | None = None
    speaker: str | None = None
    wav: str | None = None
    """Marks a line as WeNet's, whose spans are named for their file alone."""

    @model_validator(mode="after")
    def _ordered(self) -> _Listed:
        check_span(self.start or 0.0, self.end)
        return self


def read_manifest(path: Path) -> Iterator[Utterance]:
    """A line with no start is the whole file: its `duration` is often rounded, and would cut the last word."""
    find = Locator(path).find
    hint = 'each line is like {"audio_filepath": "a.wav", "text": "hello"}, or in a data.list {"wav": ..., "txt": ...}'
    for number, (_, line) in enumerate(parsed(path, _Listed, hint)):
        if not number:
            _report_keys(path)
        audio, start_s, end_s = find(line.path), line.start or 0.0, line.end
        if end_s is None and line.start is not None and line.duration:
            end_s = start_s + line.duration
        name = line.key or (f"{audio.stem}@{start_s:.2f}" if start_s and not line.wav else audio.stem)
        yield Utterance(name, audio, line.text, line.speaker, start_s, end_s)


def _report_keys(path: Path) -> None:
    names = [name.strip().lower() for name in json.loads(next(read_lines(path))[1])]
    used = {role: next(filter(names.__contains__, keys), None) for role, keys in _KEYS.items()}
    roles = {name: role for role, name in used.items() if name} | {
        name: name for name in ("key", "speaker", "duration")
    }
    report_columns(path, names, [roles.get(name) for name in names])
