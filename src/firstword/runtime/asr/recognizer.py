"""A loaded recogniser and its live streams."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from firstword.runtime import bundle
from firstword.runtime.asr.hotwords import BOOST, Alphabet, Hotwords
from firstword.runtime.asr.rescoring import Rescorer
from firstword.runtime.asr.search import Greedy, PrefixBeam
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.bundle import MAX_BEAM, MAX_UTTERANCE_S
from firstword.runtime.checksums import check_files
from firstword.runtime.engines.base import Engine
from firstword.runtime.engines.compiled import can_compile
from firstword.runtime.engines.onnx import GraphEngine
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event
from firstword.runtime.samples import Floats
from firstword.runtime.streams import Model, Stream, check_threads

_ChunkOutputs = tuple[Floats, list[int], Floats]
"""Log-probabilities, the likeliest token and the encoding, for each frame."""


def check_rescoring(name: str | Path, manifest: bundle.AsrManifest) -> None:
    if not manifest.rescoring:
        raise FirstwordError(f"{name}: this model has no attention decoder for a second pass, so it cannot rescore")


def open_engine(
    folder: Path, manifest: bundle.AsrManifest, precision: bundle.Precision, threads: int, compiled: bool
) -> Engine:
    """Open the compiled engine if it is wanted and can run this bundle in this precision, or else ONNX Runtime."""
    if compiled and precision == "int8" and can_compile(folder):
        from firstword.runtime.engines.compiled.engine import CompiledEngine

        return CompiledEngine(folder, manifest, threads)
    return GraphEngine(bundle.open_graph(folder / bundle.ENCODERS[precision], threads), manifest)


class Recognizer(Model[Event]):
    """A streaming speech recogniser, loaded from a bundle. `stream` opens a live stream of it."""

    def __init__(
        self, folder: Path, threads: int = 1, precision: bundle.Precision | None = None, compiled: bool = True
    ) -> None:
        self.manifest = bundle.read_manifest(folder, bundle.AsrManifest)
        self.precision = precision or self.manifest.precision
        if self.precision not in bundle.ENCODERS:
            raise FirstwordError(f"precision must be int8 or float32, not {precision!r}")
        if self.precision != self.manifest.precision and self.precision not in bundle.precisions(folder):
            raise FirstwordError(
                f"{folder}: this model has no {self.precision} graph; a conversion writes one with export.float32=true"
            )
        check_threads(threads)
        check_files(folder)
        super().__init__(folder, open_engine(folder, self.manifest, self.precision, threads, compiled), threads)
        self._speller = Speller(self.manifest.tokens)

    def stream(
        self,
        *,
        beam: int | None = None,
        rescore: bool = False,
        hotwords: Iterable[str] | Hotwords | None = None,
        boost: float | None = None,
        endpoint_s: float | None = None,
        max_utterance_s: float | None = None,
        count_flush: bool = False,
    ) -> RecognizerStream:
        """Open a live stream. What is not given comes from the bundle.

        Args:
            beam: 1 for greedy search, the default without `rescore` or `hotwords`; more for prefix beam search.
            rescore: let the attention decoder choose each Final from the beam.
            hotwords: words or phrases for the beam search to favour, or what `hotwords` made of them.
            boost: what each of their letters adds to a log-probability.
            endpoint_s: the silence that ends an utterance.
            max_utterance_s: the length at which an utterance is ended between two words, silence or not.
            count_flush: let times run on into the silence that `finish` appends, as they would have on a live
                microphone. For measuring delay; otherwise no time passes the end of the audio.
        """
        defaults = self.manifest.decoding
        prepared = self._prepare_hotwords(hotwords, boost)
        needs_beam = rescore or bool(prepared)
        beam = (defaults.beam if needs_beam else 1) if beam is None else beam
        endpoint_s = defaults.endpoint_s if endpoint_s is None else endpoint_s
        max_utterance_s = defaults.max_utterance_s if max_utterance_s is None else max_utterance_s
        least_beam = 2 if needs_beam else 1
        if not least_beam <= beam <= MAX_BEAM:
            raise FirstwordError(
                f"beam must be from 1 to {MAX_BEAM}, and at least 2 to rescore or for hotwords, not {beam}"
            )
        for name, seconds in ("endpoint", endpoint_s), ("longest utterance", max_utterance_s):
            if not 0 < seconds <= MAX_UTTERANCE_S:
                raise FirstwordError(f"the {name} must be over 0 and at most {MAX_UTTERANCE_S} seconds, not {seconds}")
        transcript = Transcript(
            self._speller,
            Greedy() if beam == 1 else PrefixBeam(beam, prepared or None),
            self._rescorer if rescore else None,
            self.manifest.timing.frame_ms / 1000,
            endpoint_s,
            max_utterance_s,
        )
        return RecognizerStream(self, transcript, count_flush)

    def hotwords(self, phrases: Iterable[str], boost: float | None = None) -> Hotwords:
        """Prepare a list of hotwords once, for any number of streams."""
        return Hotwords(phrases, self._alphabet, BOOST if boost is None else boost)

    def _prepare_hotwords(self, hotwords: Iterable[str] | Hotwords | None, boost: float | None) -> Hotwords | None:
        if not isinstance(hotwords, Hotwords):
            return self.hotwords(hotwords, boost) if hotwords else None
        if boost is not None:
            raise FirstwordError("prepared hotwords have their boost already; give it to model.hotwords(), not here")
        if hotwords.alphabet is not self._alphabet and hotwords.alphabet.tokens != self._alphabet.tokens:
            raise FirstwordError(
                "these hotwords were prepared by a model with other tokens; call this one's hotwords()"
            )
        return hotwords

    @cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(self.manifest.tokens)

    @cached_property
    def _rescorer(self) -> Rescorer:
        check_rescoring(self.folder, self.manifest)
        return Rescorer(bundle.open_graph(self.folder / bundle.DECODER, self.threads), self.manifest.decoding)

    def _parts(self, outputs: list[Floats]) -> list[_ChunkOutputs]:
        log_probs, encoded = outputs
        # Indexing, not zip: iterating over an array ends in a formatted IndexError, dear at every step.
        return [(log_probs[row], tokens, encoded[row]) for row, tokens in enumerate(log_probs.argmax(2).tolist())]


class RecognizerStream(Stream[Event]):
    """One live audio stream of a recogniser. It gives Partial and Final events."""

    def __init__(self, model: Recognizer, transcript: Transcript, count_flush: bool) -> None:
        super().__init__(model, model.manifest, count_flush)
        self._transcript = transcript

    @property
    def settled(self) -> str:
        """The words since the last Final that can no longer change."""
        with self._model._lock:
            return self._transcript.settled

    def _advance(self, part: _ChunkOutputs) -> list[Event]:
        log_probs, likeliest, encoded = part
        now_s = self._now_s
        events = []
        for frame, token in enumerate(likeliest):
            events += self._transcript.advance(log_probs[frame], token, encoded[frame], now_s)
        return events

    def _last_events(self) -> list[Event]:
        return self._transcript.end()
