"""`firstword align`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def align(
    data: Annotated[list[Path], Argument(help="Corpora. Of one with several splits, the test split is read.")],
    teacher: Annotated[
        str, Option(metavar="MODEL", help="An offline CTC model: ours, a WeNet folder, or one from transformers.")
    ],
    out: Annotated[Path, Option(metavar="CTM", help="The file to write.")],
) -> None:
    """Estimate word times with an offline model, for --alignments."""
    from firstword.asr.align import align_corpora

    print(f"aligned {align_corpora(data, teacher, out)} utterances: {out}")
