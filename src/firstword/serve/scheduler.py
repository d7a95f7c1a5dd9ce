"""Lets streams in, and steps all that have audio together, whatever their connection."""

from __future__ import annotations

import asyncio
import logging
import math
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.deferred import Deferred, Job, resolved
from firstword.runtime.kws.spotter import Spotter
from firstword.serve.capacity import measure_capacity
from firstword.serve.channel import Channel, Listener
from firstword.serve.metrics import Metrics
from firstword.serve.settings import Refusal

_GATHER_S = 0.01  # the least time from one step's start to the next, so that a light load is batched too
_MOST_BEHIND_S = 0.5
_LONGEST_PARKED_S = 5.0


class ServedModel(NamedTuple):
    """A model to serve, with the options that its streams are opened with."""

    model: Recognizer | Spotter
    options: dict[str, Any]
    """Keyword arguments of `model.stream`."""


class _Parked(NamedTuple):
    """A channel's wait for the jobs among its events."""

    task: asyncio.Task[None]
    jobs: list[Job[Any]]
    since: float


def _internal_fault() -> Refusal:
    return Refusal("internal", "the server failed; its log says where")


def report_fault(error: Exception) -> Refusal:
    """Log a fault of ours, and return the refusal that the client gets.

    The error's message might quote a client, so only its kind and place are logged.
    """
    place = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger(__name__).error("a stream failed with %s\n%s", type(error).__name__, place)
    return _internal_fault()


