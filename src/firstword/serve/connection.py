"""What the handlers of all the protocols share."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from firstword.runtime.errors import FirstwordError, first_problem
from firstword.serve.channel import Channel, Listener
from firstword.serve.metrics import Metrics
from firstword.serve.scheduler import Lane, Scheduler, report_fault
from firstword.serve.settings import MAX_UNREAD_BYTES, SPARE_CONNECTIONS, STOP_S, Refusal, Settings

T = TypeVar("T")


class InputEnded(Refusal):
    """A refusal because the client is idle or the server is stopping. The audio so far still gets its result."""


def stopping() -> InputEnded:
    return InputEnded("stopping", "the server is stopping")


class Service:
    """What all of a server's connections share: its settings, scheduler and metrics, and the signal to stop."""

    def __init__(self, settings: Settings, scheduler: Scheduler, metrics: Metrics) -> None:
        self.settings, self.scheduler, self.metrics = settings, scheduler, metrics
        self.max_connections = max(lane.capacity for lane in scheduler.lanes.values()) + SPARE_CONNECTIONS
        self._stopping = False
        self.out_of_time = asyncio.Event()
        """Set when a stopping server gives up on the audio that it has not heard yet."""
        self.sessions: set[asyncio.Task[Any]] = set()
        self._waits: dict[asyncio.Task[Any] | None, asyncio.Timeout] = {}

    def track(self) -> None:
        """Have a stopping server wait for the calling task."""
        task = asyncio.current_task()
        assert task
        self.sessions.add(task)
        task.add_done_callback(self.sessions.discard)

    def channel(self, lane: Lane, listener: Listener) -> AbstractContextManager[Channel]:
        """Open a channel for the calling task, whose wait for a message ends if the stream fails."""
        return self.scheduler.channel(lane, listener, partial(self._interrupt, asyncio.current_task()))

    async def receive(self, message: Callable[[], Awaitable[T]]) -> T:
        """Wait for a whole message. Raises InputEnded if the client is idle for too long or the server stops."""
        if self.out_of_time.is_set():
            raise stopping()
        task = asyncio.current_task()
        try:
            async with asyncio.timeout(0 if self._stopping else self.settings.idle_s) as wait:
                self._waits[task] = wait
                return await message()
        except TimeoutError:
            if self._stopping:
                raise stopping() from None
            raise InputEnded("idle", f"no whole message came for {self.settings.idle_s:g} seconds") from None
        finally:
            del self._waits[task]

    async def stop(self) -> None:
        """Take no more audio, and wait until each client has the text of as much as there is time for."""
        self._stopping = True
        for task in self._waits:
            self._interrupt(task)
        await self._wait_for_sessions()
        self.out_of_time.set()
        for lane in self.scheduler.lanes.values():
            for channel in lane.channels:
                channel.drop_queued()
        await self._wait_for_sessions()
        for session in self.sessions:
            session.cancel()

    async def _wait_for_sessions(self) -> None:
        if self.sessions:
            await asyncio.wait(self.sessions, timeout=STOP_S / 2)

    def _interrupt(self, task: asyncio.Task[Any] | None) -> None:
        if (wait := self._waits.get(task)) and not wait.expired():
            wait.reschedule(0)

    def refusal(self, error: Exception) -> Refusal:
        """Count `error`, and return what the client is told of it."""
        if isinstance(error, ValidationError):
            error = Refusal("malformed", first_problem(error), ".".join(map(str, error.errors()[0]["loc"])) or None)
        if isinstance(error, FirstwordError):
            error = Refusal("malformed", str(error))
        if not isinstance(error, Refusal):
            error = report_fault(error)
        self.metrics.errors.labels(error.code).inc()
        return error


def check_read(transport: asyncio.WriteTransport) -> None:
    """Refuse a client that has left too many replies unread."""
    if transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
        raise Refusal("unread", f"over {MAX_UNREAD_BYTES:,} bytes of replies have not been read")
