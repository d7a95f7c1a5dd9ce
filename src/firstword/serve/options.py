"""The options of one client's stream: the server's own, and over them what the client asks for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from firstword.runtime.asr.hotwords import MAX_PHRASE_CHARS, MAX_PHRASES
from firstword.runtime.asr.languages import language_code, writable_languages
from firstword.runtime.asr.recognizer import Recognizer
from firstword.serve.scheduler import Lane
from firstword.serve.settings import Refusal, Settings


@lru_cache(32)
def languages_of(lane: Lane, given: str | None) -> tuple[str, ...]:
    """The codes of a recogniser's languages, as far as its letters tell; or none, if they do not.

    `given` is the server's `--language`. It comes first, and is all that a model of one language is said to know.
    """
    assert isinstance(lane.model, Recognizer)
    if lane.model.language:
        return (lane.model.language,)
    named = [language_code(given)] if given else []
    written = [] if given and not lane.model.transducer else writable_languages(lane.model.manifest.tokens)
    return tuple(dict.fromkeys(named + written))


def stream_options(
    lane: Lane,
    settings: Settings,
    hotwords: Sequence[str] = (),
    language: str | None = None,
    endpoint_s: float | None = None,
    plain: bool = False,
) -> dict[str, Any]:
    """The keyword arguments of `model.stream`, checked now: a fault in a step would end its other streams too."""
    model, options = lane.model, dict(lane.options)
    if not isinstance(model, Recognizer):
        return options
    if len(hotwords) > MAX_PHRASES:
        raise Refusal("oversized", f"there may be {MAX_PHRASES:,} hotwords")
    if usable := [phrase for phrase in hotwords if len(phrase) <= MAX_PHRASE_CHARS]:
        options["hotwords"] = options.get("hotwords", model.hotwords([])).extended(usable)
        if options["hotwords"] and options.get("beam") == 1:
            options["beam"] = None
    if code := language_code(language or ""):
        known = languages_of(lane, settings.language)
        if known and code not in known:
            raise Refusal("language", f"{lane.name} does not know this language, but: {', '.join(known)}", "language")
        if model.transducer and code in languages_of(lane, None):
            options["language"] = code
    if endpoint_s is not None:
        options["endpoint_s"] = endpoint_s
    if plain:
        options["plain"] = True
    model.check_options(**options)
    return options
