"""Keeps a teacher's outputs, so that it hears each clip once."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from firstword.asr.teachers.base import Teacher
from firstword.asr.teachers.posteriors import Posteriors
from firstword.asr.tokens import Tokenizer
from firstword.data.utterance import Clip
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Samples

_LOCK_TIMEOUT_S = 600  # many processes may be filling one file


class NotCached(Exception):
    """Raised by the copy that `TeacherOutputs.cached_only` gives, for a clip that the teacher has not heard."""


@dataclass
class _AbsentTeacher:
    """A stand-in for a teacher, with its identity and tokens but no model to run."""

    name: str
    fingerprint: str
    frame_samples: int
    tokenizer: Tokenizer

    def log_probs(self, samples: Samples) -> torch.Tensor:
        raise NotCached


class TeacherOutputs:
    """A teacher's posteriors: from an SQLite file where it has heard a clip before, or with no file, live.

    An entry's key is the teacher's fingerprint, the sound, its speed and `top_k`, so runs can share one file.
    Entries keep the teacher's own frame rate, and take `4 * top_k + 2` bytes a frame.
    """

    def __init__(self, teacher: Teacher, path: Path | None = None, top_k: int = 8) -> None:
        self.teacher = teacher
        self._path = path
        classes = len(teacher.tokenizer.tokens)
        self._top_k = min(top_k, classes)
        self._frame = np.dtype(
            [
                ("ids", "<u2" if classes <= 2**16 else "<u4", (self._top_k,)),
                ("log_probs", "<f2", (self._top_k,)),
                ("log_rest", "<f2"),
            ]
        )
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._explain_errors(), closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_S)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS posteriors (key TEXT PRIMARY KEY, frames BLOB)")

    def cached_only(self) -> TeacherOutputs:
        """A copy that only reads the cache. It holds no model, so that it can go to another process."""
        teacher = self.teacher
        return TeacherOutputs(
            _AbsentTeacher(teacher.name, teacher.fingerprint, teacher.frame_samples, teacher.tokenizer),
            self._path,
            self._top_k,
        )

    @cached_property
    def _database(self) -> sqlite3.Connection:
        """The connection to the cache, opened by the process that uses it."""
        assert self._path is not None
        return sqlite3.connect(self._path, timeout=_LOCK_TIMEOUT_S, isolation_level=None)

    def __call__(self, clip: Clip) -> Posteriors:
        if self._path is None:
            return Posteriors.of(self._run_teacher(clip))
        key = f"{self.teacher.fingerprint}/{clip.key}/{self._top_k}"
        with self._explain_errors():
            row = self._database.execute("SELECT frames FROM posteriors WHERE key = ?", (key,)).fetchone()
            if row is None:
                row = (self._pack(Posteriors.of(self._run_teacher(clip), self._top_k)),)
                self._database.execute("INSERT OR IGNORE INTO posteriors VALUES (?, ?)", (key, *row))
        return self._unpack(row[0])  # also after a miss, so that a resumed run sees the same numbers

    def _run_teacher(self, clip: Clip) -> torch.Tensor:
        """Run the teacher in its own precision, whatever the student around it runs in."""
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return self.teacher.log_probs(clip.samples)

    def _pack(self, posteriors: Posteriors) -> bytes:
        frames = np.empty(len(posteriors.ids), self._frame)
        for name, values in posteriors._asdict().items():
            frames[name] = values.numpy()
        return frames.tobytes()

    def _unpack(self, packed: bytes) -> Posteriors:
        frames = np.frombuffer(packed, self._frame)
        return Posteriors(
            torch.from_numpy(frames["ids"].astype(np.int64)),
            torch.from_numpy(frames["log_probs"].astype(np.float32)),
            torch.from_numpy(frames["log_rest"].astype(np.float32)),
        )

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise FirstwordError(f"{self._path}: cannot be used as the teacher's cache ({error})") from error
