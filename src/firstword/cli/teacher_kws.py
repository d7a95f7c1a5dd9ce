"""`firstword teacher kws`."""

from typing import Annotated

from typer import Option

from firstword.cli.kws_options import (
    ENCODER_HELP,
    Alignments,
    Keywords,
    RecipeName,
    Train,
    Valid,
    ValidNegatives,
    ValidNoise,
)
from firstword.cli.options import Changes, Negatives, Noise, Out, Steps


def teacher_kws(
    out: Out,
    train: Train = None,
    keywords: Keywords = None,
    model: Annotated[
        str | None, Option("--model", "--teacher", metavar="MODEL", help=ENCODER_HELP.replace("an ", "An ", 1))
    ] = None,
    valid: Valid = None,
    negatives: Negatives = None,
    valid_negatives: ValidNegatives = None,
    noise: Noise = None,
    valid_noise: ValidNoise = None,
    alignments: Alignments = None,
    recipe: RecipeName = "spotter",
    steps: Steps = None,
    changes: Changes = None,
) -> None:
    """Fine-tune a pretrained encoder on keywords, to give to `distill kws` as --teacher DIR."""
    from firstword.kws.data.sources import Sources
    from firstword.kws.data.words import parse_keywords
    from firstword.kws.job import KwsJob
    from firstword.kws.recipe import load_kws_recipe
    from firstword.kws.teachers.run import train_kws_teacher

    sources = Sources(
        train or (), valid, negatives or (), valid_negatives or (), noise or (), valid_noise or (), alignments
    )
    words = None if keywords is None else parse_keywords(keywords)
    job = KwsJob.read(load_kws_recipe(recipe, changes or (), steps), words, sources, out)
    print(f"teacher: {train_kws_teacher(job, model)}")
