"""`/v1/realtime`, for transcription: a WebSocket of JSON events."""

from __future__ import annotations

import asyncio
import binascii
import json
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel, Field

from firstword.runtime.events import Final
from firstword.serve.channel import Channel
from firstword.serve.connection import InputEnded, Service
from firstword.serve.pcm import PcmDecoder, PcmFormat
from firstword.serve.protocols.openai.common import Transcription, error_of, recognizer_for
from firstword.serve.protocols.openai.turns import Turns, new_id
from firstword.serve.scheduler import Lane
from firstword.serve.settings import MAX_APPEND_BYTES, Refusal
from firstword.serve.websocket import WebSocket

_MODELS_WITHOUT_TURNS = "gpt-realtime-whisper", "gpt-live-transcribe"
"""LiveKit names one in the address, says nothing of turns, and commits. Pipecat names none there."""
_MISTAKES = "malformed", "language", "oversized"
"""These get an `error` event, and the session goes on."""


class _Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = 24000

    @property
    def pcm(self) -> PcmFormat:
        if self.type == "audio/pcm":
            return PcmFormat(self.rate)
        return PcmFormat(8000, 1, law="mulaw" if self.type == "audio/pcmu" else "alaw")


class _TurnDetection(BaseModel):
    """Both kinds end a turn as a stream ends an utterance."""

    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    silence_duration_ms: int | None = Field(None, ge=0, le=10**6)


class _Input(BaseModel):
    """A session's settings. A field that an update leaves out keeps its value."""

    format: _Format = _Format()
    transcription: Transcription | None = Transcription()
    turn_detection: _TurnDetection | None = _TurnDetection()

    def updated(self, given: _Input) -> _Input:
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        asked = given.transcription.model_dump(exclude_unset=True) if given.transcription else {}
        asked = {"language": None, "languages": None} | asked if {"language", "languages"} & set(asked) else asked
        changes["transcription"] = (self.transcription or Transcription()).model_copy(update=asked)
        return self.model_copy(update=changes)


class _Audio(BaseModel):
    input: _Input = _Input()


class _Session(BaseModel):
    audio: _Audio = _Audio()


class _Event(BaseModel):
    """A client's message."""

    type: str = Field(max_length=100)
    event_id: str | None = Field(None, max_length=512)
    audio: str = ""
    session: _Session | None = None


async def open_realtime(service: Service, request: web.Request) -> WebSocket:
    name = request.query.get("model", "")
    lane = recognizer_for(service, name)
    service.scheduler.check_room(lane)
    socket = WebSocket(request, MAX_APPEND_BYTES, ("realtime",))
    await socket.prepare(request)
    settings = _Input(turn_detection=None) if name.startswith(_MODELS_WITHOUT_TURNS) else _Input()
    await _RealtimeSession(service, socket, lane, settings).run()
    return socket


