"""Says which utterances a run left out, and why."""

from __future__ import annotations

from collections import defaultdict

from firstword.data.utterance import Utterance
from firstword.progress import note
from firstword.runtime.errors import FirstwordError

UNREADABLE = "unreadable"


class LeftOut:
    """Counts utterances by the reason that they cannot be used."""

    def __init__(self, purpose: str, total: int) -> None:
        self._purpose, self._total = purpose, total
        self._examples: dict[str, str] = {}
        self._reasons: dict[Utterance, str] = {}
        self._reported = 0

    def add(self, utterance: Utterance, reason: str, detail: str | None = None) -> None:
        self._reasons[utterance] = reason
        self._examples.setdefault(reason, detail or utterance.id)

    @property
    def counts(self) -> dict[str, int]:
        counts: dict[str, int] = defaultdict(int)
        for reason in self._reasons.values():
            counts[reason] += 1
        return dict(counts)

    def report(self) -> None:
        """Say so if there are more than before, and stop if they are most of the corpus."""
        if len(self._reasons) == self._reported:
            return
        self._reported = len(self._reasons)
        reasons = "; ".join(f"{count} {reason} ({self._examples[reason]})" for reason, count in self.counts.items())
        summary = f"{self._reported} of {self._total} {self._purpose} utterances"
        if 2 * self._reported > self._total:
            raise FirstwordError(f"{summary} cannot be used: {reasons}")
        note(f"left out {summary}: {reasons}")
