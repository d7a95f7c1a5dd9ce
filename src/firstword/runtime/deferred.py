"""Slow work that a stream leaves until the model's lock is released, so that it holds up no other stream's steps."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

Work = Callable[[int, threading.Event], T]
"""Takes the threads that it may use, and an event that is set if its result is no longer wanted."""

_NICENESS = 5


class Job(Generic[T]):
    """Work that can be started in the background. If it has not begun when its result is wanted, the caller does it."""

    def __init__(self, work: Work[T], threads: int) -> None:
        self._work, self._threads = work, threads
        self._unwanted = threading.Event()
        self._future: Future[T] | None = None

    def start(self) -> Future[T]:
        """Have one of the background threads do it, unless one has already been asked."""
        if self._future is None:
            self._future = _pool(os.getpid(), self._threads).submit(self._work, 1, self._unwanted)
        return self._future

    @property
    def is_done(self) -> bool:
        return self._future is not None and self._future.done()

    def cancel(self) -> None:
        self._unwanted.set()
        if self._future:
            self._future.cancel()

    def result(self) -> T:
        if self._future is None or self._future.cancel():
            return self._work(self._threads, self._unwanted)
        return self._future.result()


@cache
def _pool(_pid: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, as a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(threads, initializer=give_way, initargs=(_NICENESS,))


def give_way(niceness: int) -> None:
    """Lower the calling thread's priority."""
    if sys.platform == "linux":  # elsewhere, this would lower the whole process's priority
        os.nice(niceness)


class Deferred(NamedTuple):
    """Stands among a stream's events for those that a job will give."""

    job: Job[Any]
    events: Callable[[Any], list[Any]]
    """Makes them from its result. It is called in the events' order."""


def resolved(events: Iterable[Any]) -> list[Any]:
    """A stream's events, with each `Deferred` replaced by its own. It waits for their jobs, or does them."""
    return [
        each
        for event in events
        for each in (event.events(event.job.result()) if isinstance(event, Deferred) else [event])
    ]
