"""The papers' corpora: where each comes from, and where its splits lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from firstword.data import download
from firstword.data.readers import wenetspeech
from firstword.runtime.errors import FirstwordError

AsrCorpusName = Literal["aishell1", "wenetspeech", "librispeech"]
KwsCorpusName = Literal["speech-commands-v2"]


class _Published(NamedTuple):
    """A published corpus: how to fetch it, how to recognise its folder, and where its test sets lie."""

    fetch: Callable[[], Path] | None
    mark: str
    """Shows that a folder has the publisher's layout, with all its splits."""
    tests: Sequence[str] = ("",)


_CORPORA = {
    "aishell1": _Published(download.aishell, "wav/dev", ["wav/test"]),
    "librispeech": _Published(download.librispeech, "dev-clean", ["test-clean", "test-other"]),
    "wenetspeech": _Published(None, wenetspeech.NAME, [f"{wenetspeech.NAME}/TEST_{x}" for x in ("NET", "MEETING")]),
    "speech-commands-v2": _Published(download.speech_commands, "testing_list.txt"),
}


def corpus_paths(
    name: AsrCorpusName | KwsCorpusName | None, train: Sequence[Path], valid: Path | None
) -> tuple[Sequence[Path], Path | None, list[Path]]:
    """Training, validation and test corpora: those given, and for the rest those of the corpus that a recipe names."""
    corpus = _CORPORA.get(name or "")
    if not train:
        if corpus is None:
            raise FirstwordError("--train is needed, as the recipe names no corpus")
        if corpus.fetch is None:
            raise FirstwordError(f"{name} needs its makers' consent to download; give --train its folder")
        train = [corpus.fetch()]
    root = train[0].parent if train[0].name == wenetspeech.NAME else train[0]
    if corpus is None or not (root / corpus.mark).exists():
        return train, valid, []
    if name == "speech-commands-v2":  # its own lists give the validation clips
        official = root.parent / download.SPEECH_COMMANDS[1]
        return train, valid, [official if official.is_dir() else root]
    return train, valid or root, [root / test for test in corpus.tests]
