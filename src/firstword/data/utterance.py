"""One entry of a corpus, and its audio."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from firstword.progress import note
from firstword.runtime.audio import Member, Reading, joined, read_file
from firstword.runtime.samples import SAMPLE_RATE, Block, Samples, resample


@lru_cache(10_000)
def _say_once(message: str) -> None:
    """Training reads a file again in every epoch."""
    note(message, from_any_process=True)


@dataclass(frozen=True)
class Utterance:
    """One entry of a corpus: a span of an audio file, with its transcript and speaker if they are known."""

    id: str
    path: Path
    text: str | None = None
    """None when there is no transcript; an empty transcript says that nothing is spoken."""
    speaker: str | None = None
    start_s: float = 0.0
    end_s: float | None = None
    member: Member | None = None
    """Where the audio lies in `path`, if that is a shard."""
    channel: int | None = None

    @property
    def source(self) -> tuple[Path, float, Member | None, int | None]:
        """A key for its audio, the same for two entries that name one sound."""
        return self.path.resolve(), self.start_s, self.member, self.channel

    def blocks(self) -> Iterator[Block]:
        """Its audio a block at a time, each with its sample rate. With a transcript, none of it may be missing."""
        reading = Reading(channel=self.channel, notify=_say_once if self.text is None else None)
        return read_file(self.path, self.start_s, self.end_s, self.member, reading)

    def samples(self) -> Samples:
        """All its audio, at 16 kHz."""
        return joined(self.blocks())

    def load(self, speed: float = 1.0) -> Clip:
        """Decode its audio as a clip, played at `speed`."""
        samples = self.samples()
        digest = hashlib.sha256(samples.tobytes()).hexdigest()[:32]
        return Clip(resample(samples, round(SAMPLE_RATE * speed)), f"{digest}@{speed:g}")


@dataclass(frozen=True)
class Clip:
    """An utterance's decoded audio, with a key to cache results under."""

    samples: Samples
    """At 16 kHz, after any change of speed."""
    key: str
    """Names the sound itself and its speed, so it survives a move and changes with an edit."""
