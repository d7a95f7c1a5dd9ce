"""WenetSpeech's one JSON file, parsed a recording at a time."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import ijson
from pydantic import BaseModel, Field, ValidationError

from firstword.data.readers.folder import Split
from firstword.data.readers.listing import Locator
from firstword.data.utterance import Utterance
from firstword.runtime.errors import FirstwordError, first_line, first_problem

NAME = "WenetSpeech.json"
SUBSETS: dict[Split, set[str]] = {"train": {"L"}, "dev": {"DEV"}, "test": {"TEST_NET", "TEST_MEETING"}}


class _Segment(BaseModel):
    sid: str
    begin_time: float = Field(ge=0)
    end_time: float
    text: str
    subsets: list[str] = Field(default_factory=list)


class _Audio(BaseModel):
    path: str
    segments: list[_Segment] = Field(default_factory=list)


def read_wenetspeech(path: Path, subsets: set[str]) -> Iterator[Utterance]:
    find, seen = Locator(path).find, set()
    with path.open("rb") as file:
        try:
            for audio in map(_Audio.model_validate, ijson.items(file, "audios.item", use_float=True)):
                for each in audio.segments:
                    seen.update(each.subsets)
                    if subsets.intersection(each.subsets):
                        yield Utterance(each.sid, find(audio.path), each.text, None, each.begin_time, each.end_time)
        except (ijson.JSONError, ValidationError) as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else first_line(error)
            raise FirstwordError(f"{path}: not WenetSpeech's JSON, or not all of it ({problem})") from error
    if not subsets & seen:
        raise FirstwordError(
            f"{path}: it has no subset {' or '.join(sorted(subsets))}, but {', '.join(sorted(seen)) or 'none'}; "
            f"name one as in {path.name}/M"
        )
