"""Reads folders of audio: LibriSpeech, AISHELL-1, or files with a transcript beside each."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from firstword.data.splits import SplitName, folders_of_split
from firstword.data.utterance import Utterance
from firstword.files import read_lines
from firstword.progress import note

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mka", ".mkv", ".mov", ".mp3", ".mp4"}
    | {".oga", ".ogg", ".opus", ".sph", ".wav", ".webm", ".wma"}
    | {
        ".3g2",
        ".3gp",
        ".ac3",
        ".aifc",
        ".ape",
        ".asf",
        ".avi",
        ".awb",
        ".dts",
        ".eac3",
        ".flv",
        ".m2ts",
        ".m4b",
        ".m4v",
    }
    | {
        ".mp2",
        ".mpeg",
        ".mpg",
        ".mpga",
        ".mts",
        ".ogv",
        ".rf64",
        ".spx",
        ".ts",
        ".w64",
        ".wave",
        ".weba",
        ".wmv",
        ".wv",
    }
)
AISHELL_TRANSCRIPT = Path("transcript/aishell_transcript_v0.8.txt")
_KNOWN_SUFFIXES = AUDIO_SUFFIXES | {".txt", ".json", ".jsonl", ".csv", ".tsv", ".md", ".srt", ".vtt", ".ctm", ".list"}


def read_folder(root: Path, split: SplitName) -> Iterator[Utterance]:
    """Read the audio at any depth under `root`.

    Transcripts come from AISHELL-1's one table, LibriSpeech's `*.trans.txt`, or `.txt` files.
    """
    table_of = functools.cache(lambda path: _read_transcripts([path]))
    others: list[Path] = []
    for folder, files in walk_folders(root, split):
        others += (file for file in files if file.suffix.lower() not in _KNOWN_SUFFIXES)
        audio = [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
        tables = (parent / AISHELL_TRANSCRIPT for parent in folder.resolve().parents[:3])
        if audio and (aishell := next(filter(Path.is_file, tables), None)):
            yield from (Utterance(file.stem, file, table_of(aishell).get(file.stem), folder.name) for file in audio)
            continue
        exact = {file.stem: file for file in files if file.suffix.lower() == ".txt"}
        stems = {file.stem for file in audio}
        any_case = {stem.lower(): file for stem, file in exact.items() if stem not in stems}
        chapter = _read_transcripts(file for stem, file in exact.items() if stem.endswith(".trans"))
        for file in audio:
            if file.stem in chapter:
                yield Utterance(file.stem, file, chapter[file.stem], speaker=file.stem.partition("-")[0])
            else:
                transcript = exact.get(file.stem) or any_case.get(file.stem.lower()) or any_case.get(file.name.lower())
                text = " ".join(line for _, line in read_lines(transcript)) if transcript else None
                yield Utterance(file.relative_to(root).with_suffix("").as_posix(), file, text)
    report_other_files(root, others)


def walk_folders(root: Path, split: SplitName, quietly: bool = False) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under `root` and its files, in a stable order, leaving out hidden ones such as macOS's `._*`."""
    seen = set()
    for name, subfolders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        visible = sorted(name for name in subfolders if not name.startswith("."))
        subfolders[:] = folders_of_split(folder, visible, split)
        if subfolders != visible and not quietly:
            note(f"{folder} is divided into splits; reading {', '.join(subfolders)}")
        yield folder, [folder / name for name in sorted(files) if not name.startswith(".")]


def report_other_files(root: Path, files: Iterable[Path]) -> None:
    """Count the files that are named neither as audio nor as what usually lies beside it."""
    if others := [file for file in files if file.suffix.lower() not in _KNOWN_SUFFIXES]:
        note(f"{root}: left out {len(others)} files that are not named as audio, such as {others[0].name!r}")


def _read_transcripts(files: Iterable[Path]) -> dict[str, str]:
    """Read transcripts by their ids, from lines of `ID TEXT`."""
    rows = (line.split() for file in files for _, line in read_lines(file))
    return {key: " ".join(words) for key, *words in rows}
