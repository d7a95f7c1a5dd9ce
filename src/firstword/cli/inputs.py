"""The audio that `transcribe` and `spot` listen to: files, standard input or the microphone."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from typer import Exit

from firstword.cli.options import refuse
from firstword.cli.printing import print_error, printable
from firstword.runtime.errors import FirstwordError

if TYPE_CHECKING:
    from firstword.runtime.samples import Block
    from firstword.runtime.streams import Stream

E = TypeVar("E")


class Input(NamedTuple):
    """One source of audio: a file, standard input or the microphone."""

    name: str
    is_live: bool
    prefix: str
    """Begins each line of its results: its name, if there are several inputs."""
    blocks: Iterator[Block]
    short_name: Path = Path()
    """A file's name, with the folders between it and the one that was given."""


def open_inputs(
    audio: list[str] | None, mic: bool, raw_rate: int | None, track: int | None, channel: int | None
) -> list[Input]:
    """Turn a command's audio arguments into inputs. Nothing is read until an input's blocks are."""
    from firstword.progress import note
    from firstword.runtime.audio import Reading, read_file, read_stdin
    from firstword.runtime.microphone import read_microphone

    if mic == bool(audio):
        raise FirstwordError("give audio files, - for standard input, or --mic (one of them)")
    if raw_rate is not None and "-" not in (audio or []):
        raise FirstwordError("--raw-rate is for standard input: give - as the audio")
    if not audio:
        refuse("the microphone", track=track, channel=channel)
        return [Input("microphone", True, "", _until_interrupted(read_microphone()))]
    inputs, reading = [], Reading(track, channel, lambda message: note(printable(message)))
    for name in audio:
        if name == "-":
            inputs.append(Input(name, True, "", _until_interrupted(read_stdin(raw_rate, reading))))
        elif (folder := Path(name)).is_dir():
            for file in _audio_under(folder):
                inputs.append(
                    Input(
                        str(file),
                        False,
                        f"{printable(str(file))}\t",
                        read_file(file, reading=reading),
                        file.relative_to(folder),
                    )
                )
        else:
            prefix = f"{printable(name)}\t" if len(audio) > 1 else ""
            inputs.append(Input(name, False, prefix, read_file(Path(name), reading=reading), Path(Path(name).name)))
    return inputs


def _audio_under(folder: Path) -> list[Path]:
    """The audio and video files at any depth, but for hidden ones. Files of unknown kinds are counted."""
    from firstword.data.readers.folder import AUDIO_SUFFIXES, report_other_files

    visible = (path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts))
    files = sorted(path for path in visible if not path.is_dir())
    report_other_files(folder, files)
    if not (audio := [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]):
        raise FirstwordError(f"{folder}: it holds no audio files")
    return audio


def played(stream: Stream[E], source: Input) -> Iterator[E]:
    """The events of one input, as a stream."""
    from firstword.runtime.samples import in_long_blocks

    return stream.play(source.blocks if source.is_live else in_long_blocks(source.blocks))


def listen(
    inputs: Iterable[Input], hear: Callable[[Input], Iterator[E]], show: Callable[[Input, Iterator[E]], None]
) -> None:
    """Show each input's events. A bad input is named, the others are done, and the exit is not zero."""
    failed = False
    for source in inputs:
        events = hear(source)  # a bad setting ends the command here
        try:
            show(source, events)
        except FirstwordError as error:
            print_error(str(error))
            failed = True
    if failed:
        raise Exit(1)


def _until_interrupted(blocks: Iterator[Block]) -> Iterator[Block]:
    """Pass blocks on until a first Ctrl-C, which ends the audio between two, so the last words are printed."""
    stop = threading.Event()
    previous = signal.getsignal(signal.SIGINT)

    def interrupt(*_: object) -> None:
        stop.set()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a read that is waiting starts again, and finds the end
        signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, interrupt)
    try:
        for block in blocks:
            yield block
            if stop.is_set():
                return
    except FirstwordError:
        if not stop.is_set():  # the audio may have been cut anywhere
            raise
    finally:
        signal.signal(signal.SIGINT, previous)
