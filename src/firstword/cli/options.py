"""Arguments that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

MODEL_HELP = "A bundle's folder, or a Hugging Face repo id."

Model = Annotated[str, Argument(help=MODEL_HELP)]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Threads = Annotated[int, Option(min=1, max=256, help="Threads for the model.")]
Precision = Annotated[Literal["int8", "float32"] | None, Option(help="The bundle's own choice if not given.")]
Alignments = Annotated[Path | None, Option(metavar="CTM", help="Word times to measure delay against.")]
