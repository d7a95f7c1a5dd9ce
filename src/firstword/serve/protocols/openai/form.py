"""Reads an upload's form: its fields into memory, and its file to disk, within the limits on size and time."""

from __future__ import annotations

import asyncio
import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from firstword.runtime.asr.hotwords import MAX_PHRASES
from firstword.serve import settings
from firstword.serve.connection import Service
from firstword.serve.settings import Refusal

_PIECE_BYTES = 2**17
_MOST_PARTS = MAX_PHRASES + 100
_LISTS = "keywords", "languages", "timestamp_granularities"


class Upload:
    """One request's form. Its file has no name on the disk, so nothing is left of it even after a crash."""

    def __init__(self, file: BinaryIO, all_uploads: set[Upload]) -> None:
        self.file, self._all = file, all_uploads
        self.fields: dict[str, Any] = {}
        self.bytes = 0
        self._has_file = False
        self._field_bytes = 0

    async def read(self, service: Service, request: web.Request) -> None:
        if request.content_type != "multipart/form-data":
            raise Refusal("malformed", "the request must be multipart/form-data, with the audio as `file`")
        if (request.content_length or 0) > settings.MAX_UPLOAD_BYTES + settings.MAX_MESSAGE_BYTES:
            raise _too_large()
        try:
            async with asyncio.timeout(service.settings.idle_s) as deadline:
                await self._read_parts(service, request, deadline)
        except TimeoutError:
            raise Refusal("idle", "the upload is too slow, or does not end") from None
        except (ValueError, AssertionError, RuntimeError, HttpProcessingError, web.RequestPayloadError):
            raise Refusal("malformed", "the form is cut short, or is not valid multipart/form-data") from None
        if not self._has_file:
            raise Refusal("malformed", "the form has no `file`", "file")

    async def _read_parts(self, service: Service, request: web.Request, deadline: asyncio.Timeout) -> None:
        reader = await request.multipart()
        for _ in range(_MOST_PARTS):
            if (part := await service.receive(reader.next)) is None:
                return
            if not isinstance(part, BodyPartReader) or (part.name == "file" and self._has_file):
                raise Refusal("malformed", "the form must have one `file`, and no form within it")
            self._has_file |= part.name == "file"
            value = b""
            while not part.at_eof():
                piece = await service.receive(lambda: part.read_chunk(_PIECE_BYTES))
                if part.name == "file":
                    await self._spool(piece)
                    deadline.reschedule((deadline.when() or 0) + len(piece) / settings.SLOWEST_UPLOAD_BYTES_PER_S)
                    continue
                value += piece
                self._field_bytes += len(piece)
                if self._field_bytes > settings.MAX_MESSAGE_BYTES:
                    raise Refusal(
                        "oversized", f"the fields beside `file` may have {settings.MAX_MESSAGE_BYTES:,} bytes"
                    )
            self._add_field((part.name or "").removesuffix("[]"), value.decode())
            await asyncio.sleep(0)  # parts that have all come would otherwise let nothing else run
        raise Refusal("oversized", f"the form may have {_MOST_PARTS:,} parts")

    def _add_field(self, name: str, value: str) -> None:
        if name in _LISTS:
            self.fields.setdefault(name, []).append(value)
        elif value:
            self.fields[name] = value

    async def _spool(self, piece: bytes) -> None:
        self.bytes += len(piece)
        if self.bytes > settings.MAX_UPLOAD_BYTES:
            raise _too_large()
        if sum(upload.bytes for upload in self._all) > settings.MAX_SPOOLED_BYTES:
            raise Refusal("full", "the server holds too many large uploads; try later")
        try:
            await asyncio.to_thread(self.file.write, piece)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise Refusal("full", "the server's disk is full; try later") from None
            raise


def _too_large() -> Refusal:
    return Refusal("oversized", f"a file may have {settings.MAX_UPLOAD_BYTES:,} bytes", "file")


@contextmanager
def admitted(all_uploads: set[Upload]) -> Iterator[Upload]:
    """A new upload, which holds its place and its disk until the block ends."""
    if len(all_uploads) >= settings.MAX_UPLOADS:
        raise Refusal("full", f"the server is full, with {len(all_uploads)} uploads; try later")
    with tempfile.TemporaryFile() as file:
        all_uploads.add(upload := Upload(file, all_uploads))
        try:
            yield upload
        finally:
            all_uploads.remove(upload)
