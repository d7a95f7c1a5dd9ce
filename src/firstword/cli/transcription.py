"""`firstword transcribe`."""

from __future__ import annotations

import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import firstword
from firstword.cli.options import MODEL_HELP, Json, Precision, Threads
from firstword.cli.printing import print_error, print_json, printable
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event, Final
from firstword.runtime.text import join_words

if TYPE_CHECKING:
    from firstword.runtime.audio import Block
    from firstword.runtime.recognizer import Stream


def transcribe(
    model: Annotated[str, Option("--model", "-m", help=MODEL_HELP)],
    audio: Annotated[list[str] | None, Argument(help="Audio or video files, or - for standard input.")] = None,
    mic: Annotated[bool, Option("--mic", help="Listen to the microphone until Ctrl-C.")] = False,
    raw_rate: Annotated[
        int | None, Option(metavar="HZ", help="Standard input is headerless 16-bit mono PCM at this rate.")
    ] = None,
    rescore: Annotated[bool, Option("--rescore", help="Run the attention decoder at each endpoint.")] = False,
    beam: Annotated[int | None, Option(help="1 is greedy search, the default without --rescore.")] = None,
    endpoint: Annotated[float | None, Option(metavar="SECONDS", help="The silence that ends an utterance.")] = None,
    max_utterance: Annotated[float | None, Option(metavar="SECONDS", help="End an utterance at this length.")] = None,
    precision: Precision = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Transcribe files, a pipe or the microphone. A file gives one line; live input, a line for each utterance."""
    from firstword.runtime.audio import read_file, read_stdin
    from firstword.runtime.microphone import read_microphone

    if mic == bool(audio):
        raise FirstwordError("give audio files, - for standard input, or --mic (one of them)")
    names = audio or ["microphone"]
    if raw_rate is not None and "-" not in names:
        raise FirstwordError("--raw-rate is for standard input: give - as the audio")
    recognizer = firstword.load(model, threads=threads, precision=precision)
    failed = False
    for name in names:
        stream = recognizer.stream(beam=beam, rescore=rescore, endpoint_s=endpoint, max_utterance_s=max_utterance)
        try:
            if mic or name == "-":
                blocks = _until_interrupted(read_microphone() if mic else read_stdin(raw_rate))
                _print_live(name, _events(stream, blocks), as_json)
            else:
                finals = [event for event in _events(stream, read_file(Path(name))) if isinstance(event, Final)]
                _print_line(name, finals, as_json, prefix=f"{printable(name)}\t" if len(names) > 1 else "")
        except FirstwordError as error:
            print_error(str(error))
            failed = True
    if failed:
        raise Exit(1)


def _events(stream: Stream, blocks: Iterable[Block]) -> Iterator[Event]:
    try:
        for samples, rate in blocks:
            yield from stream.accept(samples, rate)
    except FirstwordError:
        yield from stream.finish()  # live input cannot be read again, so the words before the damage still count
        raise
    yield from stream.finish()


def _until_interrupted(blocks: Iterator[Block]) -> Iterator[Block]:
    """A first Ctrl-C ends the audio between two blocks, so the last words are still printed."""
    stop, previous = threading.Event(), signal.getsignal(signal.SIGINT)

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, interrupt)
    try:
        for block in blocks:
            yield block
            if stop.is_set():
                return
    except FirstwordError:
        if not stop.is_set():  # the signal breaks off a read that is waiting
            raise
    finally:
        signal.signal(signal.SIGINT, previous)


def _print_live(name: str, events: Iterable[Event], as_json: bool) -> None:
    """A line at each endpoint; on a terminal, the words so far as well, on standard error."""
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


def _print_line(name: str, finals: list[Final], as_json: bool, prefix: str = "") -> None:
    words = [word for final in finals for word in final.words]
    text = join_words(word.text for word in words)
    if as_json:
        print_json({"audio": name, "text": text, "words": [asdict(word) for word in words]})
    else:
        print(prefix + printable(text), flush=True)
