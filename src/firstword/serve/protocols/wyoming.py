"""Wyoming, Home Assistant's protocol, for recognition and for wake words."""

from __future__ import annotations

import asyncio
import io
import json
import re
from contextlib import ExitStack, suppress
from functools import lru_cache
from importlib.metadata import version
from typing import Any, cast

from pydantic import BaseModel, ConfigDict, Field
from wyoming import asr, info, wake
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, write_event
from wyoming.ping import Pong

from firstword.runtime.asr.languages import language_code
from firstword.runtime.asr.text import append_word
from firstword.runtime.events import Final
from firstword.runtime.kws.spotter import Spotter
from firstword.serve.channel import Channel
from firstword.serve.connection import InputEnded, Service, check_read
from firstword.serve.options import languages_of, stream_options
from firstword.serve.pcm import PcmDecoder, PcmFormat
from firstword.serve.scheduler import Lane
from firstword.serve.settings import MAX_MESSAGE_BYTES, Refusal

_CHUNKS_REPLACE_FROM = 1, 11
"""From this version of the protocol a transcript's chunk replaces the last one; before it, chunks are joined."""
_LINGER_S = 1.0


class _Audio(BaseModel):
    """The data of `audio-start` or `audio-chunk`: the PCM format, and a time in milliseconds."""

    rate: int
    width: int
    channels: int
    timestamp: float | None = Field(None, gt=-(2**63), lt=2**63)


class _Request(BaseModel):
    """The data of `transcribe`, `detect` or `ping`."""

    model_config = ConfigDict(str_max_length=MAX_MESSAGE_BYTES)  # any bound has it refuse text that is not Unicode

    text: str | None = None
    name: str | None = None
    language: str | None = None
    names: list[str] | None = None
    transcript_names: list[str] | None = None
    transcript_terms: list[str] | None = None


class _Reader:
    """Reads Wyoming events from a connection, and refuses oversized and malformed ones.

    `async_read_event` takes a message of any size, and answers a malformed one as it does the connection's end.
    """

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.header = b""

    async def readline(self) -> bytes:
        try:
            self.header = await self._reader.readline()
        except ValueError:
            raise Refusal("oversized", f"a message may have {MAX_MESSAGE_BYTES:,} bytes") from None
        return self.header

    async def readexactly(self, size: int) -> bytes:
        if size > MAX_MESSAGE_BYTES:
            raise Refusal("oversized", f"a message may have {MAX_MESSAGE_BYTES:,} bytes")
        return await self._reader.readexactly(size)

    async def event(self) -> Event | None:
        with suppress(LookupError, TypeError, AttributeError, RecursionError, asyncio.IncompleteReadError):
            event = await async_read_event(cast(asyncio.StreamReader, self))
            if not self.header or (event and isinstance(event.type, str)):
                return event
        raise Refusal("malformed", "not a whole Wyoming event: a line of JSON with a type, then its data and payload")


def _keywords(lane: Lane) -> list[str]:
    return cast(Spotter, lane.model).keywords


@lru_cache(1)
def describe(service: Service) -> info.Info:
    """Build the answer to `describe`: this server's recognisers and wake words."""

    def artifact(name: str) -> dict[str, Any]:
        credit = info.Attribution(name="firstword", url="")
        return {"name": name, "description": name, "attribution": credit, "installed": True, "version": release}

    release = version("firstword")
    given = service.settings.language
    scheduler = service.scheduler
    keywords = dict.fromkeys(keyword for lane in scheduler.spotters for keyword in _keywords(lane))
    recognizers = [
        info.AsrModel(**artifact(lane.name), languages=list(languages_of(lane, given)) or ["en"])
        for lane in scheduler.recognizers
    ]
    words = [info.WakeModel(**artifact(keyword), languages=[given or "en"], phrase=keyword) for keyword in keywords]
    transcribing = info.AsrProgram(**artifact("firstword"), models=recognizers, supports_transcript_streaming=True)
    waking = info.WakeProgram(**artifact("firstword"), models=words)
    return info.Info(asr=[transcribing] if recognizers else [], wake=[waking] if words else [])


