"""What the handlers of both protocols share."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from firstword.runtime.asr.hotwords import MAX_PHRASE_CHARS, MAX_PHRASES
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.errors import FirstwordError, first_problem
from firstword.serve.channel import Channel, Listener
from firstword.serve.metrics import Metrics
from firstword.serve.scheduler import Lane, Scheduler, report_fault
from firstword.serve.settings import MAX_UNREAD_BYTES, SPARE_CONNECTIONS, Refusal, Settings

T = TypeVar("T")


class InputEnded(Refusal):
    """A refusal because the client is idle or the server is stopping. The audio so far still gets its result."""


class Service:
    """What all of a server's connections share: its settings, scheduler and metrics, and the signal to stop."""

    def __init__(self, settings: Settings, scheduler: Scheduler, metrics: Metrics) -> None:
        self.settings, self.scheduler, self.metrics = settings, scheduler, metrics
        self.max_connections = max(lane.capacity for lane in scheduler.lanes.values()) + SPARE_CONNECTIONS
        self._stopping = False
        self._waits: dict[asyncio.Task[Any] | None, asyncio.Timeout] = {}

    def channel(self, lane: Lane, listener: Listener) -> AbstractContextManager[Channel]:
        """Open a channel for the calling task, whose wait for a message ends if the stream fails."""
        return self.scheduler.channel(lane, listener, partial(self._interrupt, asyncio.current_task()))

    async def receive(self, message: Awaitable[T]) -> T:
        """Wait for a whole message. Raises Silence if the client is idle for too long or the server stops."""
        task = asyncio.current_task()
        try:
            async with asyncio.timeout(0 if self._stopping else self.settings.idle_s) as wait:
                self._waits[task] = wait
                return await message
        except TimeoutError:
            if self._stopping:
                raise InputEnded("stopping", "the server is stopping") from None
            raise InputEnded("idle", f"no whole message came for {self.settings.idle_s:g} seconds") from None
        finally:
            del self._waits[task]

    def stop(self) -> None:
        self._stopping = True
        for task in self._waits:
            self._interrupt(task)

    def _interrupt(self, task: asyncio.Task[Any] | None) -> None:
        if (wait := self._waits.get(task)) and not wait.expired():
            wait.reschedule(0)

    def refusal(self, error: Exception) -> Refusal:
        """Count `error`, and return what the client is told of it."""
        if isinstance(error, ValidationError | FirstwordError):
            error = Refusal("malformed", first_problem(error) if isinstance(error, ValidationError) else str(error))
        if not isinstance(error, Refusal):
            error = report_fault(error)
        self.metrics.errors.labels(error.code).inc()
        return error


def check_read(transport: asyncio.WriteTransport) -> None:
    """Refuse a client that has left too many replies unread."""
    if transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
        raise Refusal("unread", f"over {MAX_UNREAD_BYTES:,} bytes of replies have not been read")


def favour(channel: Channel, lane: Lane, phrases: list[str]) -> None:
    """Give a stream a client's hotwords as well as the server's."""
    if isinstance(lane.model, Recognizer):
        if len(phrases) > MAX_PHRASES:
            raise Refusal("oversized", f"there may be {MAX_PHRASES:,} hotwords")
        hotwords = lane.options.get("hotwords", lane.model.hotwords([]))
        usable = [phrase for phrase in phrases if len(phrase) <= MAX_PHRASE_CHARS and phrase != "[unk]"]
        channel.options["hotwords"] = hotwords.extended(usable) if usable else hotwords
        if channel.options["hotwords"] and channel.options.get("beam") == 1:
            channel.options["beam"] = None
