"""`firstword export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from firstword.cli.options import Model
from firstword.loading import source_folder


def export(
    model: Model,
    to: Annotated[Literal["sherpa-onnx"], Option(help="The runtime to export for.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Write a bundle's first pass for another runtime."""
    from firstword.asr.student.sherpa import export_sherpa

    chunk, left, *_ = export_sherpa(source_folder(model), out)
    print(
        f"Load it in {to} with:\n"
        f"OnlineRecognizer.from_wenet_ctc(tokens={str(out / 'tokens.txt')!r}, model={str(out / 'model.int8.onnx')!r}, "
        f"chunk_size={chunk}, num_left_chunks={left // chunk})"
    )