class _Job:
    """One request, from the start of its audio to the end."""

    def __init__(self, session: WyomingSession) -> None:
        self._session = session
        self.exits = ExitStack()
        self._channels: list[Channel] = []
        self._decoder: PcmDecoder | None = None
        self._start_ms = 0.0

    def _open(self, lane: Lane) -> Channel:
        self._channels.append(self.exits.enter_context(self._session.service.channel(lane, self._on_events)))
        return self._channels[-1]

    async def put(self, audio: _Audio, data: bytes) -> None:
        form = PcmFormat(audio.rate, audio.width, audio.channels)
        if self._decoder is None:
            self._decoder = PcmDecoder(form)
            self._start_ms = audio.timestamp or 0
        if form != self._decoder.format:
            raise Refusal("out-of-order", "the audio's format changed; send audio-stop, and start again")
        samples = self._decoder.decode(data)
        for channel in self._channels:
            await channel.put(samples, form.rate)

    async def finish(self) -> None:
        with self.exits:
            for channel in self._channels:
                self._on_events(await channel.finish())
        self._conclude()

    def start(self, request: _Request) -> None:
        raise NotImplementedError

    def _on_events(self, events: list[Any]) -> None:
        raise NotImplementedError

    def _conclude(self) -> None:
        raise NotImplementedError