class _RealtimeSession:
    """One client's connection. Each commit ends a stream, and the next audio begins another."""

    def __init__(self, service: Service, socket: WebSocket, lane: Lane, settings: _Input) -> None:
        self._service, self._socket, self._lane, self._settings = service, socket, lane, settings
        self._id = new_id("sess")
        self._turns = Turns(self._send)
        self._turns.ends_at_endpoints = settings.turn_detection is not None
        self._decoder: PcmDecoder | None = None
        """The current stream's."""
        self._options = dict(lane.options)
        """The next stream's."""
        self._is_stale = False
        """Whether the current stream was opened with other options."""
        self._audio_s = 0.0
        self._event_id: str | None = None

    async def run(self) -> None:
        try:
            with self._service.channel(self._lane, self._turns.follow) as channel:
                self._describe("session.created")
                await self._listen(channel)
        except ConnectionError:
            pass
        except Exception as error:
            refusal = self._service.refusal(error)
            if refusal.code == "idle":  # clients keep idle sockets in a pool, and take any error as fatal
                await self._socket.close(message=b"idle")
                return
            if refusal.code != "stopping":
                self._send("error", error=error_of(refusal))
            await self._socket.close_for(refusal)

    async def _listen(self, channel: Channel) -> None:
        while True:
            try:
                message = await self._service.receive(self._socket.message)
            except InputEnded:
                await self._end_stream(channel)
                if self._turns.has_text:
                    self._turns.complete()
                raise
            try:
                self._event_id = None
                await self._handle(channel, _Event.model_validate_json(message))
            except ValueError as error:  # which pydantic's errors and our own are
                self._send_mistake(self._service.refusal(error))
            except Refusal as refusal:
                if refusal.code not in _MISTAKES:
                    raise
                self._send_mistake(self._service.refusal(refusal))

    async def _handle(self, channel: Channel, event: _Event) -> None:
        self._event_id = event.event_id
        match event.type:
            case "input_audio_buffer.append":
                return await self._append(channel, event.audio)
            case "input_audio_buffer.commit":
                await self._commit(channel)
            case "input_audio_buffer.clear":
                await self._clear(channel)
            case "session.update" if event.session:
                await self._update(channel, self._settings.updated(event.session.audio.input))
            case _:
                raise Refusal(
                    "malformed",
                    "this server only transcribes: send session.update with a session, or input_audio_buffer's events",
                    "type",
                )
        await asyncio.sleep(0)  # no queue holds back a burst of these, and reading would not let others run

    async def _append(self, channel: Channel, encoded: str) -> None:
        try:
            data = binascii.a2b_base64(encoded, strict_mode=True)
        except ValueError:
            raise Refusal("malformed", "audio must be base64", "audio") from None
        if self._is_stale and not self._turns.in_utterance:
            await self._end_stream(channel)
        decoder = self._decoder or PcmDecoder(self._settings.format.pcm)
        samples = decoder.decode(data)
        if self._decoder is None:
            self._decoder, channel.options, self._turns.start_s = decoder, self._options, self._audio_s
        self._audio_s += len(samples) / decoder.format.rate
        await channel.put(samples, decoder.format.rate)

    async def _end_stream(self, channel: Channel) -> None:
        self._turns.follow(await self._finish(channel))

    async def _finish(self, channel: Channel) -> list[Any]:
        was_open, self._decoder, self._is_stale = self._decoder, None, False
        return await channel.finish() if was_open else []

    async def _commit(self, channel: Channel) -> None:
        turns, by_server = self._turns, self._turns.ends_at_endpoints
        if not by_server:
            turns.commit()
        last = await self._finish(channel)
        turns.follow(last)
        if not (by_server and any(isinstance(event, Final) and event.text for event in last)):
            turns.complete()

    async def _clear(self, channel: Channel) -> None:
        if not self._turns.ends_at_endpoints:  # else a whole turn may lie in the audio that is still queued
            channel.drop_queued()
        await self._finish(channel)
        self._turns.begin()
        self._send("input_audio_buffer.cleared")

    async def _update(self, channel: Channel, settings: _Input) -> None:
        """New options wait for a pause, as they take a new stream. A new format cannot."""
        detection, asked = settings.turn_detection, settings.transcription or Transcription()
        silence_ms = detection.silence_duration_ms if detection else None
        options = asked.options(self._service, self._lane, None if silence_ms is None else max(silence_ms, 1) / 1000)
        PcmDecoder(settings.format.pcm)
        if settings.format != self._settings.format:
            await self._end_stream(channel)
        self._is_stale |= self._decoder is not None and settings != self._settings
        self._settings, self._options = settings, options
        self._turns.ends_at_endpoints = detection is not None
        self._describe("session.updated")

    def _describe(self, kind: str) -> None:
        settings = {name: value and value.model_dump(exclude_none=True) for name, value in self._settings}
        if self._settings.format.type != "audio/pcm":
            del settings["format"]["rate"]
        self._send(kind, session={"id": self._id, "type": "transcription", "audio": {"input": settings}})

    def _send_mistake(self, refusal: Refusal) -> None:
        self._send("error", error=error_of(refusal) | {"event_id": self._event_id})

    def _send(self, kind: str, **fields: Any) -> None:
        self._socket.post(json.dumps({"type": kind, "event_id": new_id("event"), **fields}))
