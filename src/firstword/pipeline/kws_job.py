"""What a keyword command was asked to do, with its corpora read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firstword.data import download
from firstword.data.corpus import hold_out
from firstword.data.ctm import WordEnd, alignments_for
from firstword.data.keywords import Words, check_counts, protocol_clips, read_words
from firstword.data.mixing import Mixer
from firstword.data.negatives import Speech, at_most, read_negatives
from firstword.data.recordings import load_recordings
from firstword.data.side import Side
from firstword.data.utterance import Utterance
from firstword.pipeline.run_folder import claimed, digest, flattened
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training.kws_recipe import KwsRecipe

_FEWEST_CLIPS = 5
_HELD_OUT_CLIPS, _HELD_OUT_NEGATIVES, _HELD_OUT_NOISE = 0.1, 0.4, 0.2
_VALIDATION_MIX_HOURS = 0.5
_AROUND_PHRASE_S, _BEFORE_PHRASE_S = 0.7, 0.5


class Sources(NamedTuple):
    """The paths on the command line."""

    train: Sequence[Path]
    valid: Path | None = None
    negatives: Sequence[Path] = ()
    valid_negatives: Sequence[Path] = ()
    noise: Sequence[Path] = ()
    valid_noise: Sequence[Path] = ()
    alignments: Path | None = None


@dataclass(frozen=True)
class KwsJob:
    recipe: KwsRecipe
    keywords: list[str]
    train: Side
    valid: Side
    alignments: Mapping[Utterance, Sequence[WordEnd]]
    out: Path

    @classmethod
    def read(cls, recipe: KwsRecipe, keywords: list[str], sources: Sources, out: Path) -> KwsJob:
        """Mistakes in the recordings are found first, before anything is downloaded."""
        train_words, valid_words = _split_words(sources, keywords)
        recordings = [
            load_recordings(train_words.clips, keywords, "training"),
            load_recordings(valid_words.clips, keywords, "validation"),
        ]
        check_counts([each.clip for side in recordings for each in side], keywords, sources.train, _FEWEST_CLIPS)
        for side, where in zip(
            recordings, (sources.train, [sources.valid] if sources.valid else sources.train), strict=True
        ):
            check_counts([each.clip for each in side], keywords, where, 1)

        for path in *sources.valid_negatives, *sources.noise, *sources.valid_noise:
            if not path.exists():
                raise FirstwordError(f"{path}: no such file or folder")
        if not sources.negatives:
            training, validation = download.mini_librispeech()
            sources = sources._replace(negatives=[training], valid_negatives=sources.valid_negatives or [validation])
            recipe = recipe.model_copy(update={"licences": [*recipe.licences, download.LICENCE]})
        phrases = [*keywords, *recipe.data.homophones]
        spoken = [clip for words in (train_words, valid_words) for clip in words.clips if clip.text in keywords]
        negatives = _apart(
            read_negatives(sources.negatives, "train", phrases, spoken),
            read_negatives(sources.valid_negatives, "dev", phrases, spoken),
            _HELD_OUT_NEGATIVES,
        )
        noise = _apart(
            read_negatives(sources.noise, "train"), read_negatives(sources.valid_noise, "dev"), _HELD_OUT_NOISE
        )
        hours = recipe.data.negative_hours
        if any(sum(side.values()) > hours * 3600 for side in negatives):
            note(f"only {hours:g} hours of the negatives are used on each side; data.negative_hours sets that")
        train, valid = (
            Side(protocol_clips(words, keywords), found, at_most(speech, hours), sounds | words.noise)
            for words, found, speech, sounds in zip(
                (train_words, valid_words), recordings, negatives, noise, strict=True
            )
        )
        pieces = list(train.negatives)
        aligned = (
            dict(zip(pieces, alignments_for(pieces, sources.alignments), strict=True)) if sources.alignments else {}
        )
        return cls(recipe, keywords, train, valid, aligned, out)

    @contextmanager
    def claim(self, command: str, teacher: str | None = None) -> Iterator[None]:
        """Hold the output folder, which must be free or this same run's."""
        identity = {"command": command, "--keywords": ",".join(self.keywords), "--teacher": teacher}
        identity["--alignments"] = f"{sum(map(len, self.alignments.values()))} words"
        for prefix, clips, side in ("--", "--train", self.train), ("--valid-", "--valid", self.valid):
            identity[clips] = digest(each.clip for each in side.recordings)
            identity |= {f"{prefix}negatives": digest(side.negatives), f"{prefix}noise": digest(side.noise)}
        with claimed(self.out, identity | flattened(self.settings)):
            for purpose, side in ("train", self.train), ("validate", self.valid):
                said = sum(each.clip.text in self.keywords for each in side.recordings)
                others, hours = len(side.recordings) - said, sum(side.negatives.values()) / 3600
                note(f"to {purpose} on: {said} clips of keywords, {others} of other words, {hours:.2f} h of negatives")
            yield

    @property
    def settings(self) -> dict[str, Any]:
        """Without what concerns this machine. The teacher, which may be a local path, is recorded apart."""
        return self.recipe.model_dump(mode="json", exclude={"data": {"workers"}, "teacher": {"model"}})

    @cached_property
    def phrase_s(self) -> float:
        """How long the longest keyword lasts in nineteen recordings of twenty."""
        recordings = self.train.recordings
        lengths = ([each.end - each.start for each in recordings if each.clip.text == word] for word in self.keywords)
        return max(float(np.percentile(samples, 95)) for samples in lengths) / SAMPLE_RATE

    @property
    def past_ms(self) -> int:
        """How far back the student must hear."""
        return round(1000 * (self.phrase_s + _BEFORE_PHRASE_S))

    @cached_property
    def mixers(self) -> tuple[Mixer, Mixer]:
        """Of training and of validation clips. The window is a whole number of 200 ms."""
        seconds = self.phrase_s * (1 + self.recipe.augment.speed / 2) + _AROUND_PHRASE_S
        window, recipe = int(5 * seconds) * SAMPLE_RATE // 5, self.recipe
        speech = [
            Speech(self.train.negatives, self.alignments, "negative"),
            Speech(at_most(self.valid.negatives, _VALIDATION_MIX_HOURS), {}, "negative"),
        ]
        train, valid = (
            Mixer(side.recordings, self.keywords, sound, side.noises, window, recipe.mix, recipe.augment)
            for side, sound in zip((self.train, self.valid), speech, strict=True)
        )
        return train, valid