class _Recognition(_Job):
    """A request for a transcript, whose text is sent as it settles."""

    def start(self, request: _Request) -> None:
        lanes = self._session.service.scheduler.recognizers
        if not lanes:
            raise Refusal("no-model", "this server has no recogniser")
        settings = self._session.service.settings
        named = [lane for lane in lanes if lane.name == request.name]
        able = [
            lane for lane in lanes if language_code(request.language or "") in languages_of(lane, settings.language)
        ]
        lane = [*named, *able, *lanes][0]  # Home Assistant names a language, and never a model
        hotwords = (request.transcript_names or []) + (request.transcript_terms or [])
        options = stream_options(lane, settings, hotwords, request.language)
        self._language = request.language or settings.language or "en"
        self._channel = self._open(lane)
        self._channel.options = options
        self._text = ""
        self._sent = ""
        self._channel.settled = ""
        self._session.send(asr.TranscriptStart(language=self._language))

    def _on_events(self, events: list[Any]) -> None:
        if not events:  # `settled` may follow a Final that only the next call brings
            return
        for word in (word for event in events if isinstance(event, Final) for word in event.words):
            self._text = append_word(self._text, word.text)
        settled = self._channel.settled
        self._send_chunk(append_word(self._text, settled) if settled else self._text, eager=False)

    def _send_chunk(self, text: str, eager: bool) -> None:
        """Chunks that repeat all the text come less often as it grows, so that they add up to a multiple of it."""
        replaces = self._session.chunks_replace
        new_text = text[len(self._sent) :]
        if new_text and (eager or not replaces or len(new_text) > len(self._sent) // 50):
            self._session.send(asr.TranscriptChunk(text if replaces else new_text))
            self._sent = text

    def _conclude(self) -> None:
        self._send_chunk(self._text, eager=True)
        self._session.send(asr.Transcript(self._text, language=self._language))
        self._session.send(asr.TranscriptStop())


class _WakeDetection(_Job):
    """A request to listen for wake words, on every spotter that has one of them."""

    def start(self, request: _Request) -> None:
        lanes = self._session.service.scheduler.spotters
        known = [keyword for lane in lanes for keyword in _keywords(lane)]
        # A detection bears the name as the client wrote it, as Home Assistant drops any other.
        self._names = {re.sub("[_-]", " ", name).lower(): name for name in request.names or known}
        self._fired = False
        for lane in lanes:
            if any(self._name(keyword) for keyword in _keywords(lane)):
                self._open(lane)
        if not self._channels:
            raise Refusal("no-model", f"this server's wake words are: {', '.join(known) or 'none'}")

    def _name(self, keyword: str) -> str | None:
        return self._names.get(re.sub("[_-]", " ", keyword).lower())

    def _on_events(self, events: list[Any]) -> None:
        for found in events:
            if name := self._name(found.keyword):
                self._fired = True
                self._session.send(wake.Detection(name, round(self._start_ms + 1000 * found.time)))

    def _conclude(self) -> None:
        if not self._fired:
            self._session.send(wake.NotDetected())


class WyomingSession:
    """One client's connection over Wyoming. It runs one request at a time."""

    def __init__(self, service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.service = service
        self._raw = reader
        self._reader = _Reader(reader)
        self._writer = writer
        self._job: _Job | None = None
        self._kind: type[_Job] = _Recognition if service.scheduler.recognizers else _WakeDetection
        self._request = _Request()
        self.chunks_replace = False

    async def run(self, connections: int) -> None:
        try:
            with suppress(OSError):
                await self._serve(connections)
        finally:
            self._writer.transport.abort()

    async def _serve(self, connections: int) -> None:
        try:
            if connections > self.service.max_connections:
                raise Refusal("full", "the server has too many connections; try later")
            await self._listen()
        except OSError:
            raise
        except Exception as error:
            refusal = self.service.refusal(error)
            self.send(Error(str(refusal), refusal.code))
        finally:
            self._drop_job()
        self._writer.write_eof()
        async with asyncio.timeout(_LINGER_S):  # to close with input unread would make TCP discard the last replies
            while await self._raw.read(2**16):
                pass
        self._writer.close()
        async with asyncio.timeout(self.service.settings.idle_s):
            await self._writer.wait_closed()

    async def _listen(self) -> None:
        try:
            while event := await self.service.receive(self._reader.event):
                check_read(self._writer.transport)
                await self._handle(event)
                if event.type != "audio-chunk":
                    await asyncio.sleep(0)  # no queue holds back a burst of these, and reading would not let others run
        except InputEnded:
            if self._job:
                await self._job.finish()
            raise

    async def _handle(self, event: Event) -> None:
        match event.type:
            case "audio-chunk":
                audio = _Audio.model_validate(event.data)
                # A satellite sends a wake word's audio with no audio-start.
                job = self._job or (self._start() if self._kind is _WakeDetection else None)
                if job is None:
                    raise Refusal("out-of-order", "audio-chunk came before audio-start")
                await job.put(audio, event.payload or b"")
            case "audio-start":
                audio = _Audio.model_validate(event.data)
                PcmDecoder(PcmFormat(audio.rate, audio.width, audio.channels))
                self._abandon_job(event)
                self._start()
            case "audio-stop":
                if self._job is None:
                    raise Refusal("out-of-order", "audio-stop came before audio-start")
                await self._job.finish()
                self._job = None
            case "transcribe" | "detect":
                self._abandon_job(event)
                self._kind = _WakeDetection if event.type == "detect" else _Recognition
                self._request = _Request.model_validate(event.data or {})
            case "describe":
                self.send(describe(self.service))
            case "ping":
                self.send(Pong(_Request.model_validate(event.data or {}).text))

    def _start(self) -> _Job:
        version_parts = re.findall(r"\d{1,9}", str(json.loads(self._reader.header).get("version")))
        self.chunks_replace = tuple(map(int, version_parts)) >= _CHUNKS_REPLACE_FROM
        self._job = self._kind(self)
        self._job.start(self._request)
        return self._job

    def _abandon_job(self, event: Event) -> None:
        """Drop the current request for a new one, if it may be dropped.

        Listening for a wake word needs no audio-stop. A transcript would be lost without one.
        """
        if isinstance(self._job, _Recognition):
            raise Refusal("out-of-order", f"{event.type} came before the last audio-stop")
        self._drop_job()

    def _drop_job(self) -> None:
        if self._job:
            self._job.exits.close()
        self._job = None

    def send(self, message: Eventable) -> None:
        if not self._writer.is_closing():
            write_event(message.event(), whole := io.BytesIO())
            self._writer.write(whole.getvalue())
