"""Progress and notes, on standard error."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(message: str) -> None:
    _console.print(message)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, with a bar and the time left on a terminal."""
    with Progress(console=_console, transient=True, redirect_stdout=False, disable=not _console.is_terminal) as bar:
        yield from bar.track(items, total, description=description)


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"
