"""What a keyword command was asked to do, with its corpora read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from firstword.data import download
from firstword.data.ctm import WordEnd
from firstword.data.pieces import at_most
from firstword.data.published import corpus_paths
from firstword.data.sound_digest import sound_digest
from firstword.data.utterance import Utterance
from firstword.kws.data.mixing import Mixer
from firstword.kws.data.sources import Sources, read_splits
from firstword.kws.data.speech import Speech
from firstword.kws.data.split import Split
from firstword.kws.data.words import parse_keywords
from firstword.kws.recipe import KwsRecipe
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training.job import Job
from firstword.training.run_folder import digest

_VALIDATION_MIX_HOURS = 0.5
_AROUND_PHRASE_S, _BEFORE_PHRASE_S = 0.7, 0.5


@dataclass(frozen=True)
class KwsJob(Job[KwsRecipe]):
    """A job that trains a keyword spotter or its teacher."""

    keywords: list[str]
    train: Split
    valid: Split
    alignments: Mapping[Utterance, Sequence[WordEnd]]

    local_settings = Job.local_settings | {"teacher": {"model"}}  # it may be a local path, and is recorded apart

    @classmethod
    def read(cls, recipe: KwsRecipe, keywords: list[str] | None, sources: Sources, out: Path) -> KwsJob:
        """Read the corpora in `sources`. The recipe supplies the keywords and the corpus if none are given."""
        if not (keywords := keywords or (parse_keywords(recipe.keywords) if recipe.keywords else None)):
            raise FirstwordError("--keywords is needed, as the recipe names none")
        sources = sources._replace(train=corpus_paths(recipe.corpus, sources.train, None)[0])
        if not sources.negatives:
            recipe = recipe.model_copy(update={"licences": [*recipe.licences, download.LICENCE]})
        return cls(recipe, out, keywords, *read_splits(sources, keywords, recipe.data))

    def data_identity(self) -> dict[str, Any]:
        identity = {"--keywords": ",".join(self.keywords)}
        identity["--alignments"] = f"{sum(map(len, self.alignments.values()))} words"
        for prefix, option, split in ("--", "--train", self.train), ("--valid-", "--valid", self.valid):
            identity[option] = digest(each.clip for each in split.recordings)
            identity |= {f"{prefix}negatives": digest(split.negatives), f"{prefix}noise": digest(split.noise)}
        splits = self.train, self.valid
        clips = ([*(each.clip for each in split.recordings), *split.negatives, *split.noise] for split in splits)
        return identity | {"the sound in its files": "".join(map(sound_digest, clips))}

    def data_summary(self) -> list[str]:
        lines = []
        for purpose, split in ("train", self.train), ("validate", self.valid):
            keyword_clips = sum(each.clip.text in self.keywords for each in split.recordings)
            others = len(split.recordings) - keyword_clips
            hours = sum(split.negatives.values()) / 3600
            lines.append(
                f"to {purpose} on: {keyword_clips} clips of keywords, {others} of other words, "
                f"{hours:.2f} h of negatives"
            )
        return lines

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
        """The mixers of training and of validation clips. A clip lasts a whole multiple of 200 ms."""
        seconds = self.phrase_s * (1 + self.recipe.augment.speed / 2) + _AROUND_PHRASE_S
        clip_samples = int(5 * seconds) * SAMPLE_RATE // 5
        recipe = self.recipe
        speech = [
            Speech(self.train.negatives, self.alignments, "negative"),
            Speech(at_most(self.valid.negatives, _VALIDATION_MIX_HOURS), {}, "negative"),
        ]
        train, valid = (
            Mixer(split.recordings, self.keywords, sound, split.noises, clip_samples, recipe.mix, recipe.augment)
            for split, sound in zip((self.train, self.valid), speech, strict=True)
        )
        return train, valid
