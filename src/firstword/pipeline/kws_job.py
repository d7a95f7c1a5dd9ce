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
from firstword.data.ctm import WordEnd
from firstword.data.keywords import Words, check_counts, protocol_clips, read_words
from firstword.data.mixing import Mixer
from firstword.data.negatives import Speech, at_most, piece_alignments, read_negatives
from firstword.data.readers import Split
from firstword.data.recordings import load_recordings
from firstword.data.side import Side
from firstword.data.utterance import Utterance
from firstword.pipeline.run_folder import claimed, digest, flattened
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training.kws_recipe import KwsRecipe

_FEWEST_CLIPS = 5
_SPLITS: tuple[Split, Split] = ("train", "dev")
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
        train, valid = _split_words(sources, keywords)
        for path in *sources.valid_negatives, *sources.noise, *sources.valid_noise:
            if not path.exists():
                raise FirstwordError(f"{path}: no such file or folder")
        if not sources.negatives:
            training, validation = download.mini_librispeech()
            sources = sources._replace(negatives=[training], valid_negatives=sources.valid_negatives or [validation])
            recipe = recipe.model_copy(update={"licences": [*recipe.licences, download.LICENCE]})
        phrases = [*keywords, *recipe.data.homophones]
        spoken = [each.clip for side in (train, valid) for each in side.recordings if each.clip.text in keywords]
        given = read_negatives(sources.negatives, "train", phrases, spoken)
        aligned = piece_alignments(given, sources.alignments) if sources.alignments else {}
        negatives = _apart(given, read_negatives(sources.valid_negatives, "dev", phrases, spoken), _HELD_OUT_NEGATIVES)
        noise = _apart(
            read_negatives(sources.noise, "train"), read_negatives(sources.valid_noise, "dev"), _HELD_OUT_NOISE
        )
        hours = recipe.data.negative_hours
        if any(sum(side.values()) > hours * 3600 for side in negatives):
            note(f"only {hours:g} hours of the negatives are used on each side; data.negative_hours sets that")
        train, valid = (
            replace(side, negatives=at_most(speech, hours), noise=sounds | side.noise)
            for side, speech, sounds in zip((train, valid), negatives, noise, strict=True)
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


def _split_words(sources: Sources, keywords: list[str]) -> tuple[Side, Side]:
    """With no negatives yet. Validation clips are --valid, or those that a corpus lists, or a tenth of each word's."""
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

    noise = [{piece: s for words in side for piece, s in words.noise.items()} for side in (corpora, held_back + given)]
    scored = protocol_clips(Words(clips, noise[1], any(words.is_split for words in given)), keywords)
    return Side([each.clip for each in train], train, {}, noise[0]), Side(scored, valid, {}, noise[1])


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
