"""Holds a multilingual model to one language's letters. Left free, it may write a short order in another script."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import ascii_lowercase

import numpy as np

from firstword.runtime.asr.text import BLANK, is_special
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Floats

_BEYOND_A_TO_Z = {
    "cs": "áčďéěíňóřšťúůýž",
    "da": "åæéø",
    "de": "äöüß",
    "en": "",
    "es": "áéíñóúü",
    "et": "äõöšüž",
    "fi": "åäöšž",
    "fr": "àâæçèéêëîïôœùûüÿ",
    "hr": "čćđšž",
    "hu": "áéíóöőúüű",
    "it": "àèéìòóù",
    "lt": "ąčęėįšųūž",
    "lv": "āčēģīķļņšūž",
    "mt": "àċèġħìòùż",
    "nl": "áäèéëíïóöúü",
    "pl": "ąćęłńóśźż",
    "pt": "àáâãçéêíóôõú",
    "ro": "ăâîșşțţ",
    "sk": "áäčďéíĺľňóôŕšťúýž",
    "sl": "čšž",
    "sv": "åäéö",
}
_OTHER_SCRIPTS = {
    "bg": "абвгдежзийклмнопрстуфхцчшщъьюяѝ",
    "el": "αβγδεζηθικλμνξοπρσςτυφχψωάέήίόύώϊϋΐΰ",
    "ru": "абвгдеёжзийклмнопрстуфхцчшщъыьэюя",
    "uk": "абвгґдеєжзиіїйклмнопрстуфхцчшщьюяʼ",
}
LETTERS = {code: ascii_lowercase + more for code, more in _BEYOND_A_TO_Z.items()} | _OTHER_SCRIPTS
"""By ISO 639-1 code."""

_LOG_ZERO = np.float32(-1e4)


def language_code(language: str) -> str:
    """The language of a tag as people write one: `de` of `DE`, `de-AT` or `de_DE.UTF-8`."""
    return re.split("[-_.]", language.strip().lower())[0]


def chosen_language(asked: str | None, held: str | None) -> str | None:
    """The language to write, for a model that may be `held` to one."""
    if held and asked is not None and language_code(asked) != held:
        raise FirstwordError(f"this model is held to the language {held}; `parakeet` writes others, such as {asked!r}")
    return held if asked is None else asked


def can_write(language: str, tokens: Sequence[str]) -> bool:
    return language_code(language) in writable_languages(tokens)


def writable_languages(tokens: Sequence[str]) -> list[str]:
    """The languages of `LETTERS` for which a vocabulary has most of the letters that set them apart."""
    written = set().union(*map(_letters, tokens))
    own = {code: set(_BEYOND_A_TO_Z.get(code) or letters) for code, letters in LETTERS.items()}
    return sorted(code for code, letters in own.items() if 2 * len(letters & written) > len(letters))


def _letters(token: str) -> set[str]:
    return set() if is_special(token) else set(filter(str.isalpha, token.lower()))


class Language:
    """The tokens of one vocabulary that are written in one language's letters."""

    def __init__(self, language: str, tokens: Sequence[str]) -> None:
        code = language_code(language)
        if code not in LETTERS:
            raise FirstwordError(f"language must be one of {', '.join(sorted(LETTERS))}, not {language!r}")
        if not can_write(language, tokens):
            raise FirstwordError(f"this model cannot write the language {code}: it lacks its letters")
        allowed = set(LETTERS[code])
        self._allowed = np.array([_letters(token) <= allowed for token in tokens])
        self._allowed[BLANK] = False

    def hold(self, log_probs: Floats) -> Floats:
        """(..., C) log-probabilities, given the language.

        What other letters had goes to this language's and not to the blank, or the word would be lost.
        """
        held = np.where(self._allowed, log_probs, _LOG_ZERO)
        held += _log_sum(log_probs[..., BLANK + 1 :]) - _log_sum(held)
        held[..., BLANK] = log_probs[..., BLANK]
        return held


def _log_sum(log_probs: Floats) -> Floats:
    peak = log_probs.max(-1, keepdims=True)
    return peak + np.log(np.exp(log_probs - peak).sum(-1, keepdims=True))
