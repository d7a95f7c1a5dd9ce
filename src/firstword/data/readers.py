"""One reader for each corpus layout."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from firstword.data.utterance import Utterance
from firstword.files import read_lines, user_path
from firstword.progress import note
from firstword.runtime.errors import FirstwordError, first_problem

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mka", ".mkv", ".mov", ".mp3", ".mp4"}
    | {".oga", ".ogg", ".opus", ".sph", ".wav", ".webm", ".wma"}
)
AISHELL_TRANSCRIPT = Path("transcript/aishell_transcript_v0.8.txt")


Split = Literal["train", "dev", "test"]

_SUBSET = re.compile(r"(train|dev|test)(-(clean|other)(-\d+)?)?", re.IGNORECASE)


def read_folder(root: Path, split: Split) -> Iterator[Utterance]:
    """Audio at any depth, with transcripts in AISHELL-1's one table, LibriSpeech's `*.trans.txt`, or `.txt` files."""
    table_of = functools.cache(lambda path: _table([path]))
    for folder, files in walk_folders(root, split):
        audio = [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
        tables = (parent / AISHELL_TRANSCRIPT for parent in folder.resolve().parents[:3])
        if audio and (aishell := next(filter(Path.is_file, tables), None)):
            yield from (Utterance(file.stem, file, table_of(aishell).get(file.stem), folder.name) for file in audio)
            continue
        exact = {file.stem: file for file in files if file.suffix.lower() == ".txt"}
        stems = {file.stem for file in audio}
        any_case = {stem.lower(): file for stem, file in exact.items() if stem not in stems}
        chapter = _table(file for stem, file in exact.items() if stem.endswith(".trans"))
        for file in audio:
            if file.stem in chapter:
                yield Utterance(file.stem, file, chapter[file.stem], speaker=file.stem.partition("-")[0])
            else:
                own = exact.get(file.stem) or any_case.get(file.stem.lower()) or any_case.get(file.name.lower())
                text = " ".join(line for _, line in read_lines(own)) if own else None
                yield Utterance(file.relative_to(root).with_suffix("").as_posix(), file, text)


class _DataListLine(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    wav: str = Field(min_length=1)
    key: str | None = None
    txt: str | None = None
    speaker: str | None = None
    start: float = Field(0.0, ge=0)
    end: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {key.strip().lower(): value for key, value in fields.items() if value is not None}

    @model_validator(mode="after")
    def _ordered(self) -> _DataListLine:
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end ({self.end}) must be after start ({self.start})")
        return self


def read_data_list(path: Path) -> Iterator[Utterance]:
    """WeNet's JSON lines. A relative `wav` is beside the list or, as WeNet has it, under the working directory."""
    for number, text in read_lines(path):
        try:
            line = _DataListLine.model_validate_json(text)
        except ValidationError as error:
            raise FirstwordError(
                f"{path}, line {number}: {first_problem(error)}; "
                'each line of a data.list is like {"key": "a", "wav": "a.wav", "txt": "hello"}'
            ) from error
        wav = user_path(line.wav.replace("\\", "/"))
        if (path.parent / wav).exists() or not wav.exists():
            wav = path.parent / wav
        yield Utterance(line.key or wav.stem, wav, line.txt, line.speaker, line.start, line.end)


def walk_folders(root: Path, split: Split) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under `root` and its files, in a stable order, leaving out hidden ones such as macOS's `._*`."""
    seen = set()
    for name, subfolders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = _of_split(folder, sorted(name for name in subfolders if not name.startswith(".")), split)
        yield folder, [folder / name for name in sorted(files) if not name.startswith(".")]


def _of_split(folder: Path, subfolders: list[str], split: Split) -> list[str]:
    """The subfolders that hold `split`; all of them, if the folder is not divided into splits."""
    splits = {name: match[1].lower() for name in subfolders if (match := _SUBSET.fullmatch(name))}
    if len(set(splits.values())) < 2:
        return subfolders
    if split not in splits.values():
        raise FirstwordError(f"{folder}: it has no {split} split; name the folder that you mean ({', '.join(splits)})")
    wanted = [name for name in splits if splits[name] == split]
    note(f"{folder} is divided into splits; reading {', '.join(wanted)}")
    return wanted


def _table(files: Iterable[Path]) -> dict[str, str]:
    """Lines of `ID TEXT`."""
    rows = (line.split() for file in files for _, line in read_lines(file))
    return {key: " ".join(words) for key, *words in rows}
