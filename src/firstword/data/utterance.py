"""One entry of a corpus, and its audio."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from firstword.runtime.audio import Block, Member, joined, read_file
from firstword.runtime.samples import SAMPLE_RATE, Samples, resample


@dataclass(frozen=True)
class Utterance:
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
        """The same for two entries that name one sound."""
        return self.path.resolve(), self.start_s, self.member, self.channel

    def blocks(self) -> Iterator[Block]:
        return read_file(self.path, self.start_s, self.end_s, self.member, self.channel)

    def samples(self) -> Samples:
        """All its audio, at 16 kHz."""
        return joined(self.blocks())

    def load(self, speed: float = 1.0) -> Clip:
        samples = self.samples()
        digest = hashlib.sha256(samples.tobytes()).hexdigest()[:32]
        return Clip(resample(samples, round(SAMPLE_RATE * speed)), f"{digest}@{speed:g}")


@dataclass(frozen=True)
class Clip:
    samples: Samples
    """At 16 kHz, after any change of speed."""
    key: str
    """Names the sound itself and its speed, so it survives a move and changes with an edit."""
