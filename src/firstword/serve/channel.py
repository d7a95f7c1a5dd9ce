"""One client's stream, as it waits for the scheduler."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from firstword.runtime.samples import SAMPLE_RATE
from firstword.serve.settings import MAX_QUEUED_S, Refusal

Listener = Callable[[list[Any]], None]
"""Called once for each message, in order, when all its audio has been heard: with the events since the last call."""

_LEAST_MESSAGE_S = 0.005  # what one counts as, so that the queue bounds empty ones too


@dataclass(slots=True)
class _Message:
    """The audio of one client message in the queue, and when it arrived."""

    samples: np.ndarray
    weight_s: float
    arrived: float


class Channel:
    """One client's queue of audio for the scheduler, and the way back for its events.

    The event loop calls it. The scheduler's thread opens `stream`, with `options`, when the first audio comes.
    """

    def __init__(
        self,
        options: dict[str, Any],
        listener: Listener,
        wake: Callable[[Channel], None],
        on_failure: Callable[[], None],
        take_place: Callable[[], None] | None,
    ) -> None:
        self.options = options
        self.rate = SAMPLE_RATE
        self.stream: Any = None
        self.queued_samples = 0
        self.ending = False
        self.closed = False
        self.settled: str | None = None
        """The stream's settled words. The scheduler keeps them up to date, unless this is None."""
        self._listener, self._wake, self._on_failure = listener, wake, on_failure
        self._take_place = take_place
        """Called at the first audio. It refuses if there is no room."""
        self._messages: deque[_Message] = deque()
        self._taken: list[_Message] = []
        self._events: list[Any] = []
        self._queued_s = 0.0
        self._progress = asyncio.Event()
        self._failure: Refusal | None = None

    async def put(self, samples: np.ndarray, rate: int) -> None:
        """Queue a message's audio, and wait while too much is queued."""
        if self._take_place:
            self._take_place()
            self._take_place = None
        message = _Message(samples, max(len(samples) / rate, _LEAST_MESSAGE_S), time.perf_counter())
        self._messages.append(message)
        self.rate = rate
        self.queued_samples += len(samples)
        self._queued_s += message.weight_s
        self._wake(self)
        while self._failure or self._queued_s > MAX_QUEUED_S:
            await self._wait()

    async def finish(self) -> list[Any]:
        """End the stream once all its audio is heard, and return its last events. A later `put` starts a new one."""
        self.ending = True
        self._wake(self)
        while self.ending:
            await self._wait()
        events, self._events = self._events, []
        return events

    def drop_queued(self) -> None:
        """Forget the audio that has not been heard yet. Its messages get no answer."""
        self._queued_s -= sum(message.weight_s for message in self._messages)
        self._messages.clear()
        self.queued_samples = 0
        self._progress.set()

    async def _wait(self) -> None:
        if self._failure:
            raise self._failure
        self._progress.clear()
        await self._progress.wait()

    @property
    def has_messages(self) -> bool:
        return bool(self._messages)

    def take(self, most_samples: int) -> np.ndarray:
        """Remove up to `most_samples` of queued audio, for the next step."""
        pieces = []
        while self._messages and len((message := self._messages[0]).samples) <= most_samples:
            pieces.append(message.samples)
            most_samples -= len(message.samples)
            self._taken.append(self._messages.popleft())
        if self._messages:
            pieces.append(message.samples[:most_samples])
            message.samples = message.samples[most_samples:]
        block = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        self.queued_samples -= len(block)
        return block

    def heard(self, events: list[Any], observe_lag: Callable[[float], None]) -> None:
        """Take the events that the last `take`'s audio brought out, and answer the messages that it completed."""
        self._events += events
        taken = self._taken
        self._taken = []
        now = time.perf_counter()
        for message in taken:
            self._queued_s -= message.weight_s
            observe_lag(now - message.arrived)
            self._listener(self._events if message is taken[-1] else [])
        if taken:
            self._events = []
            self._progress.set()

    def finished(self, events: list[Any]) -> None:
        """Take an ended stream's last events, and let `finish` return them."""
        self._events += events
        self.stream = None
        self.ending = False
        if self.settled is not None:
            self.settled = ""
        self._progress.set()

    def fail(self, refusal: Refusal) -> None:
        if not self.closed:
            self._failure = refusal
            self.closed = True
            self._progress.set()
            self._on_failure()

    def close(self) -> None:
        """Drop the queued audio and the listener.

        The listener's owner holds the channel. Without that cycle, the stream's state is freed at once.
        """
        self.closed = True
        self._listener = lambda _: None
        self._messages.clear()
