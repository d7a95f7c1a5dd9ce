"""The one error that a user's mistake raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class FirstwordError(ValueError):
    """The error for a user's mistake. Its message is one line: what was wrong, where, and what to do."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error enough to quote it in ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def first_problem(error: ValidationError) -> str:
    """Pydantic's first complaint, as `dotted.key: what is wrong`."""
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
