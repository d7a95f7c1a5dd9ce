"""Gets the words of a corpus: a student's from the runtime that ships, a teacher's from its spikes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from firstword.asr.teachers.retime import spikes
from firstword.data.pauses import cut_at_pauses
from firstword.data.utterance import Utterance
from firstword.progress import track
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.words import final_of
from firstword.runtime.audio import duration_s
from firstword.runtime.events import Event, Final, Word
from firstword.runtime.samples import SAMPLE_RATE, Samples, at_16_khz, in_long_blocks

if TYPE_CHECKING:
    from firstword.asr.teachers.cache import TeacherOutputs

_STREAMS, _LONGEST_WHOLE_S = 32, 40.0


def stream_words(model: Recognizer, utterances: Sequence[Utterance], **options: Any) -> list[list[Word]]:
    """The words that the runtime gives for each utterance, as a stream of its own opened with `options`."""
    return list(map(final_words, stream_events(model, utterances, **options)))


def final_words(events: Sequence[Event]) -> list[Word]:
    return [word for event in events if isinstance(event, Final) for word in event.words]


def as_live(events: Sequence[Event]) -> list[Event]:
    """The events with the live pass's words in each Final."""
    return [final_of(event.live_words, event.time) if isinstance(event, Final) else event for event in events]


def stream_events(
    model: Recognizer, utterances: Sequence[Utterance], rescore: bool = False, **options: Any
) -> Iterator[list[Event]]:
    """Each utterance's events, as `stream_words` gets them."""
    groups = [utterances[first : first + _STREAMS] for first in range(0, len(utterances), _STREAMS)]
    for group in track(groups, f"decoding, {model.precision}, {'rescored' if rescore else 'live'}"):
        has_pause = options.get("second_pass") and model.manifest.has_second_pass  # a microphone would go on to it
        pause = np.zeros(round(model.manifest.decoding.endpoint_s * SAMPLE_RATE) if has_pause else 0, np.float32)
        sources = {
            model.stream(rescore=rescore, count_flush=True, **options): chain(_pieces(utterance), [pause])
            for utterance in group
        }
        events: dict[Any, list[Event]] = {stream: [] for stream in sources}
        while blocks := {stream: block for stream, own in sources.items() if (block := next(own, None)) is not None}:
            for stream, new in zip(blocks, model.accept_many(list(blocks), list(blocks.values())), strict=True):
                # Only revisions are read from the Partials, which are most of a long recording's events.
                events[stream] += (each for each in new if model.manifest.timing.revises or isinstance(each, Final))
        for stream, last in zip(sources, model.finish_many(list(sources)), strict=True):
            yield events[stream] + last


def _pieces(utterance: Utterance) -> Iterator[Samples]:
    """Its audio at 16 kHz, half a minute at a time."""
    return at_16_khz(in_long_blocks(utterance.blocks()))


def teacher_words(outputs: TeacherOutputs, utterances: Sequence[Utterance]) -> list[list[Word]]:
    """The teacher's words for each utterance, by greedy search.

    An offline model emits nothing until the end, so `emitted_at` here is the end of the word's last spike.
    """
    speller = Speller(outputs.teacher.tokenizer.tokens)
    frame_s = outputs.teacher.frame_samples / SAMPLE_RATE

    def words_of(piece: Utterance, offset_s: float) -> Iterator[Word]:
        posteriors = outputs(piece.load())
        tokens, frames, _ = spikes(posteriors.best())
        starts = (offset_s + frames * frame_s).tolist()
        confidences = np.exp(posteriors.log_probs.numpy().max(1)[frames]).tolist()
        for text, first, last in speller.words(tokens):
            spoken = [at for at in range(first, last + 1) if not speller.is_punctuation[tokens[at]]]
            end = starts[spoken[-1]] + frame_s  # a mark may come long after its word
            yield Word(text, starts[first], end, end, min(confidences[at] for at in spoken))

    return [
        [word for piece in _short_enough(utterance) for word in words_of(piece, piece.start_s - utterance.start_s)]
        for utterance in track(utterances, "decoding, teacher")
    ]


def _short_enough(utterance: Utterance) -> list[Utterance]:
    """Itself, or if it is long, its pieces between pauses: attention's memory grows with the square of the length."""
    if (utterance.end_s or duration_s(utterance.path, utterance.member)) - utterance.start_s <= _LONGEST_WHOLE_S:
        return [utterance]
    return [piece for piece, _ in cut_at_pauses(utterance, _LONGEST_WHOLE_S / 2)]
