"""Corpora of single words: Speech Commands, a folder for each word, or a list with labels."""

from __future__ import annotations

import difflib
import os
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from firstword.data.corpus import open_listing
from firstword.data.readers.folder import AUDIO_SUFFIXES, walk_folders
from firstword.data.splits import SplitName
from firstword.data.text import holds_phrase, normalise
from firstword.data.utterance import Utterance
from firstword.files import read_lines
from firstword.runtime.audio import duration_s
from firstword.runtime.errors import FirstwordError
from firstword.runtime.kws.classes import SILENCE, UNKNOWN

_NOT_KEYWORDS = {UNKNOWN, SILENCE, "negative", "negatives", "noise", "other", "others", "unknown"}
_NOISE_FOLDER = "_background_noise_"
_LISTS: dict[SplitName, str] = {"dev": "validation_list.txt", "test": "testing_list.txt"}
_NOISE_PARTS: dict[SplitName, tuple[float, float]] = {"train": (0.0, 0.8), "dev": (0.8, 0.9), "test": (0.9, 1.0)}


@dataclass(frozen=True)
class Words:
    """One split of a corpus of single words: its labelled clips, and any background noise that comes with it."""

    clips: list[Utterance]
    """Each one's text is its label: a keyword, another word, UNKNOWN or SILENCE."""
    noise: dict[Utterance, float] = field(default_factory=dict)
    """This split's part of Speech Commands' background noise, with each piece's seconds."""
    is_split: bool = False
    """True if the corpus says which clips train, validate and test."""


def parse_keywords(text: str) -> list[str]:
    """The distinct, normalised keywords of a list such as "yes,no", in its order."""
    keywords = list(dict.fromkeys(filter(None, map(normalise, text.replace(";", ",").replace("，", ",").split(",")))))
    if not keywords:
        raise FirstwordError(f"--keywords {text!r} names no word; give them with commas between, as in yes,no")
    return keywords


def read_words(path: Path, split: SplitName, keywords: Sequence[str], apart: Sequence[Path] = ()) -> Words:
    """Read one split of a corpus of single words.

    `apart` are the negatives and the noise, which are no words even if they lie inside `path`.
    """
    if path.is_file() and path.suffix.lower() in AUDIO_SUFFIXES:
        raise FirstwordError(f"{path}: one audio file is not a corpus; give a folder with a folder for each word")
    if listing := open_listing(path, split, labels=True):
        words = Words([replace(clip, text=_label(clip.text or UNKNOWN)) for clip in listing.utterances])
    else:
        inside = [other.resolve() for other in apart if path.resolve() in other.resolve().parents]
        folders = [pair for pair in walk_folders(path, split) if not any(map(pair[0].resolve().is_relative_to, inside))]
        words = _read_folders(path, dict(folders), split, keywords)
    for label in {clip.text or "" for clip in words.clips} - set(keywords):
        if keyword := next((word for word in keywords if holds_phrase(label, word)), None):
            raise FirstwordError(
                f"{path}: {label!r} is no keyword, but has {keyword!r} in it; put its clips in a folder named "
                f"{keyword!r} if they should fire, or {UNKNOWN} if they should not"
            )
    return words


def _read_folders(root: Path, folders: dict[Path, list[Path]], split: SplitName, keywords: Sequence[str]) -> Words:
    """Read clips that are labelled by the names of their folders.

    A clip's label is the nearest folder above it that is named for a keyword or for none, or else its own folder.

    A root that is named for a keyword lends its name to its folders, unless one of them has it too.
    """
    listed = {
        str(folder / line.replace("\\", "/")).lower(): part
        for folder in folders
        for part, name in _LISTS.items()
        if (folder / name).is_file()
        for _, line in read_lines(folder / name)
    }
    with_lists = {folder for folder in folders if any((folder / name).is_file() for name in _LISTS.values())}
    top = _label(Path(os.path.abspath(root)).name)  # noqa: PTH100 - a link keeps its own name
    lends_name = top in (*keywords, SILENCE) and all(_label(each.name) != top for each in folders if each != root)
    clips = []
    noise = {}
    for folder, files in folders.items():
        labels = [_label(part) for part in reversed(folder.relative_to(root).parts)]
        if lends_name or not labels:
            labels.append(top)
        label = next((label for label in labels if label in keywords or label in _NOT_KEYWORDS), labels[0])
        for file in (file for file in files if file.suffix.lower() in AUDIO_SUFFIXES):
            name = file.relative_to(root).as_posix()
            speaker, is_named, _ = file.stem.partition("_nohash_")
            if folder.name.lower() == _NOISE_FOLDER:
                start_s, end_s = (share * duration_s(file) for share in _NOISE_PARTS[split])
                noise[Utterance(name, file, start_s=start_s, end_s=end_s)] = end_s - start_s
            elif not with_lists or listed.get(str(file).lower(), "train") == split:
                clips.append(Utterance(name, file, label, speaker if is_named else None))
    return Words(clips, noise, is_split=bool(with_lists))


def check_counts(clips: Sequence[Utterance], keywords: Sequence[str], sources: Sequence[Path], least: int) -> None:
    """Refuse a keyword with fewer than `least` clips, saying why."""
    counts = Counter(clip.text or "" for clip in clips)
    where = ", ".join(map(str, sources))
    for keyword in keywords:
        if 0 < counts[keyword] < least:
            raise FirstwordError(f"{where}: {keyword!r} has {counts[keyword]} usable clips, and needs {least} or more")
        if counts[keyword]:
            continue
        folders = (folder for source in sources if source.is_dir() for folder in (source, *source.iterdir()))
        if empty := next((folder for folder in folders if folder.is_dir() and _label(folder.name) == keyword), None):
            raise FirstwordError(f"{empty}: it holds no usable audio of {keyword!r}; put recordings of the word in it")
        close = difflib.get_close_matches(keyword, counts, 1)
        found = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(sorted(counts)[:40]) or 'no audio'}"
        raise FirstwordError(f"{where}: no folder is named for the keyword {keyword!r}; {found}")


def protocol_clips(words: Words, keywords: Sequence[str]) -> list[Utterance]:
    """The clips that accuracy is taken on.

    Speech Commands' protocol has as many unknown words, and seconds of background noise, as a keyword has clips. Any
    other corpus is taken as it is.
    """
    wanted = [clip for clip in words.clips if clip.text in keywords]
    others = [clip for clip in words.clips if clip.text not in keywords]
    if not words.is_split or len(wanted) < len(keywords):
        return words.clips
    size = len(wanted) // len(keywords)
    rng = random.Random(0)
    silence = []
    for index, noise in enumerate(rng.choices(list(words.noise), k=size) if words.noise else []):
        start_s = rng.uniform(noise.start_s, max((noise.end_s or 0) - 1, noise.start_s))
        silence.append(Utterance(f"{SILENCE}/{index}", noise.path, SILENCE, start_s=start_s, end_s=start_s + 1))
    return wanted + rng.sample(others, min(size, len(others))) + silence


def _label(name: str) -> str:
    return name.lower() if name.lower() in (SILENCE, UNKNOWN) else normalise(name)
