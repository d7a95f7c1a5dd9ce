"""How a command's help looks: an example at its end, and words in place of Python's types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

_PLACEHOLDERS = {"int": "N", "float": "X"}


class _Command(TyperCommand):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for parameter in self.params:
            is_argument = parameter.param_type_name == "argument"
            if parameter.metavar is None and not getattr(parameter, "is_flag", False):
                if not hasattr(parameter.type, "choices"):
                    placeholder = None if is_argument else _PLACEHOLDERS.get(parameter.type.name.split()[0])
                    parameter.metavar = placeholder or str(parameter.name).upper()


def add_command(app: typer.Typer, name: str, function: Callable[..., None], summary: str, example: str) -> None:
    """`summary` is its line in the list of commands."""
    app.command(name, cls=_Command, short_help=summary, epilog=f"\b\nExample:\n  firstword {example}")(function)
