"""Reads Lhotse's manifests. They are parsed here, as Lhotse itself would run a source that is a command."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from firstword.data.readers.json_lines import Line, parsed
from firstword.data.readers.listing import Locator, lookup, refuse_command
from firstword.data.utterance import Utterance
from firstword.runtime.errors import FirstwordError

_HINT = "give Lhotse's cuts, or its supervisions with their recordings beside them, as JSON lines"
_KEEP_TIME = {"Resample", "Volume"}


class _Source(Line):
    """Lhotse's AudioSource: where some of a recording's channels are stored."""

    type: str
    channels: list[int] = Field(default_factory=lambda: [0])
    source: str


class _Transform(Line):
    """A transform that Lhotse would apply to a recording, such as a change of speed."""

    name: str


class _Recording(Line):
    """Lhotse's Recording: its audio sources, and the transforms on them."""

    id: str
    sources: list[_Source] = Field(min_length=1)
    transforms: list[_Transform] = Field(default_factory=list)


class _Span(Line):
    """What a supervision and a cut share: an id, a span of time, and channels."""

    id: str
    start: float = 0.0
    duration: float = Field(ge=0)
    channel: int | list[int] = 0


class _Supervision(_Span):
    """Lhotse's SupervisionSegment: a span of a recording, with its transcript and speaker."""

    recording_id: str
    text: str | None = None
    speaker: str | None = None


class _Cut(_Span):
    """Lhotse's Cut: a span of one recording, with supervisions that are timed from its start."""

    type: Literal["MonoCut", "MultiCut", "Cut"] = "MonoCut"
    recording: _Recording
    supervisions: list[_Supervision] = Field(default_factory=list)


def read_cuts(path: Path) -> Iterator[Utterance]:
    """Read a manifest of cuts. Each supervision is an utterance; a cut with none is one with no transcript."""
    locator = Locator(path)
    for number, cut in parsed(path, _Cut, _HINT):
        whole = _Supervision(id=cut.id, recording_id=cut.recording.id, duration=cut.duration, channel=cut.channel)
        for supervision in cut.supervisions or [whole]:
            yield _utterance(supervision, cut.start, cut.recording, locator, f"{path}, line {number}")


def partner(path: Path, own: str, other: str) -> Path:
    """The path of the manifest beside `path` that has `other` for `own` in its name."""
    return path.with_name(path.name.replace(own, other))


def read_supervisions(path: Path) -> Iterator[Utterance]:
    """Read a manifest of supervisions, with the manifest of recordings that lies beside it."""
    recordings = partner(path, "supervisions", "recordings")
    if recordings == path or not recordings.is_file():
        raise FirstwordError(
            f"{path}: its recordings must be beside it, with `recordings` for `supervisions` in the name"
        )
    locator = Locator(recordings)
    rows = ((number, each.id, each.model_dump_json()) for number, each in parsed(recordings, _Recording, _HINT))
    with lookup(recordings, rows) as recording_of:
        for number, supervision in parsed(path, _Supervision, _HINT):
            where = f"{path}, line {number}"
            if not (recording := recording_of(supervision.recording_id)):
                raise FirstwordError(f"{where}: {recordings.name} has no recording {supervision.recording_id}")
            yield _utterance(supervision, 0.0, _Recording.model_validate_json(recording), locator, where)


def _utterance(
    supervision: _Supervision, origin_s: float, recording: _Recording, locator: Locator, where: str
) -> Utterance:
    wanted = [supervision.channel] if isinstance(supervision.channel, int) else supervision.channel
    source = next((source for source in recording.sources if set(wanted) & set(source.channels)), None)
    if source is None:
        raise FirstwordError(f"{where}: recording {recording.id} has no channel {supervision.channel}")
    if source.type == "command" or source.source.startswith("pipe:"):
        raise refuse_command(where)
    if source.type != "file":
        raise FirstwordError(f"{where}: only sources of type `file` are read, and this one is `{source.type}`")
    if changes := [each.name for each in recording.transforms if each.name not in _KEEP_TIME]:
        raise FirstwordError(f"{where}: it has a {changes[0]} transform; give the manifest from before augmentation")
    channel = source.channels.index(wanted[0]) if len(wanted) == 1 < len(source.channels) else None
    start_s = origin_s + supervision.start
    audio = locator.find(source.source)
    return Utterance(
        supervision.id,
        audio,
        supervision.text,
        supervision.speaker,
        max(start_s, 0),
        start_s + supervision.duration,
        None,
        channel,
    )
