"""Claims a run's output folder: the same command carries on in it, and any other is refused."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from firstword.data.index import Digest
from firstword.data.utterance import Utterance
from firstword.files import write_text
from firstword.runtime.errors import FirstwordError
from firstword.training import processes

_IDENTITY, _LOCK = "run.json", ".lock"
_WORK = ("checkpoints/*/last.safetensors", "teacher", "model", "report.html", "runs/*")


@contextmanager
def claimed(out: Path, identity: dict[str, Any]) -> Iterator[None]:
    """Hold `out` for the run that `identity` describes: everything that its result depends on."""
    if not processes.all_agree(identity):
        raise FirstwordError("the processes differ in their data, teacher or settings; give each machine the same")
    if not processes.is_first():
        processes.barrier()
        yield
        return
    _holds_run(out, identity)
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FirstwordError(f"{out}: another firstword is running in it; wait, or choose another --out") from None
    try:
        if not _holds_run(out, identity):
            write_text(out / _IDENTITY, json.dumps(identity, indent=1))
        processes.barrier()
        yield
        processes.part()
    finally:
        lock.release()


def flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """A recipe by its dotted keys, as part of an identity."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def digest(utterances: Iterable[Utterance]) -> str:
    """A digest of a corpus, as part of a run's identity. It is unchanged by moving the corpus."""
    digested = Digest()
    for utterance in utterances:
        digested.add(utterance, utterance.path.stat().st_size)
    return str(digested)


def _holds_run(out: Path, identity: dict[str, Any]) -> bool:
    """True if the folder holds this run, False if it is free."""
    if not (out / _IDENTITY).is_file():
        if out.exists() and (not out.is_dir() or any(not child.name.startswith(".") for child in out.iterdir())):
            raise FirstwordError(f"{out}: it holds files that are not a firstword run; choose a new or empty --out")
        return False
    try:
        stored = dict(json.loads((out / _IDENTITY).read_bytes()))
    except (ValueError, TypeError):
        raise FirstwordError(
            f"{out}: its {_IDENTITY} is not firstword's, or is damaged; choose another --out"
        ) from None
    if not any(next(out.glob(work), None) for work in _WORK):
        return False  # a run that stopped before its first checkpoint, perhaps on a setting that is now corrected
    # Settings that a later release adds are absent from an older run, and do not make it another one.
    for key in ["command", *(key for key in identity if key in stored)]:
        if stored.get(key) != identity[key]:
            raise FirstwordError(
                f"{out}: it holds another run ({key} was {stored.get(key)}, and is now {identity[key]}); "
                "choose another --out"
            )
    return True
