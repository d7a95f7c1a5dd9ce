"""The one audio decoder, shared by training, the runtime and the server: any format that FFmpeg reads."""

from __future__ import annotations

import io
import logging
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import av.container
import numpy as np

from firstword.runtime.errors import FirstwordError
from firstword.runtime.headers import HEAD_BYTES, container_of, has_stale_size
from firstword.runtime.samples import NO_SAMPLES, SAMPLE_RATE, Block, Samples, check_rate, resample
from firstword.runtime.sound_track import SoundTrack

Member = tuple[int, int]
"""A file inside an uncompressed archive: its first byte and its size."""

Notify = Callable[[str], None]

_MOST_PLACES_NAMED = 3


class Reading(NamedTuple):
    """Which part of some audio is read, and what happens if it is damaged."""

    track: int | None = None
    """From 0, among the sound tracks. Without one, FFmpeg picks, which heeds the container's default."""
    channel: int | None = None
    """From 0. Without one, the channels are averaged."""
    notify: Notify | None = logging.getLogger("firstword").warning
    """Is told where audio was lost, in one line at the end. With None, a loss is an error."""


USUAL = Reading()


class _Opened(NamedTuple):
    container: av.container.InputContainer
    head: bytes
    duration_s: float | None = None
    """From its header, if that has one to be trusted."""

    def sound_track(self, reading: Reading) -> SoundTrack:
        return SoundTrack(self.container, reading.track, reading.channel, container_of(self.head) == "big-endian WAV")


def read_file(
    path: Path, start_s: float = 0.0, end_s: float | None = None, member: Member | None = None, reading: Reading = USUAL
) -> Iterator[Block]:
    """Decode a file, or a span of it, a block at a time."""
    return _read(str(path), _open_file(path, member), reading, start_s, end_s)


def read_stdin(raw_rate: int | None = None, reading: Reading = USUAL) -> Iterator[Block]:
    """Decode standard input as it arrives: any container, or with `raw_rate`, headerless 16-bit mono PCM."""
    hint = "" if raw_rate else " (headerless PCM needs --raw-rate)"
    return _read("standard input", _open_pipe(0, raw_rate), reading, hint=hint)


def read_untrusted(file: BinaryIO, name: str, reading: Reading = USUAL) -> Iterator[Block]:
    """Decode an open file, which can lead FFmpeg to no other file or address, as a playlist would."""
    return _read(name, _open_object(file), reading)


def stated_duration_s(file: BinaryIO, name: str) -> float | None:
    """The length in the header of a file for `read_untrusted`, if it has one."""
    with _explained(name), _open_object(file) as opened:
        return opened.duration_s


def load_audio(path: Path, start_s: float = 0.0, end_s: float | None = None) -> Samples:
    """Read a whole file, or a span of it, at 16 kHz."""
    return joined(read_file(path, start_s, end_s))


def joined(decoded: Iterable[Block]) -> Samples:
    """Join decoded blocks into one clip at 16 kHz."""
    blocks = list(decoded)
    rate = blocks[0][1] if blocks else SAMPLE_RATE
    return resample(np.concatenate([NO_SAMPLES, *(samples for samples, _ in blocks)]), rate)


def duration_s(path: Path, member: Member | None = None) -> float:
    """A file's length, from its header where it has one there. A browser's WebM recordings have none."""
    with _explained(str(path)), _open_file(path, member) as opened:
        if opened.duration_s is not None and opened.container.streams.audio:
            return opened.duration_s
        return sum(len(samples) / rate for samples, rate in opened.sound_track(USUAL).blocks())


def _read(
    name: str,
    opening: AbstractContextManager[_Opened],
    reading: Reading,
    start_s: float = 0.0,
    end_s: float | None = None,
    hint: str = "",
) -> Iterator[Block]:
    with _explained(name, hint), opening as opened:
        track = opened.sound_track(reading)
        yield from track.blocks(start_s, end_s)
    if track.losses:
        places = [f"{a:.1f} to {b:.1f} s" if b - a >= 0.1 else f"{a:.1f} s" for a, b in track.losses]
        if more := places[_MOST_PLACES_NAMED:]:
            places[_MOST_PLACES_NAMED:] = [f"and {len(more)} more places"]
        loss = f"{name}: audio is damaged or missing at {', '.join(places)}"
        if reading.notify is None:
            raise FirstwordError(loss)
        reading.notify(loss)
    if reading.notify and track.has_two_talkers and end_s is None:
        reading.notify(
            f"{name}: its two channels differ, as in a call, and were mixed; choose channel 0 or 1 to hear one"
        )


@contextmanager
def _open_file(path: Path, member: Member | None) -> Iterator[_Opened]:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise FirstwordError("is a folder, not an audio file")
    with path.open("rb") as file:
        if member:
            file.seek(member[0])
            opening = _open_object(io.BytesIO(file.read(member[1])))
        elif stat.S_ISREG(status.st_mode):
            # The prefix keeps a name from being read as a URL. A playlist may name files, and no address.
            opening = _open_object(file, f"file:{path}")
        else:
            opening = _open_pipe(file.fileno(), None)
        with opening as opened:
            yield opened


@contextmanager
def _open_object(file: BinaryIO, url: str | None = None) -> Iterator[_Opened]:
    """Open a file that can seek. Given its `url`, FFmpeg reads it by itself."""
    file.seek(0)
    if not (head := file.read(HEAD_BYTES)):
        raise FirstwordError("the file is empty")
    file.seek(0)
    options = {"protocol_whitelist": "file" if url else "none", "max_probe_packets": "1"}
    if is_stale := has_stale_size(file):
        options["ignore_length"] = "1"
    file.seek(0)
    with av.open(url or file, mode="r", container_options=options) as container:
        yield _Opened(
            container, head, None if is_stale or container.duration is None else container.duration / av.time_base
        )


class _Pipe:
    """A pipe whose first bytes can be looked at before FFmpeg reads them."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self.head = descriptor, b""
        while len(self.head) < HEAD_BYTES and (more := os.read(descriptor, HEAD_BYTES - len(self.head))):
            self.head += more
        self._unread = self.head

    def read(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        return data or os.read(self._descriptor, size)


@contextmanager
def _open_pipe(descriptor: int, raw_rate: int | None) -> Iterator[_Opened]:
    # FFmpeg would otherwise wait for seconds of a live pipe before it names the format.
    options = {"protocol_whitelist": "none", "probesize": "32", "max_probe_packets": "1", "max_size": "1024"}
    options["ignore_length"] = "1"  # a live recorder can only guess its WAV's
    rate = None if raw_rate is None else check_rate(raw_rate)
    pipe = _Pipe(descriptor)
    if is_raw := rate and not container_of(pipe.head):
        options["sample_rate"] = str(rate)
    kind = "s16le" if is_raw else None
    with av.open(pipe, mode="r", format=kind, container_options=options) as container:
        yield _Opened(container, pipe.head)


@contextmanager
def _explained(name: str, hint: str = "") -> Iterator[None]:
    """Turn the errors of decoding into one line that names the input."""
    try:
        yield
    except FirstwordError as error:
        raise FirstwordError(f"{name}: {error}") from error
    except FileNotFoundError as error:
        raise FirstwordError(f"{name}: no such file") from error
    except PermissionError as error:
        raise FirstwordError(f"{name}: no permission to read it") from error
    except (av.FFmpegError, OSError, ValueError) as error:
        raise FirstwordError(f"{name}: not audio, or damaged: {getattr(error, 'strerror', error)}{hint}") from error
