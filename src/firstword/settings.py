"""The base class of recipes and network sizes."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator

from firstword.runtime.frozen import Frozen


class Settings(Frozen):
    """A recipe, or a section of one."""


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    return min(ends), max(ends)


Range = Annotated[tuple[float, float], AfterValidator(_ordered)]
"""Two ends, in either order."""
