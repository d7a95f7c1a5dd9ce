"""How a run and its bundle name what they were made from."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any, Protocol


class TeacherIdentity(Protocol):
    """A teacher of either task, as far as a run records it: its name and its fingerprint."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...


def identity_of(teacher: TeacherIdentity | None) -> str | None:
    """The teacher's name and short fingerprint, as part of a run's identity."""
    return f"{teacher.name} [{teacher.fingerprint[:12]}]" if teacher else None


def how_made(teacher: TeacherIdentity | None, recipe: dict[str, Any], hardware: str, **data: float) -> dict[str, Any]:
    """A manifest's `made`: the teacher, recipe, hardware and versions. `data` says how much was trained on."""
    return {
        "teacher": teacher and {"name": teacher.name, "fingerprint": teacher.fingerprint},
        "recipe": recipe,
        **data,
        "hardware": hardware,
        "versions": {package: version(package) for package in ("firstword", "torch", "onnxruntime")},
    }
