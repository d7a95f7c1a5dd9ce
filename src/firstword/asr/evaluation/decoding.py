"""Gets the words of a corpus: a student's from the runtime that ships, a teacher's from its spikes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from firstword.asr.teachers.retime import spikes
from firstword.data.utterance import Utterance
from firstword.progress import track
from firstword.runtime.asr.recognizer import Recognizer
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.words import final_of
from firstword.runtime.events import Event, Final, Word
from firstword.runtime.samples import SAMPLE_RATE

if TYPE_CHECKING:
    from firstword.asr.teachers.cache import TeacherOutputs

_STREAMS = 32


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
        audio = [utterance.load().samples for utterance in group]
        if options.get("second_pass") and model.manifest.has_second_pass:  # a microphone would go on to the endpoint
            audio = [np.pad(samples, (0, round(model.manifest.decoding.endpoint_s * SAMPLE_RATE))) for samples in audio]
        # Opened longest first, the streams still running stay in adjacent rows, where the ONNX engine is fastest.
        longest_first = sorted(range(len(audio)), key=lambda index: -len(audio[index]))
        opened = {index: model.stream(rescore=rescore, count_flush=True, **options) for index in longest_first}
        streams = [opened[index] for index in range(len(audio))]
        for accept_events, finish_events in zip(
            model.accept_many(streams, audio), model.finish_many(streams), strict=True
        ):
            yield accept_events + finish_events


def teacher_words(outputs: TeacherOutputs, utterances: Sequence[Utterance]) -> list[list[Word]]:
    """The teacher's words for each utterance, by greedy search.

    An offline model emits nothing until the end, so `emitted_at` here is the end of the word's last spike.
    """
    speller = Speller(outputs.teacher.tokenizer.tokens)
    frame_s = outputs.teacher.frame_samples / SAMPLE_RATE
    words = []
    for utterance in track(utterances, "decoding, teacher"):
        posteriors = outputs(utterance.load())
        tokens, frames, _ = spikes(posteriors.best())
        starts = (frames * frame_s).tolist()
        confidences = np.exp(posteriors.log_probs.numpy().max(1)[frames]).tolist()
        ends = [start + frame_s for start in starts]
        words.append(
            [
                Word(text, starts[first], ends[last], ends[last], min(confidences[first : last + 1]))
                for text, first, last in speller.words(tokens)
            ]
        )
    return words
