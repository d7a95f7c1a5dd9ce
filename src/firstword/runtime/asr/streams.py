"""A recogniser's live streams: a CTC model's, and a transducer's."""

from __future__ import annotations

from collections.abc import Sequence

from firstword.runtime.asr.languages import Language
from firstword.runtime.asr.search import CtcSearch
from firstword.runtime.asr.second_pass import TwoPassTranscript
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.asr.transducer import Searching, Transducer
from firstword.runtime.asr.transducer_search import TransducerSearch
from firstword.runtime.bundle import AsrManifest
from firstword.runtime.events import Event
from firstword.runtime.samples import Floats
from firstword.runtime.streams import Model, Stream

CtcOutputs = tuple[Floats, list[int], Floats]
"""Log-probabilities, the likeliest token and the encoding, for each frame of a chunk."""


class RecognizerStream(Stream[Event]):
    """One live audio stream of a recogniser. It gives Partial and Final events."""

    _defers = True

    def __init__(self, model: Model[Event], manifest: AsrManifest, transcript: Transcript, count_flush: bool) -> None:
        super().__init__(model, manifest, count_flush)
        self._transcript = transcript
        windows = self._windows
        if transcript.needs_audio:
            windows.on_audio = transcript.hear
        if isinstance(transcript, TwoPassTranscript):
            transcript.keeps_up = lambda: not windows.ready

    @property
    def settled(self) -> str:
        """The words since the last Final that can no longer change."""
        with self._model._lock:
            return self._transcript.settled

    @property
    def _needs_silence(self) -> bool:
        """Not if the offline model is about to hear the end anyway. The flush would double the wait for its text."""
        return not (isinstance(self._transcript, TwoPassTranscript) and self._transcript.is_in_speech)

    def _last_events(self) -> list[Event]:
        return self._transcript.end(0.0 if self._count_flush else self._latest_s)


class CtcStream(RecognizerStream):
    """A stream whose network gives each frame's tokens by itself."""

    def __init__(
        self,
        model: Model[Event],
        manifest: AsrManifest,
        transcript: Transcript,
        count_flush: bool,
        search: CtcSearch,
        language: Language | None,
    ) -> None:
        super().__init__(model, manifest, transcript, count_flush)
        self._search, self._language = search, language

    def _advance(self, part: CtcOutputs) -> list[Event]:
        log_probs, likeliest, encoded = part
        if self._language:
            log_probs = self._language.hold(log_probs)
            likeliest = log_probs.argmax(1).tolist()
        transcript, now_s = self._transcript, self._now_s
        events = []
        for frame, token in enumerate(likeliest):
            self._search.advance(transcript.frames, log_probs[frame], token)
            transcript.advance(transcript.is_speech(token), now_s, encoded[frame])
            events += transcript.events()
        return events


class TransducerStream(RecognizerStream):
    """A stream whose search runs the predictor and the joint network on the encoder's frames.

    Where the model revises, a window's frames go on past its chunk, and give provisional words.
    """

    def __init__(
        self,
        model: Model[Event],
        manifest: AsrManifest,
        transcript: Transcript,
        count_flush: bool,
        search: TransducerSearch,
        transducer: Transducer,
    ) -> None:
        super().__init__(model, manifest, transcript, count_flush)
        self._search, self._transducer = search, transducer
        self._chunk_frames = manifest.timing.chunk_ms // manifest.timing.frame_ms

    def _advance(self, part: Floats) -> list[Event]:
        return self._transducer.run([self._search_window(part)])[0]

    def _search_windows(self, windows: Sequence[Floats]) -> Searching[list[Event]]:
        events = []
        for frames in windows:
            self._steps += 1
            events += yield from self._search_window(frames)
        return events

    def _search_window(self, frames: Floats) -> Searching[list[Event]]:
        search, transcript, now_s = self._search, self._transcript, self._now_s
        first = transcript.frames
        search.lattice.open(first, frames)
        for frame in range(first, first + self._chunk_frames):
            before = transcript.last_spoken(search.best)
            yield from search.advance(frame)
            transcript.advance(transcript.last_spoken(search.best) > before, now_s)
        provisional, _ = yield from search.lattice.greedy(search.place, range(transcript.frames, first + len(frames)))
        search.lattice.close()
        return transcript.events(provisional)
