"""What the readers of lists share: finding the files that they name, joining tables, and checking entries."""

from __future__ import annotations

import functools
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from firstword.files import user_path
from firstword.progress import note
from firstword.runtime.errors import FirstwordError

_LIKE_A_TIME = re.compile(r"(start|begin|onset|offset)(?![a-z]*(date|ed))", re.IGNORECASE)


class Locator:
    """Finds the files that a list names: beside it, under the working directory, or from a folder above it."""

    def __init__(self, listing: Path) -> None:
        self._bases = [listing.parent, listing.parent / "clips", Path(), *listing.resolve().parents[:4]]
        self.find = functools.lru_cache(4096)(self._find)

    def _find(self, name: str) -> Path:
        if "\0" in name:
            raise FirstwordError(f"{name!r} is no file name")
        path = user_path(name.strip().replace("\\", "/"))
        if path.is_absolute():
            return path
        return next((base / path for base in self._bases if (base / path).exists()), self._bases[0] / path)


class Lookup(Protocol):
    """A function from a table's key to its value, or to None if the key is absent."""

    def __call__(self, key: str) -> str | None: ...


@contextmanager
def lookup(path: Path, rows: Iterable[tuple[int, str, str]]) -> Iterator[Lookup]:
    """`path`'s (line, key, value) rows as a table in a temporary file, as they may be millions."""
    with closing(sqlite3.connect("")) as database:

        def get(key: str) -> str | None:
            row = database.execute("SELECT value FROM rows WHERE key = ?", (key,)).fetchone()
            return row[0] if row else None

        database.execute("CREATE TABLE rows (key TEXT PRIMARY KEY, value TEXT)")
        for number, key, value in rows:
            is_new = database.execute("INSERT OR IGNORE INTO rows VALUES (?, ?)", (key, value)).rowcount
            if not is_new and get(key) != value:
                raise FirstwordError(f"{path}, line {number}: {key} is given twice, and differently")
        yield get


def refuse_command(where: str) -> FirstwordError:
    """The error to raise for an entry that gives a shell command in place of a file."""
    return FirstwordError(f"{where}: this is a shell command, which is never run; list the audio file itself")


def report_columns(path: Path, names: Sequence[str], roles: Sequence[str | None]) -> None:
    """Say what each of a list's columns was taken for. One that seems to hold a start or an end must be understood."""
    ignored = [name for name, role in zip(names, roles, strict=True) if name and not role]
    if "start" not in roles and (time := next(filter(_LIKE_A_TIME.match, ignored), None)):
        raise FirstwordError(f"{path}: the unit of {time!r} is not known; name the columns start and end, in seconds")
    used = ", ".join(f"{name!r} as the {role}" for name, role in zip(names, roles, strict=True) if role)
    note(f"{path}: reading {used}" + (f"; ignoring {', '.join(map(repr, ignored))}" if ignored else ""))


def check_span(start_s: float, end_s: float | None) -> None:
    if not 0 <= start_s < float("inf"):
        raise ValueError(f"start ({start_s}) must be a time in seconds")
    if end_s is not None and not start_s < end_s < float("inf"):
        raise ValueError(f"end ({end_s}) must be after start ({start_s})")
