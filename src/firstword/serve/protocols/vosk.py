"""Vosk's WebSocket protocol. A keyword spotter speaks it too: each detection is a result."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from firstword.runtime.asr.hotwords import MAX_PHRASES
from firstword.runtime.asr.text import join_words
from firstword.runtime.events import Detection, Final, Partial
from firstword.runtime.samples import check_rate
from firstword.serve.channel import Channel
from firstword.serve.connection import InputEnded, Service
from firstword.serve.options import stream_options
from firstword.serve.pcm import PcmDecoder, PcmFormat, split_header
from firstword.serve.scheduler import Lane
from firstword.serve.settings import Refusal
from firstword.serve.websocket import WebSocket


class _Config(BaseModel):
    """The settings in a client's `config` message or address. Other keys, such as `max_alternatives`, are ignored."""

    sample_rate: float = 0
    phrase_list: list[str] | None = None
    words: bool = True
    language: str | None = None
    endpoint_s: float | None = None
    plain: bool = True


class _Command(BaseModel):
    """A client's text message: a new config, the end of the audio, or a reset."""

    config: _Config | None = None
    eof: bool = False
    reset: bool = False


def _dumps(reply: dict[str, Any]) -> str:
    return json.dumps(reply, ensure_ascii=False)


class VoskSession:
    """One client's connection over Vosk's protocol. Each message of audio gets one reply."""

    def __init__(self, service: Service, socket: WebSocket, lane: Lane, query: Mapping[str, str]) -> None:
        self._service, self._socket, self._lane = service, socket, lane
        self._query = dict(query)
        self._config = _Config(sample_rate=service.settings.vosk_rate)
        self._format: PcmFormat | None = None
        self._decoder: PcmDecoder | None = None
        self._first_bytes = b""
        self._partial = self._no_partial = _dumps({"partial": ""})
        self._samples = 0
        self._reset_at_s = 0.0

    async def run(self) -> None:
        try:
            with self._service.channel(self._lane, self._reply) as channel:
                self._configure(channel, _Config.model_validate(self._query))
                await self._listen(channel)
        except ConnectionError:
            pass
        except Exception as error:
            refusal = self._service.refusal(error)
            if refusal.code != "stopping":  # Jigasi fails on a reply that has neither `partial` nor `text`
                self._send(_dumps({"error": str(refusal), "code": refusal.code, "text": ""}))
            await self._socket.close_for(refusal)

    async def _listen(self, channel: Channel) -> None:
        while True:
            try:
                message = await self._service.receive(self._socket.message)
            except InputEnded:
                await self._finish(channel)
                raise
            if isinstance(message, bytes):
                await self._put(channel, message)
                continue
            command = _Command.model_validate_json(message)
            if command.config:
                self._configure(channel, command.config)
            elif not (command.eof or command.reset):
                raise Refusal("malformed", "a text message must have config, eof or reset; audio goes in binary ones")
            if command.eof or command.reset:
                await self._finish(channel)
            if command.eof:
                return
            await asyncio.sleep(0)  # no queue holds back a burst of these, and reading would not let others run

    def _configure(self, channel: Channel, given: _Config) -> None:
        config = self._config.model_copy(update=given.model_dump(exclude_unset=True))
        if self._decoder and config != self._config:
            raise Refusal("out-of-order", "config must come before the audio, or just after a reset")
        check_rate(config.sample_rate)
        # Vosk's phrases are a vocabulary too, which is often given as one string.
        phrases = [phrase for phrase in config.phrase_list or [] if phrase != "[unk]"]
        words = [word for phrase in phrases if " " in phrase for word in phrase.split()]
        del words[max(MAX_PHRASES - len(phrases), 0) :]
        channel.options = stream_options(
            self._lane, self._service.settings, phrases + words, config.language, config.endpoint_s, config.plain
        )
        if config.sample_rate != self._config.sample_rate:
            self._format = None
        self._config = config

    async def _put(self, channel: Channel, data: bytes) -> None:
        if self._decoder is None:
            self._first_bytes += data
            split = split_header(self._first_bytes, self._format or PcmFormat(int(self._config.sample_rate)))
            if split is None:
                return self._send(self._partial)
            self._format, data = split
            self._first_bytes = b""
            self._decoder = PcmDecoder(self._format)
        samples = self._decoder.decode(data)
        self._samples += len(samples)
        await channel.put(samples, self._decoder.format.rate)

    async def _finish(self, channel: Channel) -> None:
        self._send(self._result(await channel.finish()) or _dumps({"text": ""}))
        self._reset_at_s += self._samples / channel.rate  # times go on from the connection's start
        self._decoder = None
        self._samples = 0
        self._first_bytes = b""

    def _reply(self, events: list[Any]) -> None:
        result = self._result(events) if events else None
        self._send(result or self._partial)

    def _result(self, events: list[Any]) -> str | None:
        """The reply for all that `events` finish, if they finish anything. They also set the next partial."""
        words = []
        finished = False
        for event in events:
            if isinstance(event, Partial):
                self._partial = _dumps({"partial": event.text})
                continue
            self._partial = self._no_partial
            finished = True
            if isinstance(event, Final):
                words += [self._word(word.text, word.start, word.end, word.confidence) for word in event.words]
            elif isinstance(event, Detection):
                words.append(self._word(event.keyword, event.time, event.time, event.score))
        if not finished:
            return None
        timed = {"result": words} if words and self._config.words else {}
        return _dumps(timed | {"text": join_words(word["word"] for word in words)})

    def _word(self, text: str, start: float, end: float, confidence: float) -> dict[str, Any]:
        start, end = (round(self._reset_at_s + time, 4) for time in (start, end))
        return {"word": text, "start": start, "end": end, "conf": round(confidence, 4)}

    def _send(self, reply: str) -> None:
        self._socket.post(reply)
