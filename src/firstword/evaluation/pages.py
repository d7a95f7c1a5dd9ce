"""Writes a report of either task as one HTML page that needs no other file and no network."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import jinja2

from firstword.files import write_text
from firstword.runtime.errors import FirstwordError

_MARK = '<meta name="generator" content="firstword">'
"""Tells a report, which may be written over, from any other file."""


def write_page(path: Path, template: Path, **values: Any) -> None:
    """Fill a Jinja template, which may extend `page.html.jinja`."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    write_text(path, pages.get_template(template.name).render(mark=_MARK, **values))


def check_report_path(path: Path | None) -> None:
    """Refuse a path that holds anything but an earlier report or an empty file."""
    if path is None or not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if not (head := file.read(1000)) or _MARK.encode() in head:
                return
    raise FirstwordError(f"{path}: it exists and is not a firstword report; choose another --report")


def read_extra(path: Path) -> Any:
    """A JSON file that a bundle may hold for its report, or None."""
    return json.loads(path.read_bytes()) if path.is_file() else None