def fair_shares(needs: list[int], budget: int) -> list[int]:
    """Split `budget` among `needs`, max-min fairly.

    Small needs are met, and large ones split the rest. Each gets at least 1, even past the budget.
    """
    shares = [1] * len(needs)
    for done, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = max(min(needs[index], budget // (len(needs) - done)), 1)
        budget -= shares[index]
    return shares


class Lane:
    """The loop that batches one model's streams. It steps them on a thread, and the engine may use more.

    A turn of the loop takes a chunk of every stream that has audio. Streams that are ahead of real time get more only
    up to half of the capacity, so a file that is sent at once does not hold up live speech.
    """

    def __init__(self, name: str, served: ServedModel, max_streams: int | None, metrics: Metrics) -> None:
        self.name = name
        self.model, self.options = served
        measured = measure_capacity(*served)
        timing = self.model.manifest.timing
        self.capacity = max_streams or measured
        self.streams = 0
        """Those that hold a place."""
        self.channels: set[Channel] = set()
        self.has_failed = False
        self._budget = max(measured // 2, 1)
        self._chunk_s = timing.chunk_ms / 1000
        self._flush_chunks = math.ceil((timing.flush_ms + self.model.manifest.lookahead_ms) / timing.chunk_ms) + 1
        self._waiting: dict[Channel, None] = {}
        self._parked: dict[Channel, _Parked] = {}
        """Channels that wait for a second pass. Their audio queues meanwhile, and the others' steps go on."""
        self._work = asyncio.Event()
        self._behind_s = 0.0
        self._idle_since = math.inf
        self._step_time, self._lag = metrics.step.labels(name), metrics.lag.labels(name)
        self._audio = metrics.audio.labels(name)
        metrics.capacity.labels(name).set(self.capacity)
        metrics.streams.labels(name).set_function(lambda: self.streams)

    @property
    def behind_s(self) -> float:
        """How far steps that took longer than a chunk have set live streams back."""
        return max(self._behind_s - max(time.perf_counter() - self._idle_since, 0), 0)

    @property
    def is_overloaded(self) -> bool:
        """Whether its steps, or its second passes, have fallen behind."""
        longest_s = max((time.perf_counter() - parked.since for parked in self._parked.values()), default=0)
        return self.behind_s > _MOST_BEHIND_S or longest_s > _LONGEST_PARKED_S

    def forget(self, channel: Channel) -> None:
        """Drop any work that a closed channel was waiting for."""
        self.channels.remove(channel)
        if parked := self._parked.pop(channel, None):
            parked.task.cancel()
            for job in parked.jobs:
                job.cancel()

    def wake(self, channel: Channel) -> None:
        self._waiting[channel] = None
        self._work.set()

    async def run(self) -> None:
        try:
            await self._run_turns()
        except Exception as error:
            self.has_failed, refusal = True, report_fault(error)
            for channel in self.channels:
                channel.fail(refusal)

    async def _run_turns(self) -> None:
        with ThreadPoolExecutor(1) as thread:
            while await self._work.wait():
                start = time.perf_counter()
                self._behind_s = self.behind_s
                self._idle_since = math.inf
                self._work.clear()
                await self._run_turn(thread)
                self._idle_since = now = time.perf_counter()
                self._behind_s = max(self._behind_s + now - start - self._chunk_s, 0)
                if not any(channel.ending or self._queued_chunks(channel) > 1 for channel in self._waiting):
                    await asyncio.sleep(start + _GATHER_S - now)

    def _queued_chunks(self, channel: Channel) -> int:
        return math.ceil(channel.queued_samples / math.ceil(channel.rate * self._chunk_s))

    async def _run_turn(self, thread: ThreadPoolExecutor) -> None:
        waiting = [channel for channel in self._waiting if not channel.closed and channel not in self._parked]
        feeding = [channel for channel in waiting if channel.has_messages]
        ending = [channel for channel in waiting if channel.ending and not channel.has_messages]
        del ending[max(self._budget // self._flush_chunks, 1) :]
        shares = fair_shares(list(map(self._queued_chunks, feeding)), self._budget - len(ending) * self._flush_chunks)
        blocks = [
            each.take(share * math.ceil(each.rate * self._chunk_s)) for each, share in zip(feeding, shares, strict=True)
        ]
        self._waiting = dict.fromkeys(
            each for each in waiting if (each.has_messages or each.ending) and each not in ending
        )
        try:
            heard, last = await asyncio.wrap_future(thread.submit(self._run_model, feeding, blocks, ending))
        except Exception as error:
            refusal = report_fault(error)
            for channel in feeding + ending:
                channel.fail(refusal)
        else:
            for channel, events in zip(feeding, heard, strict=True):
                self._deliver(channel, events, partial(channel.heard, observe_lag=self._lag.observe))
            for channel, events in zip(ending, last, strict=True):
                self._deliver(channel, events, channel.finished)
        if self._waiting:
            self._work.set()

    def _deliver(self, channel: Channel, events: list[Any], take: Callable[[list[Any]], None]) -> None:
        """Give a channel its events: now, or once the background threads have done the jobs among them."""
        jobs = [event.job for event in events if isinstance(event, Deferred) and not event.job.is_done]
        if channel.closed:
            for job in jobs:
                job.cancel()
            return
        if jobs:
            task = asyncio.create_task(self._deliver_later(channel, jobs, events, take))
            self._parked[channel] = _Parked(task, jobs, time.perf_counter())
            return
        try:
            take(resolved(events))
        except Exception as error:
            channel.fail(report_fault(error))

    async def _deliver_later(
        self, channel: Channel, jobs: list[Job[Any]], events: list[Any], take: Callable[[list[Any]], None]
    ) -> None:
        await asyncio.gather(*(asyncio.wrap_future(job.start()) for job in jobs), return_exceptions=True)
        del self._parked[channel]
        self._deliver(channel, events, take)
        if channel.has_messages or channel.ending:
            self.wake(channel)

    def _run_model(self, feeding: list[Channel], blocks: list[np.ndarray], ending: list[Channel]) -> tuple[Any, Any]:
        """Feed and finish the channels' streams, on the lane's thread. Return the events of both groups."""
        start = time.perf_counter()
        rates = [channel.rate for channel in feeding]
        for channel in feeding + ending:
            channel.stream = channel.stream or self.model.stream(**channel.options)
        heard = self.model.accept_many([channel.stream for channel in feeding], blocks, rates, wait=False)
        for channel in feeding:
            if channel.settled is not None:
                channel.settled = channel.stream.settled
        last = self.model.finish_many([channel.stream for channel in ending], wait=False)
        self._step_time.observe(time.perf_counter() - start)
        self._audio.inc(sum(len(block) / rate for block, rate in zip(blocks, rates, strict=True)))
        return heard, last


class Scheduler:
    """Admits streams to the server's models, and holds a lane for each model.

    The models share the machine: a stream uses up one part in its own model's capacity.
    """

    def __init__(self, models: Mapping[str, ServedModel], max_streams: int | None, metrics: Metrics) -> None:
        self.lanes = {name: Lane(name, served, max_streams, metrics) for name, served in models.items()}
        self.recognizers = [lane for lane in self.lanes.values() if isinstance(lane.model, Recognizer)]
        self.spotters = [lane for lane in self.lanes.values() if isinstance(lane.model, Spotter)]

    def check_room(self, lane: Lane) -> None:
        """Refuse one more stream in `lane` if the server is full, or has fallen behind."""
        if lane.has_failed:
            raise _internal_fault()
        lanes = self.lanes.values()
        load = 1 / lane.capacity + sum(each.streams / each.capacity for each in lanes)
        # A model always has room for one: on a small machine, a wake word must not lock the recogniser out.
        if lane.streams and (load > 1 + 1e-9 or any(each.is_overloaded for each in lanes)):
            raise Refusal("full", f"the server is full, with {sum(each.streams for each in lanes)} streams; try later")

    @contextmanager
    def channel(
        self, lane: Lane, listener: Listener, on_failure: Callable[[], None], is_live: bool = True
    ) -> Iterator[Channel]:
        """Open a channel. A live one holds a place from its first audio until it is closed."""

        def take_place() -> None:
            self.check_room(lane)
            lane.streams += 1
            exits.callback(free_place)

        def free_place() -> None:
            lane.streams -= 1

        if is_live or lane.has_failed:
            self.check_room(lane)
        channel = Channel(dict(lane.options), listener, lane.wake, on_failure, take_place if is_live else None)
        lane.channels.add(channel)
        with ExitStack() as exits:
            exits.callback(lane.forget, channel)
            exits.callback(channel.close)
            yield channel
