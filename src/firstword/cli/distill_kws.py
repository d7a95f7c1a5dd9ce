"""`firstword distill kws`."""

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
from firstword.cli.options import Changes, Json, Negatives, Noise, Out, Steps
from firstword.cli.printing import print_run


def distill_kws(
    out: Out,
    train: Train = None,
    keywords: Keywords = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help=f"A folder from `teacher kws`, or {ENCODER_HELP}")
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
    as_json: Json = False,
) -> None:
    """Distil a keyword spotter, and calibrate it. Writes DIR/model and DIR/report.html.

    Without --negatives, Mini LibriSpeech is downloaded.
    """
    from firstword.kws.data.sources import Sources
    from firstword.kws.data.words import parse_keywords
    from firstword.kws.job import KwsJob
    from firstword.kws.recipe import load_kws_recipe
    from firstword.kws.run import distill_kws

    sources = Sources(
        train or (), valid, negatives or (), valid_negatives or (), noise or (), valid_noise or (), alignments
    )
    words = None if keywords is None else parse_keywords(keywords)
    job = KwsJob.read(load_kws_recipe(recipe, changes or (), steps), words, sources, out)
    print_run(out, distill_kws(job, teacher), as_json)
