"""One reader for each corpus layout."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from firstword.data.utterance import Utterance
from firstword.files import read_lines
from firstword.runtime.errors import FirstwordError, first_problem

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mka", ".mkv", ".mov", ".mp3", ".mp4"}
    | {".oga", ".ogg", ".opus", ".sph", ".wav", ".webm", ".wma"}
)
AISHELL_TRANSCRIPT = Path("transcript/aishell_transcript_v0.8.txt")


def read_folder(root: Path) -> Iterator[Utterance]:
    """Audio at any depth. Its transcript is a `.txt` of the same stem, or a line of LibriSpeech's `*.trans.txt`."""
    for files in _folders(root):
        texts = {file.stem.lower(): file for file in files if file.suffix.lower() == ".txt"}
        chapter = _table(file for stem, file in texts.items() if stem.endswith(".trans"))
        for file in _audio(files):
            if file.stem in chapter:
                yield Utterance(file.stem, file, chapter[file.stem], speaker=file.stem.partition("-")[0])
            else:
                own = texts.get(file.stem.lower()) or texts.get(file.name.lower())
                text = " ".join(line for _, line in read_lines(own)) if own else None
                yield Utterance(file.relative_to(root).with_suffix("").as_posix(), file, text)


def read_aishell(folder: Path, transcript: Path) -> Iterator[Utterance]:
    """AISHELL-1's `SPEAKER/*.wav` under `folder`. Some of its files have no transcript."""
    texts = _table([transcript])
    for files in _folders(folder):
        for file in _audio(files):
            yield Utterance(file.stem, file, texts.get(file.stem), speaker=file.parent.name)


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
        wav = Path(line.wav.replace("\\", "/")).expanduser()
        if (path.parent / wav).exists() or not wav.exists():
            wav = path.parent / wav
        yield Utterance(line.key or wav.stem, wav, line.txt, line.speaker, line.start, line.end)


def _folders(root: Path) -> Iterator[list[Path]]:
    """The files of each folder under `root`, in a stable order, leaving out hidden ones such as macOS's `._*`."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield [Path(folder, name) for name in sorted(names) if not name.startswith(".")]


def _audio(files: list[Path]) -> Iterator[Path]:
    return (file for file in files if file.suffix.lower() in AUDIO_SUFFIXES)


def _table(files: Iterable[Path]) -> dict[str, str]:
    """Lines of `ID TEXT`."""
    rows = (line.split() for file in files for _, line in read_lines(file))
    return {key: " ".join(words) for key, *words in rows}
