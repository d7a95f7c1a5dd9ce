"""A loaded recogniser."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from firstword.runtime import bundle
from firstword.runtime.asr.files import transcribe_offline
from firstword.runtime.asr.hotwords import BOOST, Alphabet, Hotwords
from firstword.runtime.asr.languages import Language, chosen_language, language_code
from firstword.runtime.asr.loudness import Loudness
from firstword.runtime.asr.offline import OfflineModel
from firstword.runtime.asr.rescoring import Rescorer
from firstword.runtime.asr.search import Search
from firstword.runtime.asr.search_options import SearchOptions
from firstword.runtime.asr.second_pass import TwoPassTranscript
from firstword.runtime.asr.streams import CtcStream, RecognizerStream, TransducerStream
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.asr.transducer import Transducer
from firstword.runtime.asr.turn import SAFE_PAUSE_S, Pace
from firstword.runtime.bundle import MAX_BEAM, MAX_UTTERANCE_S
from firstword.runtime.checksums import check_files
from firstword.runtime.engines.base import Engine
from firstword.runtime.engines.compiled import can_compile
from firstword.runtime.engines.onnx import GraphEngine
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event, Final
from firstword.runtime.samples import SAMPLE_RATE, Block, Floats, check_rate, in_long_blocks, to_float
from firstword.runtime.streams import Model, Stream, check_threads


def check_rescoring(name: str | Path, manifest: bundle.AsrManifest) -> None:
    if not manifest.rescoring:
        raise FirstwordError(f"{name}: this model has no attention decoder, so it cannot rescore")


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
        self,
        folder: Path,
        threads: int = 1,
        precision: bundle.Precision | None = None,
        compiled: bool = True,
        language: str | None = None,
    ) -> None:
        self.language = language
        """The code of the one language that it is held to, if any."""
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
        config = self.manifest.transducer
        self.transducer = Transducer(folder, config, self.precision, threads) if config else None
        self._speller = Speller(self.manifest.tokens)
        self._offline_lock = threading.Lock()
        self._offline: OfflineModel | None = None
        self._languages: dict[str, Language] = {}

    def stream(
        self,
        *,
        language: str | None = None,
        plain: bool = False,
        second_pass: bool = True,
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
            language: a code such as "de", to write in that language's letters alone.
            plain: lower case, and no punctuation.
            second_pass: each Final is the offline model's text, if the bundle holds that model.
            beam: 1 for greedy search, the default without `rescore` or `hotwords`; more for beam search.
            rescore: let the attention decoder choose each Final from the beam.
            hotwords: words or phrases for the beam search to favour, or what `hotwords` made of them.
            boost: what each of their letters adds to a log-probability.
            endpoint_s: the silence that ends an utterance. If not given, less does after a finished sentence.
            max_utterance_s: the length at which an utterance is ended between two words, silence or not.
            count_flush: let times run on into the silence that `finish` appends, as they would have on a live
                microphone. For measuring delay; otherwise no time passes the end of the audio.
        """
        options, pace = self._checked(language, plain, beam, rescore, hotwords, boost, endpoint_s, max_utterance_s)
        manifest = self.manifest
        if is_converted := isinstance(manifest, bundle.ConvertedManifest):  # its tokens lag, which noise would hide
            pace = pace._replace(
                endpoint_s=max(pace.endpoint_s, SAFE_PAUSE_S),
                sentence_endpoint_s=max(pace.sentence_endpoint_s, SAFE_PAUSE_S),
            )

        def transcript_of(search: Search) -> Transcript:
            if second_pass and manifest.has_second_pass:
                return TwoPassTranscript(search, pace, options, self.offline, self.threads)
            listens = is_converted or pace.endpoint_s < SAFE_PAUSE_S  # beside a small student's step, it is not free
            loudness = Loudness(round(pace.frame_s * SAMPLE_RATE)) if listens else None
            return Transcript(options.speller, search, self._rescorer if rescore else None, pace, loudness)

        if self.transducer is None:
            ctc = options.ctc_search()
            return CtcStream(self, manifest, transcript_of(ctc), count_flush, ctc, options.language)
        search = options.transducer_search(self.transducer, manifest.decoding.patience_frames)
        return TransducerStream(self, manifest, transcript_of(search), count_flush, search, self.transducer)

    def transcribe(
        self,
        audio: str | PathLike[str] | ArrayLike,
        sample_rate: int | None = None,
        *,
        track: int | None = None,
        channel: int | None = None,
        **options: Any,
    ) -> list[Final]:
        """Transcribe a whole recording: a file, or mono samples at `sample_rate` (16 kHz if not given).

        `options` are `stream`'s. With a second pass, the offline model alone hears it. `track` and `channel` choose
        among a file's, from 0. Where a file is damaged, the rest is transcribed, and a warning is logged.
        """
        if not isinstance(audio, str | PathLike):
            if (track, channel) != (None, None):
                raise FirstwordError("track and channel are for a file; samples must be mono")
            rate = SAMPLE_RATE if sample_rate is None else check_rate(sample_rate)
            return list(self.transcribe_blocks([(to_float(audio), rate)], **options))
        if sample_rate is not None:
            raise FirstwordError("sample_rate is for samples; a file has its own")
        from firstword.runtime.audio import Reading, read_file

        blocks = read_file(Path(audio).expanduser(), reading=Reading(track, channel))
        return list(self.transcribe_blocks(blocks, **options))

    def transcribe_blocks(
        self, blocks: Iterable[Block], second_pass: bool = True, pool: Executor | None = None, **options: Any
    ) -> Iterator[Final]:
        """As `transcribe`, from (samples, rate) blocks. Each Final comes as soon as it is known.

        Recordings that are given the same `pool` take turns on its threads, for the offline model.
        """
        if second_pass and self.manifest.has_second_pass:
            options.pop("count_flush", None)  # nothing is flushed
            return transcribe_offline(blocks, self.offline, *self._checked(**options), self.threads, pool)
        events = self.stream(second_pass=False, **options).play(in_long_blocks(blocks))
        return (event for event in events if isinstance(event, Final))

    @property
    def offline(self) -> OfflineModel:
        """The model of the second pass. It is opened at its first use."""
        assert isinstance(self.manifest, bundle.ConvertedManifest)
        with self._offline_lock:
            if self._offline is None:
                encoder = self.engine.offline_encoder(self.folder)
                self._offline = OfflineModel(self.folder, self.manifest, encoder, self.transducer)
            return self._offline

    def check_options(self, second_pass: bool = True, **options: Any) -> None:
        """Refuse what `stream` would, without waiting for a step that is under way."""
        self._checked(**options)

    def _checked(
        self,
        language: str | None = None,
        plain: bool = False,
        beam: int | None = None,
        rescore: bool = False,
        hotwords: Iterable[str] | Hotwords | None = None,
        boost: float | None = None,
        endpoint_s: float | None = None,
        max_utterance_s: float | None = None,
    ) -> tuple[SearchOptions, Pace]:
        """Check `stream`'s arguments, and fill in the bundle's defaults."""
        if rescore:
            check_rescoring(self.folder, self.manifest)
        defaults = self.manifest.decoding
        prepared = self._prepare_hotwords(hotwords, boost)
        needs_beam = rescore or bool(prepared)
        beam = (defaults.beam if needs_beam else 1) if beam is None else beam
        sentence_endpoint_s = defaults.sentence_endpoint_s if endpoint_s is None else endpoint_s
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
        language = chosen_language(language, self.language)
        timing, speller = self.manifest.timing, self._plain_speller if plain else self._speller
        return (
            SearchOptions(speller, beam, prepared or None, None if language is None else self._language(language)),
            Pace(
                timing.frame_ms / 1000,
                endpoint_s,
                max_utterance_s,
                timing.lookahead_frames * timing.revises,
                timing.lookahead_frames,
                sentence_endpoint_s,
            ),
        )

    def _language(self, language: str) -> Language:
        if (code := language_code(language)) not in self._languages:
            self._languages[code] = Language(language, self.manifest.tokens)
        return self._languages[code]

    @cached_property
    def _plain_speller(self) -> Speller:
        return Speller(self.manifest.tokens, plain=True)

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
        return Rescorer(bundle.open_graph(self.folder / bundle.DECODER, self.threads), self.manifest.decoding)

    def _parts(self, outputs: list[Floats]) -> list[Any]:
        frames, encoded = outputs
        # Indexing, not zip: iterating over an array ends in a formatted IndexError, dear at every step.
        if self.transducer:
            return [frames[row] for row in range(len(frames))]
        return [(frames[row], tokens, encoded[row]) for row, tokens in enumerate(frames.argmax(2).tolist())]

    def _advance_each(
        self, batch: Sequence[Stream[Event]], parts: list[Any], events: dict[Stream[Event], list[Event]]
    ) -> None:
        if self.transducer is None:
            return super()._advance_each(batch, parts, events)
        windows: dict[Any, list[Floats]] = defaultdict(list)
        for stream, frames in zip(batch, parts, strict=True):
            windows[stream].append(frames)
        searches = [stream._search_windows(own) for stream, own in windows.items()]
        for stream, new in zip(windows, self.transducer.run(searches), strict=True):
            events[stream] += new
