"""Says which utterances a run left out, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from firstword.data.utterance import Utterance
from firstword.progress import note
from firstword.runtime.errors import FirstwordError

T = TypeVar("T")

UNREADABLE = "unreadable"


class LeftOut:
    """Counts utterances by the reason that they cannot be used."""

    def __init__(self, purpose: str, total: int) -> None:
        self._purpose = purpose
        self.total = total
        self._examples: dict[str, str] = {}
        self._seen: set[int] = set()
        self.counts: Counter[str] = Counter()
        self._reported = 0

    def add(self, utterance: Utterance, reason: str, detail: str | None = None) -> None:
        """Count an utterance, once. A reason's first `detail`, or else the utterance's id, is shown as its example."""
        if hash(utterance) not in self._seen:
            self._seen.add(hash(utterance))
            self.counts[reason] += 1
            self._examples.setdefault(reason, detail or utterance.id)

    def readable(
        self, utterances: Iterable[Utterance], read: Callable[[Utterance], T]
    ) -> Iterator[tuple[Utterance, T]]:
        """Each utterance with what `read` makes of it. Those whose audio it cannot read are counted instead."""
        for utterance in utterances:
            try:
                result = read(utterance)
            except FirstwordError as error:
                self.add(utterance, UNREADABLE, str(error))
            else:
                yield utterance, result

    def refusal(self, failed: int, tried: int) -> FirstwordError:
        """The error to raise when too many utterances cannot be used."""
        return FirstwordError(f"{failed} of {tried} {self._purpose} utterances cannot be used: {self._reasons}")

    @property
    def summary(self) -> str | None:
        count = self.counts.total()
        return f"left out {count} of {self.total} {self._purpose} utterances: {self._reasons}" if count else None

    def report(self) -> None:
        """Print the summary if more are left out than before, and raise if they are most of the corpus."""
        if self.counts.total() > self._reported:
            self._reported = self.counts.total()
            if 2 * self._reported > self.total:
                raise self.refusal(self._reported, self.total)
            note(self.summary or "", from_any_process=True)

    @property
    def _reasons(self) -> str:
        return "; ".join(f"{count} {reason} ({self._examples[reason]})" for reason, count in self.counts.items())
