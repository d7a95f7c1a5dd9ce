"""A model's accuracy and delay on a corpus."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firstword.asr.evaluation.decoding import as_live, final_words, stream_events, stream_words, teacher_words
from firstword.asr.evaluation.delay import Delays, final_delays, measure_delays, summarise, word_ends
from firstword.asr.evaluation.revisions import follow_revisions
from firstword.asr.evaluation.scoring import (
    EditCounts,
    character_errors,
    normaliser_language,
    standardised,
    word_errors,
)
from firstword.data.ctm import WordEnd, alignments_for, is_by_teacher
from firstword.data.pieces import decodable
from firstword.data.utterance import Utterance
from firstword.progress import note
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.asr.text import join_words
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Final, Word

if TYPE_CHECKING:
    from firstword.asr.teachers.cache import TeacherOutputs


@dataclass(frozen=True)
class Score:
    """The texts, errors and delays of one way of decoding: live, rescored or the teacher's."""

    texts: list[str]
    words: EditCounts
    characters: EditCounts
    delays: Delays

    def summary(self) -> dict[str, Any]:
        rates = {"wer": self.words.stated_rate, "cer": self.characters.stated_rate}
        details = {"wer_details": self.words.details(), "cer_details": self.characters.details()}
        return rates | self.delays.summary() | details


@dataclass(frozen=True)
class Results:
    """A recogniser's scores on a corpus, and what they were measured against."""

    model: Recognizer
    utterances: Sequence[Utterance]
    references: list[str]
    text_source: str
    """"transcripts", or "teacher" where the teacher's output stands in for them."""
    time_source: str | None
    """"alignments"; "teacher alignments", from `firstword align`; or "teacher", for delays relative to its spikes."""
    live: Score
    rescored: Score | None
    teacher: Score | None
    final: Score | None = None
    """The second pass's, if the model has one."""
    final_delays: Sequence[float] = ()
    """From each utterance's last word's end to its Final, in milliseconds of audio."""
    split_share: float = 0.0
    """The share of the utterances that came as more than one Final."""
    language: str | None = None
    """The one that the model was held to."""
    normaliser: str | None = None
    """The language whose Whisper normaliser the texts went through, if they did."""
    changed_share: float | None = None
    """Of a model that revises: the share of its words that stand where other text was shown first."""
    stable: Delays | None = None
    """Of such a model: the delays until each word stops changing."""

    def summary(self) -> dict[str, Any]:
        """The errors are the final text's, and the word delays the live text's."""
        return (
            (self.final or self.live).summary()
            | self.live.delays.summary()
            | {
                "live_wer": self.live.words.stated_rate,
                "live_wer_details": self.live.words.details(),
                "final_delay_ms": summarise(list(self.final_delays)),
                "split_share": self.split_share,
                "utterances": len(self.utterances),
                "precision": self.model.precision,
                "errors_against": self.text_source,
                "delay_against": self.time_source,
                "rescored": self.rescored and self.rescored.summary(),
                "teacher": self.teacher and self.teacher.summary(),
                "language": self.language,
                "normaliser": self.normaliser,
                "changed_share": self.changed_share,
                "stable_delay_ms": self.stable and self.stable.summary()["word_delay_ms"],
            }
        )


def evaluate(
    model: Recognizer,
    utterances: Sequence[Utterance],
    alignments: Path | None = None,
    teacher: TeacherOutputs | None = None,
    rescore: bool = True,
    language: str | None = None,
    standardise: bool = True,
) -> Results:
    """Score against the transcripts. Only if there are none at all does the teacher's output stand in.

    Without `rescore`, only the live pass is run. Without `standardise`, only case and punctuation are ignored.
    """
    language = language or model.language
    transcribed = [utterance for utterance in utterances if utterance.text is not None]
    if not transcribed and teacher is None:
        raise FirstwordError("the audio has no transcripts to score against: put a .txt beside each file")
    if 0 < len(transcribed) < len(utterances):
        note(f"not scored: {len(utterances) - len(transcribed)} of {len(utterances)} utterances have no transcript")
    utterances = decodable(transcribed or utterances, "scored")
    ends = alignments_for(utterances, alignments) if alignments else None
    source = "teacher alignments" if alignments and is_by_teacher(alignments) else "alignments"
    live, finals, revisions = [], [], []
    for events in stream_events(model, utterances, language=language, second_pass=rescore):
        finals.append([event for event in events if isinstance(event, Final) and event.words])
        shown = as_live(events)
        live.append(final_words(shown))
        revisions += [follow_revisions(shown)] if model.manifest.timing.revises else []
    two_pass = rescore and model.manifest.has_second_pass
    stable = [each.words for each in revisions]
    from_teacher = teacher_words(teacher, utterances) if teacher else []
    references = [utterance.text or "" for utterance in utterances] if transcribed else _texts(from_teacher)
    normaliser = normaliser_language(references, language) if standardise else None
    references = standardised(references, normaliser)
    if teacher and not alignments:
        ends = [word_ends(words) for words in from_teacher]

    rescored = (
        stream_words(model, utterances, rescore=True, language=language) if rescore and model.manifest.rescoring else []
    )
    return Results(
        model,
        utterances,
        references,
        text_source="transcripts" if transcribed else "teacher",
        time_source=source if alignments else "teacher" if teacher else None,
        live=scored(references, live, ends, model.manifest.lookahead_ms, normaliser),
        rescored=scored(references, rescored, ends, model.manifest.lookahead_ms, normaliser) if rescored else None,
        teacher=scored(references, from_teacher, ends if alignments else None, 0.0, normaliser)
        if from_teacher and (transcribed or alignments)
        else None,
        final=scored(references, list(map(final_words, finals)), None, 0.0, normaliser) if two_pass else None,
        final_delays=final_delays(ends, finals) if ends and two_pass else [],
        split_share=sum(len(own) > 1 for own in finals) / max(len(finals), 1),
        language=language,
        normaliser=normaliser,
        changed_share=sum(each.changed for each in revisions) / max(sum(map(len, stable)), 1) if revisions else None,
        stable=measure_delays(ends, stable, model.manifest.lookahead_ms) if revisions and ends else None,
    )


def scored(
    references: list[str],
    words: list[list[Word]],
    ends: list[list[WordEnd]] | None,
    lookahead_ms: float,
    language: str | None = None,
) -> Score:
    """Score recognised words against the references, and time them against the word `ends`, if there are any."""
    texts = standardised(_texts(words), language)
    delays = measure_delays(ends, words, lookahead_ms) if ends else Delays()
    return Score(texts, word_errors(references, texts), character_errors(references, texts), delays)


def _texts(words: list[list[Word]]) -> list[str]:
    return [join_words(word.text for word in each) for each in words]
