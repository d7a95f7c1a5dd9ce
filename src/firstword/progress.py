"""Progress and notes, on standard error."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

T = TypeVar("T")

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_RANK = os.environ.get("RANK", "0") if "LOCAL_RANK" in os.environ else "0"
_label = "" if _RANK == "0" else f"process {_RANK}: "


def label_notes(label: str) -> None:
    """Prefix this process's notes with `label`, as one of several that share a terminal. It then draws no bars."""
    global _label
    _label = f"{label}: " if label else ""


def note(message: str, from_any_process: bool = False) -> None:
    """Print a line on standard error. Of a run's processes only the first does, unless `from_any_process`."""
    if _RANK == "0" or from_any_process:
        _console.print(_label + message)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, with a bar and the time left on a terminal."""
    if _label or not _console.is_terminal:
        yield from items
        return
    with Progress(console=_console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, description=description)


@contextmanager
def meter(description: str, total: Callable[[], float | None]) -> Iterator[Callable[[float], None]]:
    """As `track`, for work that says how far it has come. `total` is called only on a terminal."""
    if not _console.is_terminal:
        yield lambda _: None
        return
    with Progress(console=_console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total())
        yield lambda done: bar.update(task, completed=done)


def clock(seconds: float) -> str:
    """A duration as H:MM:SS."""
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"
