"""`POST /v1/audio/transcriptions`: an uploaded file is transcribed in the time that live streams leave."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, TypeVar

from aiohttp import web

from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.asr.text import append_word
from firstword.runtime.audio import Reading, read_untrusted, stated_duration_s
from firstword.runtime.deferred import give_way
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Final
from firstword.runtime.samples import Block, in_long_blocks
from firstword.serve import settings
from firstword.serve.connection import Service, stopping
from firstword.serve.options import languages_of
from firstword.serve.protocols.openai.common import error_of, recognizer_for
from firstword.serve.protocols.openai.form import Upload, admitted
from firstword.serve.protocols.openai.replies import UploadRequest, reply
from firstword.serve.scheduler import Lane
from firstword.serve.settings import Refusal

T = TypeVar("T")

_NICENESS = 12
"""Not the lowest: such a thread, put aside while it holds the interpreter's lock, would keep live streams waiting."""
_NAME = "file"
"""What messages call the audio. Its own name is the client's text, and goes into no header."""


class _Audio:
    """An upload's audio, decoded on a worker's thread, and what was found on the way."""

    def __init__(self, upload: Upload) -> None:
        self._file = upload.file
        self.seconds = 0.0
        self.warnings: list[str] = []
        self.unwanted = threading.Event()

    def blocks(self) -> Iterator[Block]:
        if (stated_duration_s(self._file, _NAME) or 0) > settings.MAX_UPLOAD_S:
            raise _too_long()
        for samples, rate in read_untrusted(self._file, _NAME, Reading(notify=self.warnings.append)):
            self.seconds += len(samples) / rate
            if self.seconds > settings.MAX_UPLOAD_S:
                raise _too_long()
            if self.unwanted.is_set():
                raise CancelledError
            yield samples, rate


def _too_long() -> Refusal:
    return Refusal("oversized", f"the audio may last {settings.MAX_UPLOAD_S / 3600:g} hours", "file")


class Transcriptions:
    """Answers a server's uploads. Their threads have a low priority, on Linux."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._uploads: set[Upload] = set()
        threads = max(lane.model.threads for lane in service.scheduler.lanes.values())
        self._readers, self._offline = (
            ThreadPoolExecutor(count, initializer=give_way, initargs=(_NICENESS,))
            for count in (settings.MAX_UPLOADS, threads)
        )
        service.metrics.uploads.set_function(lambda: len(self._uploads))

    def __enter__(self) -> Transcriptions:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self._readers, self._offline:
            pool.shutdown(wait=False, cancel_futures=True)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        service = self._service
        with admitted(self._uploads) as upload:
            await upload.read(service, request)
            asked = UploadRequest.model_validate(upload.fields)
            lane, audio = recognizer_for(service, asked.model), _Audio(upload)
            options = await self._on_a_thread(lambda: asked.options(service, lane))
            async with aclosing(self._finals(lane, options, audio)) as heard:
                if asked.stream:
                    return await self._stream(request, heard, audio)
                finals = [final async for final in heard]
            known = languages_of(lane, service.settings.language)
            language = options.get("language") or asked.one_language or (known[0] if len(known) == 1 else "")
            facts = {"language": language, "duration": round(audio.seconds, 3)}
            return await self._on_a_thread(lambda: reply(asked, finals, facts, audio.warnings))

    async def _on_a_thread(self, work: Callable[[], T]) -> T:
        """Do `work` off the event loop, unless a stopping server runs out of time first."""
        working = asyncio.wrap_future(self._readers.submit(work))
        stopped: asyncio.Future[Any] = asyncio.create_task(self._service.out_of_time.wait())
        try:
            await asyncio.wait([working, stopped], return_when=asyncio.FIRST_COMPLETED)
            if stopped.done():
                raise stopping()
            return working.result()
        finally:
            working.cancel()
            stopped.cancel()

    async def _finals(self, lane: Lane, options: dict[str, Any], audio: _Audio) -> AsyncGenerator[Final]:
        """The Finals with words, as `model.transcribe` gives them."""
        model = lane.model
        assert isinstance(model, Recognizer)
        try:
            if model.manifest.has_second_pass and options.get("second_pass", True):
                finals = await self._on_a_thread(
                    lambda: model.transcribe_blocks(audio.blocks(), pool=self._offline, **options)
                )
                while final := await self._on_a_thread(lambda: next(finals, None)):
                    yield final
                return
            # A stream's steps hold the model's lock, so the scheduler must give them their turns.
            events: list[Any] = []
            blocks = in_long_blocks(audio.blocks())
            with self._service.scheduler.channel(lane, events.extend, lambda: None, is_live=False) as channel:
                channel.options = options
                while True:
                    if block := await self._on_a_thread(lambda: next(blocks, None)):
                        await channel.put(*block)
                    else:
                        events += await channel.finish()
                        if self._service.out_of_time.is_set():  # the end of the audio may have been dropped
                            raise stopping()
                    ended, events[:] = [event for event in events if isinstance(event, Final) and event.words], []
                    for final in ended:
                        yield final
                    if block is None:
                        return
        except FirstwordError as error:
            raise Refusal("malformed", str(error), "file") from None
        finally:
            audio.unwanted.set()

    async def _stream(self, request: web.Request, finals: AsyncGenerator[Final], audio: _Audio) -> web.StreamResponse:
        """Send the text as server-sent events. Until the first, an error can still have its own status."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})

        async def send(event: dict[str, Any]) -> None:
            await response.prepare(request)
            try:
                async with asyncio.timeout(self._service.settings.idle_s):
                    await response.write(f"data: {json.dumps(event)}\n\n".encode())
            except TimeoutError:
                raise ConnectionResetError from None

        pieces = [""]
        try:
            async for final in finals:
                pieces.append(append_word(pieces[-1], final.text)[len(pieces[-1]) :])
                await send({"type": "transcript.text.delta", "delta": pieces[-1]})
        except ConnectionError:
            raise
        except Exception as error:
            if not response.prepared:
                raise
            await send({"type": "error", "error": error_of(self._service.refusal(error))})
        else:
            warned = {"warnings": audio.warnings} if audio.warnings else {}
            await send({"type": "transcript.text.done", "text": "".join(pieces)} | warned)
        return response
