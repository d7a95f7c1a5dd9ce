"""A training corpus in SQLite, split and numbered, so that its size costs no memory."""

from __future__ import annotations

import hashlib
import json
import marshal
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from firstword.data.held_out import held_rows
from firstword.data.utterance import Utterance


class Entry(NamedTuple):
    """An utterance of an indexed corpus, with its duration and the size of its file."""

    utterance: Utterance
    seconds: float
    file_bytes: int = 0
    piece: int = 0
    """Counts from 1 along a long recording that was cut up, and so lost its transcript."""


class CorpusTotals(BaseModel):
    """Totals and other facts about an index's training split, found once and stored with it."""

    seconds: float = 0.0
    digest: str = ""
    """The digest of the utterances that were not cut up."""
    sound: str = ""
    """The digest of what the files hold."""
    transcribed: int = 0
    pieces: int = 0
    cut_recordings: int = 0
    shared: int = 0
    """Validation utterances that are also trained on."""
    alphabet: list[str] = []
    """Transcripts that hold every character between them."""
    stamp: str = ""
    left_out: str | None = None


class Digest:
    """A running hash that names a list of utterances. It is unchanged by moving them."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256(b"[")
        self._count = 0

    def add(self, utterance: Utterance, file_bytes: int) -> None:
        fields = utterance.id, utterance.text, utterance.start_s, utterance.end_s, file_bytes
        self._hash.update(f"{', ' if self._count else ''}{fields!r}".encode())
        self._count += 1

    def __str__(self) -> str:
        whole = self._hash.copy()
        whole.update(b"]")
        return f"{self._count} utterances [{whole.hexdigest()[:12]}]"


class Corpus(Sequence[Entry]):
    """One split of an index, as a sequence that is read from SQLite an entry at a time."""

    def __init__(self, database: sqlite3.Connection, table: str) -> None:
        self._database = database
        self._select = f"SELECT entry FROM {table} CROSS JOIN listed ON listed.rowid = {table}.row"
        self._nth = f"{self._select} WHERE {table}.rowid = ?"
        self._in_order = f"{self._select} ORDER BY {table}.rowid"
        (self._count,) = database.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Entry:  # type: ignore[override]  # it takes no slices
        return _unpack(*self._database.execute(self._nth, (index + 1,)).fetchone())

    def __iter__(self) -> Iterator[Entry]:
        return (_unpack(blob) for (blob,) in self._database.execute(self._in_order))


class Index:
    """An indexed corpus: its training and validation splits, and its facts.

    `whole` is the training split without the pieces that were cut from long recordings.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self.train, self.whole, self.valid = (Corpus(database, table) for table in ("train", "whole", "valid"))
        self.facts = CorpusTotals.model_validate(json.loads(*database.execute("SELECT * FROM facts").fetchone()))


def build_index(
    database: sqlite3.Connection, entries: Iterable[Entry], valid: Collection[Utterance] | None
) -> CorpusTotals:
    """Fill an empty database, up to `store_facts`. With no `valid`, a part is held out."""
    database.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE listed (entry, same, speaker, piece)"
    )
    database.executemany("INSERT INTO listed VALUES (?, ?, ?, ?)", map(_pack, entries))
    database.executescript("""
        CREATE TEMP TABLE kept AS SELECT min(rowid) AS row, speaker, piece FROM listed GROUP BY same ORDER BY 1;
        CREATE TABLE valid (row INTEGER);
    """)
    if valid is None:
        _hold_out(database)
    database.executescript("""
        CREATE TABLE train AS SELECT row FROM kept WHERE row NOT IN valid ORDER BY kept.rowid;
        CREATE TABLE whole AS SELECT row FROM kept WHERE row NOT IN valid AND NOT piece ORDER BY kept.rowid;
    """)
    return _gather_facts(Corpus(database, "train"), valid or ())


def store_facts(database: sqlite3.Connection, facts: CorpusTotals) -> None:
    database.execute("CREATE TABLE facts AS SELECT ?", (json.dumps(facts.model_dump()),))
    database.commit()


def _hold_out(database: sqlite3.Connection) -> None:
    """Fill the table `valid` from the whole utterances, which have transcripts, unless most recordings were cut."""
    whole, cut = database.execute("SELECT total(piece = 0), total(piece = 1) FROM kept").fetchone()
    condition = "NOT piece" if whole >= max(cut, 2) else "true"
    database.execute(f"CREATE TEMP VIEW pool AS SELECT row, speaker FROM kept WHERE {condition}")
    database.executemany("INSERT INTO valid VALUES (?)", [(row,) for row in held_rows(database)])


def _gather_facts(train: Corpus, valid: Collection[Utterance]) -> CorpusTotals:
    seconds, transcribed = 0.0, 0
    digest = Digest()
    alphabet = []
    seen = set[str]()
    sources = {utterance.source for utterance in valid}
    shared = set()
    pieces = Counter[int]()
    starts = {(utterance.start_s, utterance.path.stat().st_size) for utterance in valid}  # resolving a path is slow
    for utterance, length, file_bytes, piece in train:
        seconds += length
        transcribed += utterance.text is not None
        pieces[min(piece, 2)] += 1
        if not piece:
            digest.add(utterance, file_bytes)
        if utterance.text and not seen.issuperset(text := unicodedata.normalize("NFKC", utterance.text)):
            seen.update(text)
            alphabet.append(utterance.text)
        if (utterance.start_s, file_bytes) in starts and utterance.source in sources:
            shared.add(utterance.source)
    counts = {"pieces": pieces[1] + pieces[2], "cut_recordings": pieces[1], "shared": len(shared)}
    totals = CorpusTotals(seconds=seconds, digest=str(digest), transcribed=transcribed, alphabet=alphabet)
    return totals.model_copy(update=counts)


def _pack(entry: Entry) -> tuple[bytes, int, int | None, int]:
    each = entry.utterance
    fields = each.id, str(each.path), each.text, each.speaker, each.start_s, each.end_s, each.member, each.channel
    speaker = None if each.speaker is None else hash(each.speaker)
    return marshal.dumps((fields, *entry[1:])), hash(fields), speaker, entry.piece


_path = lru_cache(4096)(Path)


def _unpack(blob: bytes) -> Entry:
    (name, path, *rest), *measures = marshal.loads(blob)
    return Entry(Utterance(name, _path(path), *rest), *measures)
