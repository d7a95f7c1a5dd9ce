"""What a recogniser and a keyword spotter share: live streams, stepped alone or together."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from firstword.runtime.bundle import Manifest, open_graph
from firstword.runtime.engine import MAX_BATCH, Engine, Floats
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE, check_rate, to_float
from firstword.runtime.windows import Windows

E = TypeVar("E")
"""The events that a model's streams give."""


class Model(Generic[E]):
    """Any thread may call it; the calls take turns."""

    def __init__(self, folder: Path, manifest: Manifest, graph: str, threads: int) -> None:
        if threads < 1:
            raise FirstwordError(f"threads must be 1 or more, not {threads}")
        self.folder, self.threads = folder, threads
        self.engine = Engine(open_graph(folder / graph, threads), manifest)
        self._lock = threading.Lock()

    def accept_many(
        self, streams: Sequence[Stream[E]], blocks: Sequence[ArrayLike], sample_rate: int = SAMPLE_RATE
    ) -> list[list[E]]:
        """Give each stream its block, of any length, and step them together. After an error, none has changed."""
        if len(streams) != len(blocks):
            raise FirstwordError(f"{len(streams)} streams need as many blocks, not {len(blocks)}")
        rate = check_rate(sample_rate)
        audio = [to_float(block) for block in blocks]
        with self._lock:
            self._check_own(streams)
            for stream in streams:
                stream._check_open(rate)
            for stream, samples in zip(streams, audio, strict=True):
                stream._windows.push(samples, rate)
            return self._run(streams)

    def finish_many(self, streams: Sequence[Stream[E]]) -> list[list[E]]:
        """`Stream.finish` for each, stepped together."""
        with self._lock:
            self._check_own(streams)
            live = [stream for stream in streams if not stream.finished]
            for stream in live:
                stream._flush()
            events = dict(zip(live, self._run(live), strict=True))
            for stream in live:
                stream._release()
                stream.finished = True
            return [events[stream] + stream._last_events() if stream in events else [] for stream in streams]

    def _check_own(self, streams: Sequence[Stream[E]]) -> None:
        if any(stream._model is not self for stream in streams):
            raise FirstwordError("a stream belongs to another model")
        if len(set(streams)) < len(streams):
            raise FirstwordError("a stream is listed twice")

    def _run(self, streams: Sequence[Stream[E]]) -> list[list[E]]:
        events: dict[Stream[E], list[E]] = {stream: [] for stream in streams}
        waiting = sorted(streams, key=lambda stream: stream._row)
        while waiting := [stream for stream in waiting if stream._windows.ready]:
            for first in range(0, len(waiting), MAX_BATCH):
                batch = waiting[first : first + MAX_BATCH]
                windows = [stream._windows.take() for stream in batch]
                parts = self._parts(self.engine.step([stream._row for stream in batch], windows))
                for stream, part in zip(batch, parts, strict=True):
                    events[stream] += stream._advance(part)
        return list(events.values())

    def _parts(self, outputs: list[Floats]) -> list[Any]:
        """Each stream's part of a step's outputs, for its `_advance`."""
        raise NotImplementedError


class Stream(Generic[E]):
    """One live audio stream. Its state is freed by `finish`, or when it is dropped."""

    def __init__(self, model: Model[E], manifest: Manifest, count_flush: bool = False) -> None:
        self._model, self._count_flush = model, count_flush
        self._windows = Windows(manifest)
        self._latest_s = math.inf
        self.finished = False
        with model._lock:
            self._row = model.engine.acquire()
        self._release = weakref.finalize(self, model.engine.release, self._row)

    def accept(self, samples: ArrayLike, sample_rate: int = SAMPLE_RATE) -> list[E]:
        """Take any length of mono audio, int16 or float in [-1, 1], and return what it brought out."""
        # Not by way of accept_many, whose bookkeeping would be a tenth of a keyword spotter's step.
        rate, audio = check_rate(sample_rate), to_float(samples)
        model, windows, events = self._model, self._windows, []
        with model._lock:
            self._check_open(rate)
            windows.push(audio, rate)
            while windows.ready:
                events += self._advance(model._parts(model.engine.step([self._row], [windows.take()]))[0])
        return events

    def finish(self) -> list[E]:
        """End the audio, and return what was still to come."""
        return self._model.finish_many([self])[0]

    @property
    def _now_s(self) -> float:
        return min(self._windows.needed_s, self._latest_s)

    def _check_open(self, sample_rate: int) -> None:
        if self.finished:
            raise FirstwordError("this stream is finished; open a new one with model.stream()")
        self._windows.check_rate(sample_rate)

    def _flush(self) -> None:
        self._windows.flush()
        if not self._count_flush:
            self._latest_s = self._windows.received_s

    def _advance(self, part: Any) -> list[E]:
        raise NotImplementedError

    def _last_events(self) -> list[E]:
        return []
