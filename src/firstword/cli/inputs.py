"""The audio that `transcribe` and `spot` listen to: files, standard input or the microphone."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from typer import Exit

from firstword.cli.printing import print_error, printable
from firstword.runtime.errors import FirstwordError

if TYPE_CHECKING:
    from firstword.runtime.audio import Block
    from firstword.runtime.streams import Stream

E = TypeVar("E")

_FILE_BLOCK_S = 30


class Input(NamedTuple):
    """One source of audio: a file, standard input or the microphone."""

    name: str
    is_live: bool
    prefix: str
    """Begins each line of its results: its name, if there are several inputs."""
    blocks: Iterator[Block]


def open_inputs(audio: list[str] | None, mic: bool, raw_rate: int | None) -> list[Input]:
    """Turn a command's audio arguments into inputs. Nothing is read until an input's blocks are."""
    from firstword.runtime.audio import read_file, read_stdin
    from firstword.runtime.microphone import read_microphone

    if mic == bool(audio):
        raise FirstwordError("give audio files, - for standard input, or --mic (one of them)")
    if raw_rate is not None and "-" not in (audio or []):
        raise FirstwordError("--raw-rate is for standard input: give - as the audio")
    if not audio:
        return [Input("microphone", True, "", _until_interrupted(read_microphone()))]
    return [
        Input(name, True, "", _until_interrupted(read_stdin(raw_rate)))
        if name == "-"
        else Input(
            name, False, f"{printable(name)}\t" if len(audio) > 1 else "", _in_long_blocks(read_file(Path(name)))
        )
        for name in audio
    ]


def listen(
    inputs: Iterable[Input], open_stream: Callable[[], Stream[E]], show: Callable[[Input, Iterator[E]], None]
) -> None:
    """Show each input's events. A bad input is named, the others are done, and the exit is not zero."""
    failed = False
    for source in inputs:
        stream = open_stream()
        try:
            show(source, _events(stream, source.blocks))
        except FirstwordError as error:
            print_error(str(error))
            failed = True
    if failed:
        raise Exit(1)


def _events(stream: Stream[E], blocks: Iterable[Block]) -> Iterator[E]:
    try:
        for samples, rate in blocks:
            yield from stream.accept(samples, rate)
    except FirstwordError:
        yield from stream.finish()  # live input cannot be read again, so what came before the damage still counts
        raise
    yield from stream.finish()


def _in_long_blocks(blocks: Iterator[Block]) -> Iterator[Block]:
    """Join a file's blocks: its audio is all there, and the engine is fastest with many chunks in a step."""
    import numpy as np

    for rate, alike in groupby(blocks, itemgetter(1)):
        pieces, length = [], 0
        for samples, _ in alike:
            pieces.append(samples)
            if (length := length + len(samples)) >= _FILE_BLOCK_S * rate:
                yield np.concatenate(pieces), rate
                pieces, length = [], 0
        if pieces:
            yield np.concatenate(pieces), rate


def _until_interrupted(blocks: Iterator[Block]) -> Iterator[Block]:
    """Pass blocks on until a first Ctrl-C, which ends the audio between two, so the last words are printed."""
    stop = threading.Event()
    previous = signal.getsignal(signal.SIGINT)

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
