"""Turns a spotter's scores into detections: one for each time that a keyword is said."""

from __future__ import annotations

from collections.abc import Sequence


class Trigger:
    """The rule that decides from one stream's scores when a keyword is detected.

    It fires when the best keyword's score rises to the threshold, unless it fired within the refractory time. A score
    that stays high fires once. Time is counted in steps. A step at which no score reaches the threshold changes
    nothing, so it may be left out.
    """

    def __init__(self, threshold: float, refractory_steps: int) -> None:
        self.threshold, self._refractory_steps = threshold, refractory_steps
        self._fired_at = -refractory_steps
        self._high_at: dict[int, int] = {}

    def advance(self, step: int, scores: Sequence[float]) -> int | None:
        """The index of the keyword that fires at this step, if one does."""
        score = max(scores)
        if score < self.threshold:
            return None
        keyword = scores.index(score)
        rose = self._high_at.get(keyword) != step - 1
        self._high_at[keyword] = step
        if not rose or step - self._fired_at < self._refractory_steps:
            return None
        self._fired_at = step
        return keyword
