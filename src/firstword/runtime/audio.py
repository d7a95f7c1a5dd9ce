"""The one audio decoder, shared by training and the runtime: any format that FFmpeg reads."""

from __future__ import annotations

import io
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import av.container
import numpy as np

from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import NO_SAMPLES, SAMPLE_RATE, Block, Samples, check_rate, resample, to_float

Member = tuple[int, int]
"""A file inside an uncompressed archive: its first byte and its size."""

MAX_CHANNELS = 32
_PREROLL_S = 0.5  # lossy decoders need some audio before the wanted point to settle


def read_file(
    path: Path,
    start_s: float = 0.0,
    end_s: float | None = None,
    member: Member | None = None,
    channel: int | None = None,
) -> Iterator[Block]:
    """Decode a file, or a span of it, a block at a time. The channels are averaged unless one is chosen."""
    with _open_file(path, member) as container:
        yield from _decode(container, start_s, end_s, channel)


def read_stdin(raw_rate: int | None = None) -> Iterator[Block]:
    """Decode standard input as it arrives: any container, or with `raw_rate`, headerless 16-bit mono PCM."""
    # FFmpeg would otherwise wait for seconds of a live pipe before it names the format.
    options = {"protocol_whitelist": "pipe", "probesize": "32", "max_probe_packets": "1", "max_size": "1024"}
    if raw_rate is not None:
        options["sample_rate"] = str(check_rate(raw_rate))
    with (
        _explained("standard input", " (headerless PCM needs --raw-rate)"),
        av.open("pipe:0", mode="r", format="s16le" if raw_rate else None, container_options=options) as container,
    ):
        yield from _decode(container, 0.0, None)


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
    with _open_file(path, member) as container:
        if container.duration is not None and container.streams.audio:
            return container.duration / av.time_base
        return sum(len(samples) / rate for samples, rate in _decode(container, 0.0, None))


@contextmanager
def _open_file(path: Path, member: Member | None) -> Iterator[av.container.InputContainer]:
    with _explained(str(path)):
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise FirstwordError("is a folder, not an audio file")
        if stat.S_ISREG(status.st_mode) and status.st_size == 0:
            raise FirstwordError("the file is empty")
        # The prefix keeps a name from being read as a URL; the list keeps a playlist from reaching the network.
        options = {"protocol_whitelist": "file", "max_probe_packets": "1"}
        source: str | io.BytesIO = f"file:{path}"
        if member:
            with path.open("rb") as archive:
                archive.seek(member[0])
                source = io.BytesIO(archive.read(member[1]))
        with av.open(source, mode="r", container_options=options, metadata_errors="ignore") as container:
            yield container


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


def _decode(
    container: av.container.InputContainer, start_s: float, end_s: float | None, channel: int | None = None
) -> Iterator[Block]:
    if not container.streams.audio:
        raise FirstwordError("it has no sound track")
    stream = container.streams.audio[0]
    to_planar_float = av.AudioResampler("fltp", threads=1)
    rate = SAMPLE_RATE
    origin = None
    position: int | None = 0  # in samples of the file's own rate; unknown just after a seek
    if start_s > _PREROLL_S and stream.time_base and (opening := next(container.decode(stream), None)):
        origin, position = opening.pts or 0, None  # WebM's header gives a start time that its frames do not have
        container.seek(origin + int((start_s - _PREROLL_S) / stream.time_base), stream=stream)
    for decoded in container.decode(stream):
        rate = check_rate(decoded.sample_rate)
        if decoded.layout.nb_channels > MAX_CHANNELS:
            raise FirstwordError(f"it has {decoded.layout.nb_channels} channels, and the most is {MAX_CHANNELS}")
        if decoded.pts is not None and stream.time_base:
            origin = decoded.pts if origin is None else origin
            stamped = round((decoded.pts - origin) * stream.time_base * rate)
            if position is None:
                position = stamped
            elif stamped > position and container.format.name == "flac":  # FFmpeg skips its bad frames in silence
                raise FirstwordError(f"damaged at {position / rate:.1f} s")
        if position is None:
            continue
        for frame in to_planar_float.resample(decoded):
            channels = frame.to_ndarray()
            if channel is not None and channel >= len(channels):
                raise FirstwordError(f"it has no channel {channel}; they count from 0")
            samples = to_float(channels.mean(axis=0) if channel is None else channels[channel])
            first = max(round(start_s * rate) - position, 0)
            last = len(samples) if end_s is None else round(end_s * rate) - position
            position += len(samples)
            if last <= 0:
                return
            yield samples[first:last], rate
    if start_s and (position is None or position <= start_s * rate):
        raise FirstwordError(f"it ends before the span that starts at {start_s:g} s; times are in seconds")
