"""Reads a training corpus into an index. A large one's is kept, so that the next start does not read it again."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path

from filelock import FileLock

from firstword.data.corpus import open_corpus
from firstword.data.index import Corpus, Entry, Index, build_index, store_facts
from firstword.data.left_out import LeftOut
from firstword.data.sound_digest import sound_digest
from firstword.data.utterance import Utterance
from firstword.files import corpus_cache, staged
from firstword.progress import note
from firstword.runtime.errors import FirstwordError
from firstword.training.run_folder import digest

KEPT_FROM = 50_000

Select = Callable[[Iterable[Utterance], LeftOut], Iterator[Entry]]


def prepare(paths: Sequence[Path], valid: Collection[Utterance] | None, select: Select, settings: str) -> Index:
    """The index of the training corpora at `paths`. `settings` are all that `select` depends on."""
    readings = [open_corpus(path, "train") for path in paths]
    utterances = chain.from_iterable(reading.utterances for reading in readings)
    place = [path.resolve() for path in paths], Path.cwd()  # a list's paths may be relative to either
    file = corpus_cache((place, settings, valid and digest(valid)), ".sqlite")
    first = [] if file.exists() else list(islice(utterances, KEPT_FROM))
    if not file.exists() and len(first) < KEPT_FROM:
        return _fill(sqlite3.connect(":memory:"), first, valid, select, "")

    stamp = hashlib.sha256(version("firstword").encode())
    for part in chain.from_iterable(reading.files for reading in readings):
        status = part.stat() if part.exists() else None
        stamp.update(repr((str(part), status and (status.st_size, status.st_mtime_ns))).encode())
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(file.with_suffix(".lock")):  # of a machine's processes, one prepares and the others wait
            if file.exists():
                index = Index(database := sqlite3.connect(file))
                if index.facts.stamp == stamp.hexdigest():
                    note(f"the corpus was prepared before; to have its audio checked again, delete {file}")
                    if index.facts.left_out:
                        note(index.facts.left_out)
                    return index
                database.close()  # Windows cannot write over an open file
            note(f"preparing the corpus, once, in {file}")
            with staged(file) as stage, closing(sqlite3.connect(stage)) as database:
                _fill(database, chain(first, utterances), valid, select, stamp.hexdigest())
            return Index(sqlite3.connect(file))
    except sqlite3.Error as error:
        raise FirstwordError(
            f"{file}: the corpus's index cannot be used ({error}); delete it, or free space"
        ) from error


def _fill(
    database: sqlite3.Connection,
    utterances: Iterable[Utterance],
    valid: Collection[Utterance] | None,
    select: Select,
    stamp: str,
) -> Index:
    left_out = LeftOut("training", 0)
    facts = build_index(database, select(utterances, left_out), valid)
    sound = sound_digest(entry.utterance for entry in Corpus(database, "train"))
    store_facts(database, facts.model_copy(update={"stamp": stamp, "left_out": left_out.summary, "sound": sound}))
    return Index(database)
