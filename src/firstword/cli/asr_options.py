"""Options that `distill asr` and `teacher asr` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Train = Annotated[
    list[Path] | None, Option(metavar="DATA", help="A corpus. May repeat. Without it, the recipe's is downloaded.")
]
Valid = Annotated[Path | None, Option(metavar="DATA", help="Without it, 5% of --train is held out.")]
RecipeName = Annotated[str, Option(metavar="NAME_OR_FILE", help="tiny, small, u2pp, another built-in, or a YAML file.")]
