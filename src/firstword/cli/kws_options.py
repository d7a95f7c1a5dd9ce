"""Options that `distill kws` and `teacher kws` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Train = Annotated[
    list[Path] | None,
    Option(metavar="DATA", help="A folder of recordings for each word, or Speech Commands. May repeat."),
]
Keywords = Annotated[
    str | None, Option(metavar="A,B", help="The words to spot. Recordings of others count as unknown.")
]
Valid = Annotated[Path | None, Option(metavar="DATA", help="Without it, the corpus's own split or a tenth of --train.")]
ValidNegatives = Annotated[
    list[Path] | None, Option(metavar="DATA", help="Sets the threshold. Without it, 40% of --negatives is held out.")
]
ValidNoise = Annotated[list[Path] | None, Option(metavar="DIR", help="Without it, 20% of --noise is held out.")]
Alignments = Annotated[Path | None, Option(metavar="CTM", help="Word times, to cut unknown words from --negatives.")]
RecipeName = Annotated[str, Option(metavar="NAME_OR_FILE", help="spotter, commands, plain, or a YAML file.")]
ENCODER_HELP = "an AST, Whisper or wav2vec2 model to fine-tune; the recipe's if not given."
