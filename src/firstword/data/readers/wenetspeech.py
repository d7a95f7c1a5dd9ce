"""Reads WenetSpeech's one JSON file, a recording at a time."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import ijson
from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from firstword.data.readers.listing import Locator
from firstword.data.splits import SplitName
from firstword.data.utterance import Utterance
from firstword.files import corpus_cache, write_text
from firstword.runtime.errors import FirstwordError, first_line, first_problem

NAME = "WenetSpeech.json"
SUBSETS: dict[SplitName, set[str]] = {"train": {"L"}, "dev": {"DEV"}, "test": {"TEST_NET", "TEST_MEETING"}}
_LARGE_BYTES = 10**8

_Row = tuple[str, str, str, float, float]


class _Segment(BaseModel):
    """One transcribed span of a WenetSpeech recording, and the subsets that it belongs to."""

    sid: str
    begin_time: float = Field(ge=0)
    end_time: float
    text: str
    subsets: list[str] = Field(default_factory=list)


class _Audio(BaseModel):
    """One WenetSpeech recording, with its segments."""

    path: str
    segments: list[_Segment] = Field(default_factory=list)


def read_wenetspeech(path: Path, subsets: set[str]) -> Iterator[Utterance]:
    """Read the segments that are in any of `subsets`.

    The dev and test subsets of a large file are cached, as finding them takes minutes.
    """
    status = path.stat()
    find = Locator(path).find
    rows: Iterable[_Row] = _rows(path, subsets)
    if status.st_size > _LARGE_BYTES and subsets <= SUBSETS["dev"] | SUBSETS["test"]:
        cache = corpus_cache((path.resolve(), status.st_size, status.st_mtime_ns, sorted(subsets)), ".json")
        cache.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache.with_suffix(".lock")):
            if not cache.exists():
                write_text(cache, json.dumps(list(rows)))
        rows = json.loads(cache.read_bytes())
    for name, audio, text, start_s, end_s in rows:
        yield Utterance(name, find(audio), text, None, start_s, end_s)


def _rows(path: Path, subsets: set[str]) -> Iterator[_Row]:
    seen = set()
    with path.open("rb") as file:
        try:
            for audio in map(_Audio.model_validate, ijson.items(file, "audios.item", use_float=True)):
                for each in audio.segments:
                    seen.update(each.subsets)
                    if subsets.intersection(each.subsets):
                        yield each.sid, audio.path, each.text, each.begin_time, each.end_time
        except (ijson.JSONError, ValidationError) as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else first_line(error)
            raise FirstwordError(f"{path}: not WenetSpeech's JSON, or not all of it ({problem})") from error
    if not subsets & seen:
        raise FirstwordError(
            f"{path}: it has no subset {' or '.join(sorted(subsets))}, but {', '.join(sorted(seen)) or 'none'}; "
            f"name one as in {path.name}/M"
        )
