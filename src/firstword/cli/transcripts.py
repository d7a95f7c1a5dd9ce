"""Where `transcribe` puts its text: on standard output, or in a file for each input."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Literal

from firstword.cli.inputs import Input
from firstword.cli.printing import printable
from firstword.files import staged
from firstword.progress import note
from firstword.runtime.asr.subtitles import subtitles
from firstword.runtime.asr.text import append_word
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event, Final

Kind = Literal["txt", "srt", "vtt"]

_LINE_IN_MEMORY = 2**15


def print_events(source: Input, events: Iterable[Event], kind: Kind, as_json: bool) -> None:
    if kind != "txt":
        for piece in subtitles(_finals(events), kind):
            sys.stdout.buffer.write(piece.encode())  # UTF-8, whatever the locale
            sys.stdout.flush()
    elif source.is_live:
        _print_live(source.name, events, as_json)
    else:
        _print_line(source.name, _finals(events), as_json, source.prefix)


def output_path(source: Input, out: Path, kind: Kind, as_json: bool) -> Path:
    return out / source.short_name.with_suffix(".json" if as_json else f".{kind}")


def still_to_write(inputs: Sequence[Input], path_of: Callable[[Input], Path]) -> list[Input]:
    """The inputs but those whose file exists: that may be the user's own transcript, or an earlier run's."""
    if any(source.is_live for source in inputs):
        raise FirstwordError("--out is for files; redirect the text of live input with >")
    owners: dict[str, Input] = {}
    for source in inputs:
        other = owners.setdefault(str(path_of(source)).casefold(), source)
        if other.name != source.name:
            raise FirstwordError(
                f"{other.name} and {source.name} would both be written to {path_of(source)}; do one apart"
            )
    if done := [path for path in map(path_of, owners.values()) if path.exists()]:
        note(printable(f"skipped {len(done)} inputs whose files exist, such as {done[0]}; delete one to make it again"))
    return [source for source in owners.values() if not path_of(source).exists()]


def write_transcript(path: Path, source: Input, events: Iterable[Event], kind: Kind, as_json: bool) -> None:
    """Write one input's file, whole or not at all."""
    with staged(path) as stage, stage.open("w", encoding="utf-8") as file:
        if kind == "txt":
            _print_line(source.name, _finals(events), as_json, to=file)
        else:
            file.writelines(subtitles(_finals(events), kind))
        if path.exists():
            raise FirstwordError(f"{path}: it has appeared since the command began, and is not written over")


def _finals(events: Iterable[Event]) -> Iterator[Final]:
    return (event for event in events if isinstance(event, Final))


def _print_live(name: str, events: Iterable[Event], as_json: bool) -> None:
    """Print a line at each endpoint; on a terminal, the words so far as well, on standard error."""
    printed = False
    for event in events:
        if sys.stderr.isatty():
            room = shutil.get_terminal_size().columns // (1 if event.text.isascii() else 2) - 1
            partial = "" if isinstance(event, Final) else printable(event.text)[-room:]
            print(f"\r\x1b[K{partial}", end="", file=sys.stderr, flush=True)
        if isinstance(event, Final) and event.text:
            _print_line(name, [event], as_json)
            printed = True
    if not printed:
        _print_line(name, [], as_json)


def _print_line(name: str, finals: Iterable[Final], as_json: bool, prefix: str = "", to: IO[str] | None = None) -> None:
    """Print the words as one line, whole or not at all. A long one waits on disk, so that it costs no memory."""
    to = to or sys.stdout
    with _spool() as text, _spool() as words:
        last = ""
        for word in (word for final in finals for word in final.words):
            added = append_word(last, word.text)[len(last) :]
            text.write(json.dumps(added)[1:-1] if as_json else printable(added))
            if as_json:
                words.write(f"{', ' if last else ''}{json.dumps(asdict(word))}")
            last = word.text
        parts = [f'{{"audio": {json.dumps(name)}, "text": "', '", "words": [', "]}"] if as_json else [prefix, "", ""]
        for opening, spooled in zip(parts, (text, words), strict=False):
            to.write(opening)
            spooled.seek(0)
            shutil.copyfileobj(spooled, to)
        print(parts[2], file=to, flush=True)


def _spool() -> IO[str]:
    return SpooledTemporaryFile(_LINE_IN_MEMORY, "w+", encoding="utf-8")
