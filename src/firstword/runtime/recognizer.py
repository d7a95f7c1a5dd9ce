"""A loaded recogniser and its live streams."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from firstword.runtime import bundle
from firstword.runtime.bundle import MAX_BEAM, MAX_UTTERANCE_S
from firstword.runtime.engine import Floats
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event
from firstword.runtime.rescoring import Rescorer
from firstword.runtime.search import Greedy, PrefixBeam
from firstword.runtime.streams import Model, Stream
from firstword.runtime.text import Speller
from firstword.runtime.transcript import Transcript

_Chunk = tuple[Floats, list[int], Floats]
"""Log-probabilities, the likeliest token and the encoding, for each frame."""


def check_rescoring(name: str | Path, manifest: bundle.AsrManifest) -> None:
    if not manifest.rescoring:
        raise FirstwordError(f"{name}: this model has no attention decoder for a second pass, so it cannot rescore")


class Recognizer(Model[Event]):
    def __init__(self, folder: Path, threads: int = 1, precision: bundle.Precision | None = None) -> None:
        self.manifest = bundle.read_manifest(folder, bundle.AsrManifest)
        self.precision = precision or self.manifest.precision
        if self.precision not in bundle.ENCODERS:
            raise FirstwordError(f"precision must be int8 or float32, not {precision!r}")
        if self.precision != self.manifest.precision and self.precision not in bundle.precisions(folder):
            raise FirstwordError(
                f"{folder}: this model has no {self.precision} graph; a conversion writes one with export.float32=true"
            )
        super().__init__(folder, self.manifest, bundle.ENCODERS[self.precision], threads)
        self._speller = Speller(self.manifest.tokens)

    def stream(
        self,
        *,
        beam: int | None = None,
        rescore: bool = False,
        endpoint_s: float | None = None,
        max_utterance_s: float | None = None,
        count_flush: bool = False,
    ) -> RecognizerStream:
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
        return RecognizerStream(self, transcript, count_flush)

    @cached_property
    def _rescorer(self) -> Rescorer:
        check_rescoring(self.folder, self.manifest)
        return Rescorer(bundle.open_graph(self.folder / bundle.DECODER, self.threads), self.manifest.decoding)

    def _parts(self, outputs: list[Floats]) -> list[_Chunk]:
        log_probs, encoded = outputs
        # Indexing, not zip: iterating over an array ends in a formatted IndexError, dear at every step.
        return [(log_probs[row], tokens, encoded[row]) for row, tokens in enumerate(log_probs.argmax(2).tolist())]


class RecognizerStream(Stream[Event]):
    def __init__(self, model: Recognizer, transcript: Transcript, count_flush: bool) -> None:
        super().__init__(model, model.manifest, count_flush)
        self._transcript = transcript

    def _advance(self, part: _Chunk) -> list[Event]:
        (log_probs, likeliest, encoded), now_s = part, self._now_s
        events = []
        for frame, token in enumerate(likeliest):
            events += self._transcript.advance(log_probs[frame], token, encoded[frame], now_s)
        return events

    def _last_events(self) -> list[Event]:
        return self._transcript.end()
