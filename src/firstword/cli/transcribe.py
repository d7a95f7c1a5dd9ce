"""`firstword transcribe`."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any, Literal

from typer import Option

from firstword.cli.inputs import Input, listen, open_inputs
from firstword.cli.options import (
    MODEL_HELP,
    Audio,
    Beam,
    Boost,
    Endpoint,
    HotwordFile,
    Hotwords,
    Json,
    Language,
    Mic,
    Plain,
    Precision,
    RawRate,
    Rescore,
    Threads,
)
from firstword.cli.printing import printable
from firstword.files import read_lines
from firstword.loading import bundle_folder, source_folder
from firstword.runtime.asr.subtitles import subtitles
from firstword.runtime.asr.text import append_word
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event, Final

_LINE_IN_MEMORY = 2**17


def transcribe(
    audio: Audio = None,
    model: Annotated[str, Option("--model", "-m", help=MODEL_HELP)] = "en",
    mic: Mic = False,
    raw_rate: RawRate = None,
    kind: Annotated[
        Literal["txt", "srt", "vtt"], Option("--format", case_sensitive=False, help="Text, or one input's subtitles.")
    ] = "txt",
    language: Language = None,
    plain: Plain = False,
    hotword: Hotwords = None,
    hotword_file: HotwordFile = None,
    boost: Boost = None,
    rescore: Rescore = False,
    beam: Beam = None,
    endpoint: Endpoint = None,
    max_utterance: Annotated[float | None, Option(metavar="SECONDS", help="End an utterance at this length.")] = None,
    precision: Precision = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Transcribe files, a pipe or the microphone. A file gives one line; live input, a line for each utterance."""
    from firstword.runtime.asr import languages
    from firstword.runtime.asr.recognizer import Recognizer, check_rescoring
    from firstword.runtime.bundle import AsrManifest, read_manifest

    def show(source: Input, events: Iterable[Event]) -> None:
        if kind != "txt":
            for piece in subtitles((event for event in events if isinstance(event, Final)), kind):
                sys.stdout.buffer.write(piece.encode())  # UTF-8, whatever the locale
                sys.stdout.flush()
        elif source.is_live:
            _print_live(source.name, events, as_json)
        else:
            _print_line(source.name, (event for event in events if isinstance(event, Final)), as_json, source.prefix)

    inputs = open_inputs(audio, mic, raw_rate)
    if kind != "txt" and (as_json or len(inputs) > 1):
        raise FirstwordError(f"--format {kind} prints one input's subtitles: give one input, and no --json")
    options = hotword_options(hotword, hotword_file, boost)
    options.update(beam=beam, rescore=rescore, endpoint_s=endpoint, max_utterance_s=max_utterance)
    options.update(language=language, plain=plain)
    manifest = read_manifest(source_folder(model), AsrManifest)  # to refuse a setting before any model is built
    if rescore:
        check_rescoring(model, manifest)
    if language is not None:
        languages.Language(language, manifest.tokens)
    recognizer = Recognizer(bundle_folder(model), threads, precision)
    listen(inputs, lambda: recognizer.stream(**options), show)


def hotword_options(hotwords: list[str] | None, file: Path | None, boost: float | None) -> dict[str, Any]:
    """Gather the hotword arguments as options for `Recognizer.stream`."""
    phrases = [*(hotwords or ()), *([line for _, line in read_lines(file)] if file else ())]
    return {"hotwords": phrases or None, "boost": boost}


def _print_live(name: str, events: Iterable[Event], as_json: bool) -> None:
    """Print a line at each endpoint; on a terminal, the words so far as well, on standard error."""
    printed = False
    for event in events:
        if sys.stderr.isatty():
            room = shutil.get_terminal_size().columns // (1 if event.text.isascii() else 2) - 1
            partial = "" if isinstance(event, Final) else printable(event.text)[-room:]
            print(f"\r\x1b[K{partial}", end="", file=sys.stderr, flush=True)
        if isinstance(event, Final) and event.text:
            _print_line(name, [event], as_json)
            printed = True
    if not printed:
        _print_line(name, [], as_json)


def _print_line(name: str, finals: Iterable[Final], as_json: bool, prefix: str = "") -> None:
    """Print the words as one line, whole or not at all. A long one waits on disk, so that it costs no memory."""
    with _spool() as text, _spool() as words:
        last = ""
        for word in (word for final in finals for word in final.words):
            added = append_word(last, word.text)[len(last) :]
            text.write(json.dumps(added)[1:-1] if as_json else printable(added))
            if as_json:
                words.write(f"{', ' if last else ''}{json.dumps(asdict(word))}")
            last = word.text
        parts = [f'{{"audio": {json.dumps(name)}, "text": "', '", "words": [', "]}"] if as_json else [prefix, "", ""]
        for opening, spooled in zip(parts, (text, words), strict=False):
            sys.stdout.write(opening)
            spooled.seek(0)
            shutil.copyfileobj(spooled, sys.stdout)
        print(parts[2], flush=True)


def _spool() -> IO[str]:
    return SpooledTemporaryFile(_LINE_IN_MEMORY, "w+", encoding="utf-8")
