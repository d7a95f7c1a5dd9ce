"""Lhotse's manifests. They are parsed here, as Lhotse itself would run a source that is a command."""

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
    type: str
    channels: list[int] = Field(default_factory=lambda: [0])
    source: str


class _Transform(Line):
    name: str


class _Recording(Line):
    id: str
    sources: list[_Source] = Field(min_length=1)
    transforms: list[_Transform] = Field(default_factory=list)


class _Span(Line):
    id: str
    start: float = 0.0
    duration: float = Field(ge=0)
    channel: int | list[int] = 0


class _Supervision(_Span):
    recording_id: str
    text: str | None = None
    speaker: str | None = None


class _Cut(_Span):
    type: Literal["MonoCut", "MultiCut", "Cut"] = "MonoCut"
    recording: _Recording
    supervisions: list[_Supervision] = Field(default_factory=list)


def read_cuts(path: Path) -> Iterator[Utterance]:
    """Each supervision is an utterance. A cut with none has no transcript."""
    locator = Locator(path)
    for number, cut in parsed(path, _Cut, _HINT):
        whole = _Supervision(id=cut.id, recording_id=cut.recording.id, duration=cut.duration, channel=cut.channel)
        for supervision in cut.supervisions or [whole]:
            yield _utterance(supervision, cut.start, cut.recording, locator, f"{path}, line {number}")


def partner(path: Path, own: str, other: str) -> Path:
    return path.with_name(path.name.replace(own, other))


def read_supervisions(path: Path) -> Iterator[Utterance]:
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


def _utterance(said: _Supervision, origin_s: float, recording: _Recording, locator: Locator, where: str) -> Utterance:
    wanted = [said.channel] if isinstance(said.channel, int) else said.channel
    source = next((source for source in recording.sources if set(wanted) & set(source.channels)), None)
    if source is None:
        raise FirstwordError(f"{where}: recording {recording.id} has no channel {said.channel}")
    if source.type == "command" or source.source.startswith("pipe:"):
        raise refuse_command(where)
    if source.type != "file":
        raise FirstwordError(f"{where}: only sources of type `file` are read, and this one is `{source.type}`")
    if changes := [each.name for each in recording.transforms if each.name not in _KEEP_TIME]:
        raise FirstwordError(f"{where}: it has a {changes[0]} transform; give the manifest from before augmentation")
    channel = source.channels.index(wanted[0]) if len(wanted) == 1 < len(source.channels) else None
    start_s = origin_s + said.start
    audio = locator.find(source.source)
    return Utterance(said.id, audio, said.text, said.speaker, max(start_s, 0), start_s + said.duration, None, channel)
