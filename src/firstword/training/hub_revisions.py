"""Holds a run to the revisions of the hub's models that it began with, so that it can be resumed after one changes."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from firstword.files import write_text

_FILE = "hub-revisions.json"

_revisions: dict[str, str] = {}
"""By repo, for the runs that this process has done."""


def recall(out: Path) -> None:
    """From now on, load the revisions that the run in `out` has used."""
    with suppress(OSError, TypeError, ValueError):
        _revisions.update(json.loads((out / _FILE).read_bytes()))


def store(out: Path) -> None:
    if _revisions:
        write_text(out / _FILE, json.dumps(_revisions, indent=1))


def revision_of(name: str) -> str | None:
    return _revisions.get(name)


def remember(name: str, config: Any) -> None:
    """Note the revision that transformers loaded `config` from. A folder has none."""
    if commit := getattr(config, "_commit_hash", None):
        _revisions.setdefault(name, commit)