def _split_words(sources: Sources, keywords: list[str]) -> tuple[Words, Words]:
    """Validation clips are --valid, or those that a corpus lists, or else a tenth of each word's."""
    corpora = [read_words(path, "train", keywords) for path in sources.train]
    clips = list({clip.source: clip for words in corpora for clip in words.clips}.values())
    noise = {piece: seconds for words in corpora for piece, seconds in words.noise.items()}
    check_counts(clips, keywords, sources.train, 1 if sources.valid else _FEWEST_CLIPS)
    listed = [path for path, words in zip(sources.train, corpora, strict=True) if words.is_split]
    given = [read_words(path, "dev", keywords) for path in ([sources.valid] if sources.valid else listed)]
    valid = [clip for words in given for clip in words.clips]
    if sources.valid:
        check_counts(valid, keywords, [sources.valid], 1)
    for label in sorted({clip.text or "" for clip in clips} - {clip.text for clip in valid}):
        same = [clip for clip in clips if clip.text == label]
        if len(same) > 1 and (label in keywords or not given):
            valid += hold_out(same, _HELD_OUT_CLIPS)[1]
    held = {clip.source for clip in valid}
    valid_noise = {piece: seconds for words in given for piece, seconds in words.noise.items()}
    return (
        Words([clip for clip in clips if clip.source not in held], noise),
        Words(valid, valid_noise, is_split=any(words.is_split for words in given)),
    )


def _apart(
    train: dict[Utterance, float], valid: dict[Utterance, float], share: float
) -> tuple[dict[Utterance, float], dict[Utterance, float]]:
    """With no `valid`, a `share` of `train` becomes it; of a single piece, its end. Nothing is on both sides."""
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
