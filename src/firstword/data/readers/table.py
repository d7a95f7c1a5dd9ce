"""Reads corpora that are listed in CSV and TSV files, Common Voice's among them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from firstword.data.readers.folder import AUDIO_SUFFIXES
from firstword.data.readers.listing import Locator, check_span, report_columns
from firstword.data.utterance import Utterance
from firstword.files import open_text
from firstword.runtime.errors import FirstwordError

_TITLE_LINES = 50
_NAMES = {
    "path": "path file filename filepath audio audiofile audiopath audiofilepath wav wavfile wavfilename wavpath",
    "text": "sentence text txt transcript transcription words",
    "label": "label keyword word class",
    "id": "id key uttid utteranceid",
    "speaker": "speaker speakerid spkid clientid",
    "start": "start starttime begin begintime offset onset",
    "end": "end endtime stop",
    "duration": "duration",
    "utterance": "utterance",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_UNIT = re.compile(r"(?:in)?(?:(ms|msec|milliseconds?)|s|secs?|seconds?)$")
_TOTAL = re.compile(r"(grand )?(totals?|sum)\W*", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+$')
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class _Header(NamedTuple):
    """A table's layout: its delimiter, what each column holds, and where its rows begin."""

    delimiter: str
    roles: list[str | None]
    """What each column holds, such as "path" or "text"; None if its name is not known."""
    names: list[str]
    lines: int
    """The number of lines before the first row."""


def read_table(path: Path, labels: bool = False) -> Iterator[Utterance]:
    """Read a table's rows as utterances. With `labels`, a column of labels counts before one of transcripts."""
    find = Locator(path).find
    with open_text(path) as lines:
        opening = list(islice(lines, _TITLE_LINES))
        header = _find_header(path, opening)
        preferred = ("label", "text") if labels else ("text", "label")
        text = next((role for role in preferred if role in header.roles), "text")
        # Common Voice leaves quotes unescaped, so between tabs they never hold a cell open.
        quoting: Any = csv.QUOTE_NONE if header.delimiter == "\t" else csv.QUOTE_MINIMAL
        rest: Iterator[str] = chain(opening[header.lines :], lines)
        rest = _with_broken_cells_joined(rest) if header.delimiter == "\t" else rest
        other_text = {"text": "label", "label": "text"}[text]
        report_columns(path, header.names, [None if role == other_text else role for role in header.roles])
        units = dict(map(_role_and_unit, header.names))
        rows = csv.reader(rest, delimiter=header.delimiter, quoting=quoting, skipinitialspace=True, strict=True)
        number = header.lines + 1
        try:
            for cells in rows:
                if not _is_blank_or_total(cells):
                    row = _by_role(cells, header, text)
                    audio = find(row["path"])
                    start_s, end_s = _span(row, units)
                    name = row.get("id") or (f"{audio.stem}@{start_s:.2f}" if start_s else audio.stem)
                    # An empty cell is a transcript that nobody typed, more often than a silent clip.
                    yield Utterance(name, audio, row.get(text) or None, row.get("speaker") or None, start_s, end_s)
                number = header.lines + rows.line_num + 1
        except csv.Error as error:
            raise FirstwordError(f"{path}, line {number}: a quote is not closed, or not doubled ({error})") from error
        except (FirstwordError, UnicodeError):
            raise
        except ValueError as error:
            raise FirstwordError(f"{path}, line {number}: {error}") from error


