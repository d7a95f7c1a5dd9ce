"""Reads a Kaldi data directory: wav.scp, and any of text, segments and utt2spk."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from firstword.data.readers.listing import Locator, check_span, lookup, refuse_command
from firstword.data.utterance import Utterance
from firstword.files import read_lines
from firstword.runtime.errors import FirstwordError

FILES = ("wav.scp", "text", "segments", "utt2spk")
_IN_ARCHIVE = re.compile(r"\.ark:\d+$")


def read_kaldi(folder: Path) -> Iterator[Utterance]:
    scp, text, segments, speakers = (folder / name for name in FILES)
    find = Locator(scp).find
    with lookup(text, _rows(text)) as text_of, lookup(speakers, _rows(speakers)) as speaker_of:
        if not segments.exists():
            for _, key, audio in _recordings(scp):
                yield Utterance(key, find(audio), text_of(key), speaker_of(key))
            return
        with lookup(scp, _recordings(scp)) as audio_of:
            for number, key, rest in _rows(segments):
                try:
                    recording, start, end, *channel = rest.split()
                    start_s = float(start)
                    end_s = None if float(end) == -1 else float(end)
                    check_span(start_s, end_s)
                    chosen = int(channel[0]) if channel else None
                except ValueError as error:
                    raise FirstwordError(
                        f"{segments}, line {number}: expected `utterance recording start end`, in seconds ({error})"
                    ) from error
                if not (name := audio_of(recording)):
                    raise FirstwordError(f"{segments}, line {number}: wav.scp has no recording {recording}")
                yield Utterance(key, find(name), text_of(key), speaker_of(key), start_s, end_s, channel=chosen)


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in read_lines(path) if path.exists() else ():
        key, *rest = line.split(maxsplit=1)
        yield number, key, "".join(rest)


def _recordings(scp: Path) -> Iterator[tuple[int, str, str]]:
    for number, key, audio in _rows(scp):
        if audio.endswith("|"):
            raise refuse_command(f"{scp}, line {number}")
        if not audio or _IN_ARCHIVE.search(audio):
            raise FirstwordError(f"{scp}, line {number}: expected an id and an audio file; archives are not read")
        yield number, key, audio
