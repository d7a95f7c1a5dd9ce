"""An upload's transcript, in each of OpenAI's response formats."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from aiohttp import web
from pydantic import Field

from firstword.runtime.asr.subtitles import subtitles
from firstword.runtime.asr.text import join_words
from firstword.runtime.events import Final
from firstword.serve.protocols.openai.common import Transcription

_LEAST_CONFIDENCE = 1e-4


class UploadRequest(Transcription):
    """The fields of an upload's form."""

    response_format: Literal["json", "verbose_json", "text", "srt", "vtt"] = "json"
    timestamp_granularities: list[Literal["word", "segment"]] = Field(default_factory=list)
    stream: bool = False


def reply(asked: UploadRequest, finals: Sequence[Final], facts: dict[str, Any], warnings: list[str]) -> web.Response:
    """`facts` are the language and the duration. `warnings` say where audio was lost."""
    text, kind = join_words(final.text for final in finals), asked.response_format
    headers = {"Firstword-Warning": "; ".join(warnings)} if warnings else {}
    if kind == "text":
        return web.Response(text=f"{text}\n", headers=headers)
    if kind == "srt" or kind == "vtt":
        content_type = "text/vtt" if kind == "vtt" else "text/plain"
        return web.Response(text="".join(subtitles(finals, kind)), content_type=content_type, headers=headers)
    body: dict[str, Any] = {"text": text} | ({"warnings": warnings} if warnings else {})
    if kind == "verbose_json":
        body |= {"task": "transcribe", **facts, "segments": [_segment(*each) for each in enumerate(finals)]}
        if "word" in asked.timestamp_granularities:
            words = (word for final in finals for word in final.words)
            body["words"] = [{"word": word.text, "start": word.start, "end": word.end} for word in words]
    # In pieces: one call of the C encoder would hold the interpreter, and live streams with it.
    encoded = "".join(json.JSONEncoder(ensure_ascii=False).iterencode(body))
    return web.Response(text=encoded, content_type="application/json", headers=headers)


def _segment(number: int, final: Final) -> dict[str, Any]:
    """Whisper's fields that have no counterpart here are empty or 0."""
    data = final.text.encode()
    return {
        "id": number,
        "seek": 0,
        "start": final.words[0].start,
        "end": final.words[-1].end,
        "text": final.text,
        "tokens": [],
        "temperature": 0.0,
        "avg_logprob": round(fmean(math.log(max(word.confidence, _LEAST_CONFIDENCE)) for word in final.words), 4),
        "compression_ratio": round(len(data) / len(zlib.compress(data)), 4),
        "no_speech_prob": 0.0,
    }
