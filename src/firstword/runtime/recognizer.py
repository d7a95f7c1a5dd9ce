"""A loaded recogniser and its live streams."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from numpy.typing import ArrayLike

from firstword.runtime import bundle
from firstword.runtime.bundle import MAX_BEAM, MAX_UTTERANCE_S
from firstword.runtime.engine import MAX_BATCH, Engine, Floats
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event
from firstword.runtime.rescoring import Rescorer
from firstword.runtime.samples import SAMPLE_RATE, check_rate, to_float
from firstword.runtime.search import Greedy, PrefixBeam
from firstword.runtime.text import Speller
from firstword.runtime.transcript import Transcript
from firstword.runtime.windows import Windows


class Recognizer:
    """Any thread may call it; the calls take turns."""

    def __init__(self, folder: Path, threads: int = 1, precision: bundle.Precision | None = None) -> None:
        self.folder = folder
        self.manifest = bundle.read_manifest(folder)
        self.precision = precision or self.manifest.precision
        if self.precision not in bundle.ENCODERS:
            raise FirstwordError(f"precision must be int8 or float32, not {precision!r}")
        if threads < 1:
            raise FirstwordError(f"threads must be 1 or more, not {threads}")
        self.threads = threads
        self.engine = Engine(bundle.open_graph(folder / bundle.ENCODERS[self.precision], threads), self.manifest)
        self._speller = Speller(self.manifest.tokens)
        self._lock = threading.Lock()

    def stream(
        self,
        *,
        beam: int | None = None,
        rescore: bool = False,
        endpoint_s: float | None = None,
        max_utterance_s: float | None = None,
        count_flush: bool = False,
    ) -> Stream:
        """Open a live stream. What is not given comes from the bundle.

        Args:
            beam: 1 for greedy search, the default without `rescore`; more for prefix beam search.
            rescore: let the attention decoder choose each Final from the beam.
            endpoint_s: the silence that ends an utterance.
            max_utterance_s: the length at which an utterance is ended between two words, silence or not.
            count_flush: let times run on into the silence that `finish` appends, as they would have on a live
                microphone. For measuring delay; otherwise no time passes the end of the audio.
        """
        defaults = self.manifest.decoding
        beam = (defaults.beam if rescore else 1) if beam is None else beam
        endpoint_s = defaults.endpoint_s if endpoint_s is None else endpoint_s
        max_utterance_s = defaults.max_utterance_s if max_utterance_s is None else max_utterance_s
        if not 1 + rescore <= beam <= MAX_BEAM:
            raise FirstwordError(f"beam must be from 1 to {MAX_BEAM}, and at least 2 to rescore, not {beam}")
        for name, seconds in ("endpoint", endpoint_s), ("longest utterance", max_utterance_s):
            if not 0 < seconds <= MAX_UTTERANCE_S:
                raise FirstwordError(f"the {name} must be over 0 and at most {MAX_UTTERANCE_S} seconds, not {seconds}")
        transcript = Transcript(
            self._speller,
            Greedy() if beam == 1 else PrefixBeam(beam),
            self._rescorer if rescore else None,
            self.manifest.timing.frame_ms / 1000,
            endpoint_s,
            max_utterance_s,
        )
        with self._lock:
            return Stream(self, transcript, count_flush)

    @cached_property
    def _rescorer(self) -> Rescorer:
        if not self.manifest.rescoring:
            raise FirstwordError(f"{self.folder}: this model has no attention decoder, so it cannot rescore")
        return Rescorer(bundle.open_graph(self.folder / bundle.DECODER, self.threads), self.manifest.decoding)

    def accept_many(
        self, streams: Sequence[Stream], blocks: Sequence[ArrayLike], sample_rate: int = SAMPLE_RATE
    ) -> list[list[Event]]:
        """Give each stream its block, of any length, and step them together. After an error, none has changed."""
        if len(streams) != len(blocks):
            raise FirstwordError(f"{len(streams)} streams need as many blocks, not {len(blocks)}")
        rate = check_rate(sample_rate)
        audio = [to_float(block) for block in blocks]
        with self._lock:
            self._check_own(streams)
            for stream in streams:
                if stream.finished:
                    raise FirstwordError("this stream is finished; open a new one with model.stream()")
                stream._windows.check_rate(rate)
            for stream, samples in zip(streams, audio, strict=True):
                stream._windows.push(samples, rate)
            return self._run(streams)

    def finish_many(self, streams: Sequence[Stream]) -> list[list[Event]]:
        """`Stream.finish` for each, stepped together."""
        with self._lock:
            self._check_own(streams)
            live = [stream for stream in streams if not stream.finished]
            for stream in live:
                stream._flush()
            events = dict(zip(live, self._run(live), strict=True))
            return [events[stream] + stream._close() if stream in events else [] for stream in streams]

    def _check_own(self, streams: Sequence[Stream]) -> None:
        if any(stream._model is not self for stream in streams):
            raise FirstwordError("a stream belongs to another model")
        if len(set(streams)) < len(streams):
            raise FirstwordError("a stream is listed twice")

    def _run(self, streams: Sequence[Stream]) -> list[list[Event]]:
        events: dict[Stream, list[Event]] = {stream: [] for stream in streams}
        waiting = sorted(streams, key=lambda stream: stream._row)
        while waiting := [stream for stream in waiting if stream._windows.ready]:
            for first in range(0, len(waiting), MAX_BATCH):
                batch = waiting[first : first + MAX_BATCH]
                windows = [stream._windows.take() for stream in batch]
                log_probs, encoded = self.engine.step([stream._row for stream in batch], windows)
                # Indexing, not zip: iterating over an array ends in a formatted IndexError, dear at every step.
                for index, likeliest in enumerate(log_probs.argmax(2).tolist()):
                    events[batch[index]] += batch[index]._advance(log_probs[index], likeliest, encoded[index])
        return list(events.values())


class Stream:
    """One live audio stream. Its state is freed by `finish`, or when it is dropped."""

    def __init__(self, model: Recognizer, transcript: Transcript, count_flush: bool) -> None:
        self._model, self._transcript, self._count_flush = model, transcript, count_flush
        self._windows = Windows(model.manifest)
        self._latest_s = math.inf
        self._row = model.engine.acquire()
        self._release = weakref.finalize(self, model.engine.release, self._row)

    @property
    def finished(self) -> bool:
        return not self._release.alive

    def accept(self, samples: ArrayLike, sample_rate: int = SAMPLE_RATE) -> list[Event]:
        """Take any length of mono audio, int16 or float in [-1, 1], and return what it brought out."""
        return self._model.accept_many([self], [samples], sample_rate)[0]

    def finish(self) -> list[Event]:
        """End the audio, and return the words that were still to come."""
        return self._model.finish_many([self])[0]

    def _advance(self, log_probs: Floats, likeliest: list[int], encoded: Floats) -> list[Event]:
        now_s = min(self._windows.needed_s, self._latest_s)
        events = []
        for frame, token in enumerate(likeliest):
            events += self._transcript.advance(log_probs[frame], token, encoded[frame], now_s)
        return events

    def _flush(self) -> None:
        self._windows.flush()
        if not self._count_flush:
            self._latest_s = self._windows.received_s

    def _close(self) -> list[Event]:
        self._release()
        return self._transcript.end()