def _find_header(path: Path, opening: list[str]) -> _Header:
    """Find the header among a table's opening lines.

    It is the first with the most known names. With none, a first row of an audio file and its text will do.
    """
    best = None
    for index, line in enumerate(opening):
        for delimiter in "\t;|,":
            cells = [cell.strip() for cell in _cells(line, delimiter)] or [""]
            if Path(cells[0]).suffix.lower() in AUDIO_SUFFIXES and len(cells) > 1 and best is None:
                if len(cells) == 2:
                    return _Header(delimiter, ["path", "text"], ["column 1", "column 2"], index)
                raise FirstwordError(f"{path}, line {index + 1}: name its columns in a header, such as `path,text`")
            roles = [_role_and_unit(cell)[0] for cell in cells]
            if "path" in roles and (best is None or _count_known(roles) > _count_known(best.roles)):
                best = _Header(delimiter, roles, cells, index + 1)
    if best is None:
        raise FirstwordError(
            f"{path}: not a corpus that is known; a table needs a header with a column such as `path`, and one "
            "such as `text`. docs/corpora.md lists the other kinds"
        )
    header, names = best, best.names
    for role in "path", "text", "label", "start", "end":
        if len(same := [name for name, own in zip(names, header.roles, strict=True) if own == role]) > 1:
            raise FirstwordError(f"{path}, line {header.lines}: {' and '.join(same)} both give the {role}; rename one")
    # `utterance` is as often an id, so it is the text only where nothing else is.
    meant = None if "text" in header.roles else "text"
    return header._replace(roles=[meant if role == "utterance" else role for role in header.roles])


def _role_and_unit(name: str) -> tuple[str | None, float]:
    """What a column of this name holds; and if that is a time, the seconds in its unit."""
    name = re.sub(r"[\W_]", "", name.lower())
    unit = _UNIT.search(name)
    if unit and (role := _ROLES.get(name[: unit.start()])) in ("start", "end", "duration"):
        return role, 0.001 if unit[1] else 1.0
    return _ROLES.get(name) or _ROLES.get(name.removesuffix("s")), 1.0


def _with_broken_cells_joined(lines: Iterator[str]) -> Iterator[str]:
    """Join a quoted cell's lines, between tabs. A quote stays open only over lines that name no audio of their own."""
    held, joined = "", 0
    for line in lines:
        cells = line.rstrip("\r\n").split("\t")
        if held and not any(Path(cell.strip('" ')).suffix.lower() in AUDIO_SUFFIXES for cell in cells):
            line, joined = f"{held.rstrip()} {line}", joined + 1
        elif held:
            yield from [held, *[""] * joined]
            joined = 0
        held = line if _OPEN_QUOTE.search(line) and joined < _TITLE_LINES else ""
        if not held:
            yield from [line, *[""] * joined]  # so that later lines keep their numbers
            joined = 0
    yield held


def _is_blank_or_total(cells: list[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    names_audio = any(Path(cell).suffix.lower() in AUDIO_SUFFIXES for cell in filled if _TOTAL.fullmatch(filled[0]))
    return not filled or (bool(_TOTAL.fullmatch(filled[0])) and not names_audio)


def _count_known(roles: list[str | None]) -> int:
    return len(roles) - roles.count(None)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _by_role(cells: list[str], header: _Header, text: str) -> dict[str, str]:
    last = len(header.roles) - 1
    if any(cell.strip() for cell in cells[last + 1 :]):
        if header.roles[last] != text:
            raise ValueError(f"it has more cells than the header; quote a cell that holds {header.delimiter!r}")
        cells = [*cells[:last], f"{header.delimiter} ".join(cells[last:])]
    row = {role: cell.strip() for role, cell in zip(header.roles, cells, strict=False) if role}
    if header.delimiter == "\t":
        row |= {role: match[1].replace('""', '"') for role, cell in row.items() if (match := _QUOTED.fullmatch(cell))}
    if not row.get("path"):
        raise ValueError("it names no audio file")
    return row


def _span(row: dict[str, str], units: dict[str | None, float]) -> tuple[float, float | None]:
    start_s, end_s = _seconds(row, "start", units), _seconds(row, "end", units)
    if start_s is not None and end_s is None and (duration := _seconds(row, "duration", units)):
        end_s = start_s + duration
    check_span(start_s or 0.0, end_s)
    return start_s or 0.0, end_s


def _seconds(row: dict[str, str], role: str, units: dict[str | None, float]) -> float | None:
    try:
        return float(row[role].replace(",", ".")) * units[role] if row.get(role) else None
    except ValueError:
        raise ValueError(f"{role} must be in seconds, not {row[role]!r}") from None
