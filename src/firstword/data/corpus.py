"""Recognises a corpus's format by its shape, and opens it with the right reader."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from firstword.data.readers import kaldi, lhotse, shards, wenetspeech
from firstword.data.readers.folder import AUDIO_SUFFIXES, read_folder, walk_folders
from firstword.data.readers.json_lines import read_manifest
from firstword.data.readers.table import read_table
from firstword.data.splits import SplitName, folders_of_split, split_of
from firstword.data.utterance import Utterance
from firstword.files import read_lines
from firstword.runtime.errors import FirstwordError

_LISTINGS = "data.list", "wav.scp", "metadata.csv", "metadata.jsonl"
_WENETSPEECH = re.compile(rb'\s*\{.*"audios"\s*:\s*\[', re.DOTALL)


class OpenCorpus(NamedTuple):
    """An opened corpus: its utterances, and the files that describe them. Both are lazy."""

    utterances: Iterator[Utterance]
    files: Iterable[Path]
    """The files that say what the corpus holds."""


def read_corpus(path: Path, split: SplitName) -> list[Utterance]:
    return list(open_corpus(path, split).utterances)


def open_corpus(path: Path, split: SplitName) -> OpenCorpus:
    """Open a corpus of any known format.

    Of a corpus that holds several splits, only `split` is read, so that test audio is not trained on by accident.
    """
    reading = open_listing(path, split) or OpenCorpus(
        read_folder(path, split), (file for _, files in walk_folders(path, split, quietly=True) for file in files)
    )
    return reading._replace(utterances=_require_any(reading.utterances, path))


def _require_any(utterances: Iterator[Utterance], path: Path) -> Iterator[Utterance]:
    """Yield the utterances, and refuse a corpus that has none."""
    if (first := next(utterances, None)) is None:
        raise FirstwordError(f"{path}: no audio found; give a folder of audio, or a list from docs/corpora.md")
    yield first
    yield from utterances


def open_listing(path: Path, split: SplitName, labels: bool = False) -> OpenCorpus | None:
    """Open a corpus by the file that lists its audio, such as a manifest or a table.

    Returns None for a folder that has no list of its audio. `labels` asks a table for keywords, not transcripts.
    """
    if path.parent.is_file() and _is_wenetspeech(path.parent):
        return OpenCorpus(wenetspeech.read_wenetspeech(path.parent, {path.name.upper()}), [path.parent])
    if not path.exists():
        raise FirstwordError(f"{path}: no such file or folder")
    if path.is_dir():
        listing = _listing_in(path, split)
        return open_listing(listing, split, labels) if listing and not _adds_nothing(listing) else None
    if path.suffix.lower() in AUDIO_SUFFIXES:
        raise FirstwordError(f"{path}: one audio file is not a corpus; give its folder, or a list of files")
    if path.name in kaldi.FILES and (path.parent / kaldi.FILES[0]).is_file():
        return OpenCorpus(kaldi.read_kaldi(path.parent), [path.parent / name for name in kaldi.FILES])
    if path.name.lower().endswith(shards.SUFFIXES):
        return OpenCorpus(shards.read_shard(path), [path])
    if _is_wenetspeech(path):
        return OpenCorpus(wenetspeech.read_wenetspeech(path, wenetspeech.SUBSETS[split]), [path])
    return _open_by_first_line(path, split, labels)


def _listing_in(folder: Path, split: SplitName) -> Path | None:
    """The file that lists a folder's audio: its own, or that of its one subfolder for `split`."""
    subfolders = sorted(each.name for each in folder.iterdir() if split_of(each.name) and each.is_dir())
    own = folders_of_split(folder, subfolders, split) if len(set(map(split_of, subfolders))) > 1 else [split]
    places = [folder, *(folder / name for name in own if len(own) == 1)]
    listings = [folder / wenetspeech.NAME, *(place / name for place in places for name in _LISTINGS)]
    listings += [folder / f"{split}.tsv"] if (folder / "clips").is_dir() else []
    return next((each for each in listings if each.is_file() and (each.stem != "metadata" or _names_files(each))), None)


def _names_files(metadata: Path) -> bool:
    """Whether it is Hugging Face's, and not LJSpeech's, which has ids alone."""
    with metadata.open("rb") as file:
        return b"file_name" in file.read(10_000)


def _adds_nothing(listing: Path) -> bool:
    """True for a wav.scp with no other table, among audio that may have transcripts of its own."""
    if listing.name != kaldi.FILES[0] or any(listing.with_name(name).exists() for name in kaldi.FILES[1:]):
        return False
    return any(file.suffix.lower() in AUDIO_SUFFIXES for file in listing.parent.rglob("*"))


def _is_wenetspeech(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1000)
    return bool(_WENETSPEECH.match(head)) and b'"wav"' not in head.partition(b'"audios"')[0]


def _open_by_first_line(path: Path, split: SplitName, labels: bool) -> OpenCorpus:
    first = next(read_lines(path), (0, "{"))[1].lower()
    keys = set(re.findall(r'"\s*(\w+)\s*"\s*:', first))
    if re.match(r"\[\s*(\{|$)", first):
        raise FirstwordError(
            f"{path}: it is one JSON array; a manifest has an object on each line, with no commas between"
        )
    if not first.startswith("{"):
        if first.rstrip(" |").endswith(shards.SUFFIXES):
            utterances = chain.from_iterable(map(shards.read_shard, shards.listed_shards(path)))
            return OpenCorpus(utterances, chain([path], shards.listed_shards(path)))
        return OpenCorpus(read_table(path, labels), [path])
    if keys & {"wav", "audio_filepath"} or not keys & {"supervisions", "recording_id", "sources"}:
        return OpenCorpus(read_manifest(path), [path])
    if "supervisions" in keys:
        return OpenCorpus(lhotse.read_cuts(path), [path])
    if "recording_id" in keys:
        return OpenCorpus(lhotse.read_supervisions(path), [path, lhotse.partner(path, "supervisions", "recordings")])
    if (supervisions := lhotse.partner(path, "recordings", "supervisions")) == path:
        raise FirstwordError(f"{path}: these are Lhotse's recordings; give its supervisions or its cuts")
    return OpenCorpus(lhotse.read_supervisions(supervisions), [path, supervisions])
