"""Decodes one sound track to mono samples on its container's clock: past damage, and through changes of format."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import av
import av.container
import numpy as np

from firstword.runtime.errors import FirstwordError
from firstword.runtime.headers import TAGS
from firstword.runtime.samples import SAMPLE_RATE, Block, Floats, Samples, check_rate, to_float

MAX_CHANNELS = 32

_PREROLL_S = 0.5  # lossy decoders need some audio before the wanted point to settle
_JITTER_S, _EXACT_JITTER_S = 0.1, 0.04
_EXACT_CLOCKS = "flac", "ogg"  # their times count samples, so a gap is damage; other containers may note a wall clock
_EXACT_LENGTHS = "flac", "mov"
_LEAST_SAID_GAP_S = 0.25
_LONGEST_OVERLAP_S, _LONGEST_GAP_S = 0.5, 3600  # beyond these, the clock has been reset
_MOST_FAILED_READS = 10


class SoundTrack:
    """One pass over a sound track. Afterwards, `losses` and `has_two_talkers` say what was found on the way."""

    def __init__(
        self, container: av.container.InputContainer, track: int | None, channel: int | None, big_endian: bool
    ) -> None:
        tracks = container.streams.audio
        if not tracks:
            raise FirstwordError("it has no sound track")
        if track is not None and not 0 <= track < len(tracks):
            raise FirstwordError(f"it has no sound track {track}, but {len(tracks)} that count from 0")
        best = container.streams.best("audio")
        self._stream = (
            tracks[track] if track is not None else next((each for each in tracks if each is best), tracks[0])
        )
        if self._stream.codec_context is None:
            raise FirstwordError("its sound track is in a form that FFmpeg cannot decode")
        self._container, self._channel = container, channel
        self._format = container.format.name.split(",")[0]
        self._codec = self._big_endian_codec() if big_endian else self._stream.codec_context
        self._converter: av.AudioResampler | None = None
        self._form: object = None
        self._products = np.zeros((2, 2))
        """Of a stereo track's channels, with themselves and each other."""
        self._failure: Exception | None = None
        """What has gone wrong since the last good frame."""
        self.rate = SAMPLE_RATE
        self.losses: list[tuple[float, float]] = []
        """Where audio was missing or damaged, from and to, in seconds."""

    def _big_endian_codec(self) -> av.AudioCodecContext:
        """FFmpeg reads a RIFX header, and then takes its samples for little-endian."""
        given = self._stream.codec_context
        codec = av.CodecContext.create(given.name.replace("le", "be"), "r")
        assert isinstance(codec, av.AudioCodecContext)
        codec.sample_rate, codec.layout = given.sample_rate, given.layout
        return codec

    @property
    def has_two_talkers(self) -> bool:
        """Whether two channels, both in use, have next to nothing in common, as in a recorded call."""
        (left, both), (_, right) = self._products
        return bool(min(left, right) > 0.01 * max(left, right) and both**2 < 0.01 * left * right)

    def blocks(self, start_s: float = 0.0, end_s: float | None = None) -> Iterator[Block]:
        """The track, or a span of it, at the rate that it begins with. Where it has no sound, there is silence."""
        for position, samples in self._placed(start_s):
            first = max(round(start_s * self.rate) - position, 0)
            last = len(samples) if end_s is None else round(end_s * self.rate) - position
            if first < min(last, len(samples)):
                yield samples[first:last], self.rate
            if end_s is not None and last <= len(samples):
                break
        self.losses = [(a, b) for a, b in self.losses if b > start_s and (end_s is None or a < end_s)]

    def _placed(self, start_s: float) -> Iterator[tuple[int, Samples]]:
        """Unbroken pieces from `start_s` or earlier, each with its first sample's number."""
        frames = self._frames()
        if (opening := next(frames, None)) is None:
            if self._failure:
                raise self._failure
            return self._check_reach(0, start_s)
        self.rate = rate = check_rate(opening.sample_rate)
        origin_s = self._time_of(opening) or 0.0
        if (begins := self._container.start_time) is not None and origin_s - begins / av.time_base > self._jitter_s:
            origin_s = begins / av.time_base  # a video's sound may start late
        position: int | None = 0
        if start_s > _PREROLL_S and self._stream.time_base:
            self._container.seek(int((origin_s + start_s - _PREROLL_S) / self._stream.time_base), stream=self._stream)
            frames, position, self._failure = self._frames(), None, None
        else:
            frames = chain([opening], frames)
        for frame in frames:
            if (time := self._time_of(frame)) is not None:
                stamped = round((time - origin_s) * rate)
                position = min(stamped, round(start_s * rate)) if position is None else position
                if self._is_reset(position, stamped):
                    origin_s, stamped = time - position / rate, position
            elif position is None:
                continue
            else:
                stamped = position
            late = stamped - position if self._failure or abs(stamped - position) > self._jitter_s * rate else 0
            samples = self._mono(frame)[max(-late, 0) :]
            is_damage = late > 0 and self._format in _EXACT_CLOCKS
            if self._failure or is_damage or (position and late > _LEAST_SAID_GAP_S * rate):
                self._lose(position / rate, max(stamped, position + 1) / rate)
            for at in range(position, position + late, rate):
                yield at, np.zeros(min(position + late - at, rate), np.float32)
            position += max(late, 0)
            yield position, samples
            position += len(samples)
        self._check_reach(position or 0, start_s)

    @property
    def _jitter_s(self) -> float:
        return _EXACT_JITTER_S if self._format in _EXACT_CLOCKS else _JITTER_S

    def _time_of(self, frame: av.AudioFrame) -> float | None:
        base = self._stream.time_base
        return None if frame.pts is None or not base else frame.pts * base.numerator / base.denominator

    def _is_reset(self, position: int, stamped: int) -> bool:
        """Whether a frame's time says nothing of its place, as where two recordings were joined."""
        late_s = (stamped - position) / self.rate
        overlap_s = _EXACT_JITTER_S if self._format in _EXACT_CLOCKS else _LONGEST_OVERLAP_S
        if -overlap_s <= late_s <= _JITTER_S:
            return False
        length = self._container.duration
        return not 0 < late_s < _LONGEST_GAP_S or (length is not None and stamped / self.rate > length / av.time_base)

    def _lose(self, from_s: float, to_s: float) -> None:
        self._failure = None
        if self.losses and from_s - self.losses[-1][1] < 1:
            from_s = self.losses.pop()[0]
        self.losses.append((from_s, to_s))

    def _check_reach(self, position: int, start_s: float) -> None:
        """At the track's end: whether it should have gone on."""
        stream, reached_s = self._stream, position / self.rate
        if start_s and reached_s <= start_s:
            raise FirstwordError(f"it ends before the span that starts at {start_s:g} s; times are in seconds")
        promised_s = 0.0
        if self._format in _EXACT_LENGTHS and stream.duration and stream.time_base:
            promised_s = float(stream.duration * stream.time_base)
        if self._failure or promised_s > reached_s + _LEAST_SAID_GAP_S:
            self._lose(reached_s, max(promised_s, reached_s))

    def _frames(self) -> Iterator[av.AudioFrame]:
        """All that decodes."""
        failed_reads = 0
        while failed_reads < _MOST_FAILED_READS:
            try:
                for packet in self._container.demux(self._stream):
                    for frame in self._decoded(packet):
                        failed_reads = 0
                        yield frame
                return
            except av.FFmpegError as error:
                self._failure, failed_reads = error, failed_reads + 1

    def _decoded(self, packet: av.Packet) -> list[av.AudioFrame]:
        try:
            return self._codec.decode(packet)
        except av.FFmpegError as error:
            data = bytes(packet)
            is_padding = self._format in ("mp3", "wav") and not data.strip(b"\0")
            if not (is_padding or data.startswith(TAGS)):
                self._failure = error
            return []

    def _mono(self, frame: av.AudioFrame) -> Samples:
        if (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._form:
            check_rate(frame.sample_rate)
            if frame.layout.nb_channels > MAX_CHANNELS:
                raise FirstwordError(f"it has {frame.layout.nb_channels} channels, and the most is {MAX_CHANNELS}")
            self._form, self._converter = form, av.AudioResampler("fltp", rate=self.rate, threads=1)
        assert self._converter
        frame.pts = None
        pieces = [self._mixed(np.asarray(each.to_ndarray(), np.float32)) for each in self._converter.resample(frame)]
        samples = pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0, np.float32), *pieces])
        try:
            return to_float(samples)
        except FirstwordError as error:
            if self._codec.name.startswith("pcm"):
                raise
            self._failure = error  # a damaged packet may decode to anything
            return np.zeros_like(samples)

    def _mixed(self, channels: Floats) -> Samples:
        if self._channel is not None:
            if not 0 <= self._channel < len(channels):
                raise FirstwordError(f"it has no channel {self._channel}, but {len(channels)} that count from 0")
            return channels[self._channel]
        if len(channels) == 2:
            self._products += (products := np.einsum("at,bt->ab", channels, channels))
            if products.sum() < 0.2 * products.trace():  # one is wired the wrong way round, and their sum is silence
                return channels[0]
        return channels[0] if len(channels) == 1 else channels.mean(axis=0)
