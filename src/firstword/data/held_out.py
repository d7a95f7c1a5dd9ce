"""Chooses the part of a corpus to validate on."""

from __future__ import annotations

import random
import sqlite3
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing

from firstword.data.utterance import Utterance
from firstword.runtime.errors import FirstwordError

_SPEAKERS_TO_SPARE_ONE = 10
_SHARE, _MOST = 0.05, 1000


def hold_out(
    utterances: Sequence[Utterance], share: float = _SHARE, most: int = _MOST
) -> tuple[list[Utterance], list[Utterance]]:
    """The utterances to train on, and those that `held_rows` chooses to validate on."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE pool (row, speaker)")
        speakers = (None if each.speaker is None else hash(each.speaker) for each in utterances)
        database.executemany("INSERT INTO pool VALUES (?, ?)", enumerate(speakers))
        held = set(held_rows(database, share, most))
    return (
        [utterance for index, utterance in enumerate(utterances) if index not in held],
        [utterance for index, utterance in enumerate(utterances) if index in held],
    )


def held_rows(database: sqlite3.Connection, share: float = _SHARE, most: int = _MOST) -> list[int]:
    """Choose about `share` of the table `pool (row, speaker)` to validate on, and return their `row` values.

    The choice is the same every time, and of whole speakers where there are enough.
    It works in SQL so that a corpus of any size fits in memory.
    """
    counts = "SELECT count(*), count(speaker), count(DISTINCT speaker) FROM pool"
    total, named, speakers = database.execute(counts).fetchone()
    if total < 2:
        raise FirstwordError("one utterance is too few to both train and validate on: add audio, or give --valid")
    if named == total and speakers >= _SPEAKERS_TO_SPARE_ONE:
        key = "speaker"
        groups = speakers
        members = "speaker AS key, count(*) AS size FROM pool GROUP BY speaker ORDER BY min(row)"
    else:
        key = "row"
        groups = total
        members = "row AS key, 1 AS size FROM pool ORDER BY row"
    database.executescript(f"CREATE TEMP TABLE members AS SELECT {members}; CREATE TEMP TABLE held (key)")
    chosen = list(_chosen_groups(database, groups, total, min(total * share, most)))
    database.executemany("INSERT INTO held SELECT key FROM members WHERE rowid = ?", [(each,) for each in chosen])
    return [row for (row,) in database.execute(f"SELECT row FROM pool WHERE {key} IN held ORDER BY row")]


def _chosen_groups(database: sqlite3.Connection, groups: int, total: int, wanted: float) -> Iterator[int]:
    """A seeded choice of rows of `members`, until they hold enough. A main speaker is given away last."""
    order = array("I", range(1, groups + 1))
    random.Random(0).shuffle(order)
    for is_main in False, True:
        for group in order:
            if wanted <= 0:
                return
            (size,) = database.execute("SELECT size FROM members WHERE rowid = ?", (group,)).fetchone()
            if (size > total / 5) == is_main:
                wanted -= size
                yield group
