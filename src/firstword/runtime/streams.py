"""What a recogniser and a keyword spotter share: live streams, stepped alone or together."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from firstword.runtime.bundle import Manifest
from firstword.runtime.deferred import resolved
from firstword.runtime.engines.base import Engine
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE, Block, Floats, check_rate, each_to_float, to_float
from firstword.runtime.windows import Windows

E = TypeVar("E")
"""The events that a model's streams give."""


def check_threads(threads: int) -> None:
    if threads < 1:
        raise FirstwordError(f"threads must be 1 or more, not {threads}")


def _resolved(streams: Sequence[Stream[E]], events: list[list[E]]) -> list[list[E]]:
    return [resolved(own) if stream._defers else own for stream, own in zip(streams, events, strict=True)]


class Model(Generic[E]):
    """A loaded network that steps live streams, alone or in batches.

    Any thread may call it; the calls take turns.
    """

    def __init__(self, folder: Path, engine: Engine, threads: int) -> None:
        self.folder, self.engine, self.threads = folder, engine, threads
        self._lock = threading.Lock()

    def accept_many(
        self,
        streams: Sequence[Stream[E]],
        blocks: Sequence[ArrayLike],
        sample_rate: int | list[int] = SAMPLE_RATE,
        wait: bool = True,
    ) -> list[list[E]]:
        """Give each stream its block, of any length, and step them together. After an error, none has changed.

        `sample_rate` is that of them all, or a list with one for each. Without `wait`, a `Deferred` stands for
        each event that takes a second pass, and must be `resolved` before that stream's next call.
        """
        if isinstance(sample_rate, list | tuple):
            rates = list(map(check_rate, sample_rate))
        else:
            rates = [check_rate(sample_rate)] * len(streams)
        for name, given in ("blocks", blocks), ("sample rates", rates):
            if len(given) != len(streams):
                raise FirstwordError(f"{len(streams)} streams need as many {name}, not {len(given)}")
        audio = each_to_float(blocks)
        with self._lock:
            self._check_own(streams)
            for stream, rate in zip(streams, rates, strict=True):
                stream._check_open(rate)
            for stream, samples, rate in zip(streams, audio, rates, strict=True):
                stream._windows.push(samples, rate)
            events = self._run(streams)
        return _resolved(streams, events) if wait else events

    def finish_many(self, streams: Sequence[Stream[E]], wait: bool = True) -> list[list[E]]:
        """End each stream's audio, as `Stream.finish` does, and step them together."""
        with self._lock:
            self._check_own(streams)
            live = [stream for stream in streams if not stream.finished]
            for stream in live:
                stream._flush()
            events = dict(zip(live, self._run(live), strict=True))
            for stream in live:
                stream._release()
                stream.finished = True
            last = [events[stream] + stream._last_events() if stream in events else [] for stream in streams]
        return _resolved(streams, last) if wait else last

    def _check_own(self, streams: Sequence[Stream[E]]) -> None:
        if any(stream._model is not self for stream in streams):
            raise FirstwordError("a stream belongs to another model")
        if len(set(streams)) < len(streams):
            raise FirstwordError("a stream is listed twice")

    def _run(self, streams: Sequence[Stream[E]]) -> list[list[E]]:
        """Step the streams until none has a window ready, and return each one's events."""
        events: dict[Stream[E], list[E]] = {stream: [] for stream in streams}
        waiting = sorted(streams, key=lambda stream: stream._handle)
        engine = self.engine
        while waiting := [stream for stream in waiting if stream._windows.ready]:
            per_stream = engine.max_windows // len(waiting) if engine.chains else 1
            queue = (
                waiting if per_stream <= 1 else [s for s in waiting for _ in range(min(per_stream, s._windows.ready))]
            )
            batches = -(-len(queue) // engine.max_windows)
            for index in range(batches):
                batch = queue[len(queue) * index // batches : len(queue) * (index + 1) // batches]
                windows = [stream._windows.take() for stream in batch]
                parts = self._parts(engine.step([stream._handle for stream in batch], windows))
                self._advance_each(batch, parts, events)
        return list(events.values())

    def _advance_each(self, batch: Sequence[Stream[E]], parts: list[Any], events: dict[Stream[E], list[E]]) -> None:
        """Give each of a step's windows to its stream, and add to that stream's `events`."""
        for stream, part in zip(batch, parts, strict=True):
            stream._steps += 1
            events[stream] += stream._advance(part)

    def _parts(self, outputs: list[Floats]) -> list[Any]:
        """Split a step's outputs by window, for each stream's `_advance`."""
        raise NotImplementedError


class Stream(Generic[E]):
    """One live audio stream through a model: it accepts samples, and returns text or detections as they come out.

    Its state is freed by `finish`, or when it is garbage-collected.
    """

    _defers = False
    """Whether there may be a `Deferred` among its events."""

    def __init__(self, model: Model[E], manifest: Manifest, count_flush: bool = False) -> None:
        self._model = model
        self._count_flush = count_flush
        self._windows = Windows(manifest)
        self._steps = 0
        self._latest_s = math.inf
        self.finished = False
        with model._lock:
            self._handle = model.engine.acquire()
        self._release = weakref.finalize(self, model.engine.release, self._handle)

    def accept(self, samples: ArrayLike, sample_rate: int = SAMPLE_RATE) -> list[E]:
        """Take any length of mono audio, int16 or float in [-1, 1], and return what it brought out."""
        rate = check_rate(sample_rate)
        audio = to_float(samples)
        model, windows = self._model, self._windows
        with model._lock:
            self._check_open(rate)
            windows.push(audio, rate)
            if (ready := windows.ready) != 1:
                events = model._run([self])[0] if ready else []
            else:
                self._steps += 1  # as `_run` would, whose bookkeeping is a tenth of a keyword spotter's step
                events = self._advance(model._parts(model.engine.step([self._handle], [windows.take()]))[0])
        return resolved(events) if self._defers else events

    def finish(self) -> list[E]:
        """End the audio, and return what was still to come."""
        return self._model.finish_many([self])[0]

    def play(self, blocks: Iterable[Block]) -> Iterator[E]:
        """Accept each of the (samples, rate) blocks, and finish."""
        try:
            for samples, rate in blocks:
                yield from self.accept(samples, rate)
        except FirstwordError:
            yield from self.finish()  # live input cannot be read again, so what came before the damage still counts
            raise
        yield from self.finish()

    @property
    def _now_s(self) -> float:
        return min(self._windows.needed_s(self._steps), self._latest_s)

    def _check_open(self, sample_rate: int) -> None:
        if self.finished:
            raise FirstwordError("this stream is finished; open a new one with model.stream()")
        self._windows.check_rate(sample_rate)

    @property
    def _needs_silence(self) -> bool:
        """Whether what ends the audio would be lost without a flush."""
        return True

    def _flush(self) -> None:
        self._windows.flush(self._count_flush or self._needs_silence)
        if not self._count_flush:
            self._latest_s = self._windows.received_s

    def _advance(self, part: Any) -> list[E]:
        """Turn one chunk's network outputs into events."""
        raise NotImplementedError

    def _last_events(self) -> list[E]:
        return []
