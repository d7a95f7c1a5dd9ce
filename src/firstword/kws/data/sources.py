"""Reads a keyword command's corpora, and keeps training and validation apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from firstword.data import download
from firstword.data.ctm import WordEnd
from firstword.data.held_out import hold_out
from firstword.data.negatives import piece_alignments, read_negatives
from firstword.data.pieces import at_most
from firstword.data.splits import SplitName
from firstword.data.utterance import Utterance
from firstword.kws.data.recordings import load_recordings
from firstword.kws.data.split import Split
from firstword.kws.data.words import Words, check_counts, protocol_clips, read_words
from firstword.kws.recipe import KwsDataSettings
from firstword.progress import note
from firstword.runtime.errors import FirstwordError

_FEWEST_CLIPS = 5
_SPLITS: tuple[SplitName, SplitName] = ("train", "dev")
_HELD_OUT_CLIPS, _HELD_OUT_NEGATIVES, _HELD_OUT_NOISE = 0.1, 0.4, 0.2


class Sources(NamedTuple):
    """The paths of a keyword command's corpora, as the command line gave them."""

    train: Sequence[Path]
    valid: Path | None = None
    negatives: Sequence[Path] = ()
    valid_negatives: Sequence[Path] = ()
    noise: Sequence[Path] = ()
    valid_noise: Sequence[Path] = ()
    alignments: Path | None = None


def read_splits(
    sources: Sources, keywords: list[str], settings: KwsDataSettings
) -> tuple[Split, Split, dict[Utterance, list[WordEnd]]]:
    """Read the training split, the validation split, and the negatives' alignments.

    Bad recordings are found before anything is downloaded.
    """
    train, valid = _split_words(sources, keywords)
    for path in *sources.valid_negatives, *sources.noise, *sources.valid_noise:
        if not path.exists():
            raise FirstwordError(f"{path}: no such file or folder")
    if not sources.negatives:
        training, validation = download.mini_librispeech()
        sources = sources._replace(negatives=[training], valid_negatives=sources.valid_negatives or [validation])
    phrases = [*keywords, *settings.homophones]
    spoken = [each.clip for split in (train, valid) for each in split.recordings if each.clip.text in keywords]
    given = read_negatives(sources.negatives, "train", phrases, spoken)
    aligned = piece_alignments(given, sources.alignments) if sources.alignments else {}
    negatives = _keep_apart(given, read_negatives(sources.valid_negatives, "dev", phrases, spoken), _HELD_OUT_NEGATIVES)
    noise = _keep_apart(
        read_negatives(sources.noise, "train"), read_negatives(sources.valid_noise, "dev"), _HELD_OUT_NOISE
    )
    hours = settings.negative_hours
    if any(sum(pieces.values()) > hours * 3600 for pieces in negatives):
        note(f"only {hours:g} hours of the negatives are used on each side; data.negative_hours sets that")
    train, valid = (
        replace(split, negatives=at_most(speech, hours), noise=sounds | split.noise)
        for split, speech, sounds in zip((train, valid), negatives, noise, strict=True)
    )
    return train, valid, aligned


def _split_words(sources: Sources, keywords: list[str]) -> tuple[Split, Split]:
    """Divide the recorded words into a training and a validation split, with no negatives yet.

    Validation clips are --valid, or those that a corpus lists, or a tenth of each word's.
    """
    apart = [*sources.negatives, *sources.valid_negatives, *sources.noise, *sources.valid_noise]
    corpora, held_back = ([read_words(path, split, keywords, apart) for path in sources.train] for split in _SPLITS)
    given = [words for words in held_back if words.is_split]
    if sources.valid:
        given = [read_words(sources.valid, "dev", keywords, apart)]
        check_counts(given[0].clips, keywords, [sources.valid], 1)
    clips = [clip for words in given for clip in words.clips]
    held = {clip.source for clip in clips}
    listed = {clip.source: clip for words in corpora for clip in words.clips}
    trained = [clip for source, clip in listed.items() if source not in held]
    check_counts(trained, keywords, sources.train, _FEWEST_CLIPS)

    train, valid = load_recordings(trained, keywords, "training"), load_recordings(clips, keywords, "validation")
    check_counts([each.clip for each in train], keywords, sources.train, _FEWEST_CLIPS)
    for label in sorted({each.clip.text or "" for each in train} - {each.clip.text for each in valid}):
        same = [each.clip for each in train if each.clip.text == label]
        if len(same) > 1 and (label in keywords or not given):
            clips += hold_out(same, _HELD_OUT_CLIPS)[1]
    moved = set(clips)
    valid += [each for each in train if each.clip in moved]
    train = [each for each in train if each.clip not in moved]

    noise = [
        {piece: seconds for words in group for piece, seconds in words.noise.items()}
        for group in (corpora, held_back + given)
    ]
    scored = protocol_clips(Words(clips, noise[1], any(words.is_split for words in given)), keywords)
    return Split([each.clip for each in train], train, {}, noise[0]), Split(scored, valid, {}, noise[1])


def _keep_apart(
    train: dict[Utterance, float], valid: dict[Utterance, float], share: float
) -> tuple[dict[Utterance, float], dict[Utterance, float]]:
    """Make the training and the validation pieces disjoint.

    With no `valid`, a `share` of `train` becomes it; of a single piece, its end. Nothing is on both sides.
    """
    if not valid and len(train) == 1:
        ((piece, seconds),) = train.items()
        cut_s = piece.start_s + seconds * (1 - share)
        return {replace(piece, end_s=cut_s): seconds * (1 - share)}, {replace(piece, start_s=cut_s): seconds * share}
    if not valid and train:
        valid = {piece: train[piece] for piece in hold_out(list(train), share, len(train) - 1)[1]}
    held = {piece.source for piece in valid}
    kept = {piece: seconds for piece, seconds in train.items() if piece.source not in held}
    if train and not kept:
        raise FirstwordError(f"{next(iter(train)).path.parent}: it is given both to train and to validate on")
    return kept, valid
