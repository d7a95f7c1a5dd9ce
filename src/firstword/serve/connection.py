"""What the handlers of both protocols share."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from pydantic import ValidationError

from firstword.runtime.errors import FirstwordError, first_problem
from firstword.runtime.hotwords import MAX_PHRASE_CHARS, MAX_PHRASES
from firstword.runtime.recognizer import Recognizer
from firstword.serve.channel import Channel
from firstword.serve.metrics import Metrics
from firstword.serve.scheduler import Lane, Scheduler
from firstword.serve.settings import MAX_UNREAD_BYTES, SPARE_CONNECTIONS, Refusal, Settings

T = TypeVar("T")

MISTAKES = Refusal, FirstwordError, ValidationError
"""What a client's messages can cause."""


class Silence(Refusal):
    """No more will be read, through no fault in the audio so far: it still gets its result."""


class Service:
    def __init__(self, settings: Settings, scheduler: Scheduler, metrics: Metrics) -> None:
        self.settings, self.scheduler, self.metrics = settings, scheduler, metrics
        self.max_connections = max(lane.capacity for lane in scheduler.lanes.values()) + SPARE_CONNECTIONS
        self._stopping = False
        self._waits: set[asyncio.Timeout] = set()

    async def receive(self, message: Awaitable[T]) -> T:
        """A whole message, unless the client is idle for too long or the server stops."""
        try:
            async with asyncio.timeout(0 if self._stopping else self.settings.idle_s) as wait:
                self._waits.add(wait)
                return await message
        except TimeoutError:
            if self._stopping:
                raise Silence("stopping", "the server is stopping") from None
            raise Silence("idle", f"no whole message came for {self.settings.idle_s:g} seconds") from None
        finally:
            self._waits.discard(wait)

    def stop(self) -> None:
        self._stopping = True
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)

    def refusal(self, error: Exception) -> Refusal:
        """One of MISTAKES, counted."""
        if not isinstance(error, Refusal):
            error = Refusal("malformed", first_problem(error) if isinstance(error, ValidationError) else str(error))
        self.metrics.errors.labels(error.code).inc()
        return error


def check_read(transport: asyncio.WriteTransport) -> None:
    if transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
        raise Refusal("unread", f"over {MAX_UNREAD_BYTES:,} bytes of replies have not been read")


def favour(channel: Channel, lane: Lane, phrases: list[str]) -> None:
    """Give a stream a client's hotwords as well as the server's.

    Clients send lists that were made for any model, so phrases that this one cannot spell are left out.
    """
    if isinstance(lane.model, Recognizer):
        own: Iterable[str] = lane.options.get("hotwords") or ()
        if len(phrases := [*own, *phrases]) > MAX_PHRASES:
            raise Refusal("oversized", f"there may be {MAX_PHRASES:,} hotwords")
        can_spell = lane.model.alphabet.can_spell
        usable = [each for each in phrases if len(each) <= MAX_PHRASE_CHARS and each != "[unk]" and can_spell(each)]
        channel.options["hotwords"] = usable
        if usable and channel.options.get("beam") == 1:
            channel.options["beam"] = None
