"""Tells a realtime client of its turns: when each begins and ends, its words so far, and its whole text."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable
from typing import Any

from firstword.runtime.asr.text import append_word, find_words, join_words
from firstword.runtime.events import Event, Final

_FIRST_WORD_S = 0.5  # about how long someone has been speaking when their first word is shown
_TRANSCRIPTION = "conversation.item.input_audio_transcription"


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


class Turns:
    """Follows a stream's events. A turn ends at the stream's endpoint, or only when the client commits."""

    def __init__(self, send: Callable[..., None]) -> None:
        """`send` takes an event's type, and its fields by name."""
        self._send = send
        self.ends_at_endpoints = True
        self.start_s = 0.0
        """When the current stream began, in the session's audio."""
        self.in_utterance = False
        self._previous_id: str | None = None
        self.begin()

    def begin(self) -> None:
        """Begin a turn, and forget any that was under way."""
        self._id = new_id("item")
        self._texts: list[str] = []
        self._last_sent = ""
        self._words_sent = 0
        """Of the current utterance."""
        self._has_started = self._is_committed = self.in_utterance = False

    @property
    def has_text(self) -> bool:
        return bool(self._texts)

    def follow(self, events: Iterable[Event]) -> None:
        for event in events:
            self.in_utterance = bool(event.text) and not isinstance(event, Final)
            words = find_words(event.text)
            if words and self.ends_at_endpoints and not self._has_started:
                self._has_started = True
                self._tell("speech_started", audio_start_ms=self._ms(event.time - _FIRST_WORD_S))
            # A delta cannot be taken back, and the newest word is the one that most often changes.
            self._send_words(words[self._words_sent : -1 if self.in_utterance else None])
            if not self.in_utterance:  # it has ended, or its only word was taken back
                self._texts += [event.text] if words else []
                self._words_sent = 0
                if self._has_started:
                    self._tell("speech_stopped", audio_end_ms=self._ms(event.time))
                    self._has_started = False
                    if self.ends_at_endpoints:
                        self.complete()

    def _send_words(self, words: list[str]) -> None:
        if words:
            delta = append_word(self._last_sent, join_words(words))[len(self._last_sent) :]
            self._send(f"{_TRANSCRIPTION}.delta", item_id=self._id, content_index=0, delta=delta)
            self._last_sent = words[-1]
            self._words_sent += len(words)

    def commit(self) -> None:
        if not self._is_committed:
            self._is_committed = True
            self._tell("committed", previous_item_id=self._previous_id)

    def complete(self) -> None:
        self.commit()
        self._send(f"{_TRANSCRIPTION}.completed", item_id=self._id, content_index=0, transcript=join_words(self._texts))
        self._previous_id = self._id
        self.begin()

    def _tell(self, what: str, **fields: Any) -> None:
        self._send(f"input_audio_buffer.{what}", item_id=self._id, **fields)

    def _ms(self, stream_s: float) -> int:
        return round(1000 * (self.start_s + max(stream_s, 0)))
