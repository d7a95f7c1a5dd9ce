"""Commands that train a keyword spotter or its teacher."""

from pathlib import Path
from typing import Annotated

from typer import Option

from firstword.cli.options import Changes, Json, Negatives, Noise, Out, Steps
from firstword.cli.printing import print_run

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
_ENCODER = "an AST, Whisper or wav2vec2 model to fine-tune; the recipe's if not given."


def distill_kws(
    out: Out,
    train: Train = None,
    keywords: Keywords = None,
    teacher: Annotated[str | None, Option(help=f"A folder from `teacher kws`, or {_ENCODER}")] = None,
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
    from firstword.data.keywords import parse_keywords
    from firstword.pipeline.kws_distill import distill_kws
    from firstword.pipeline.kws_job import KwsJob
    from firstword.pipeline.kws_sources import Sources
    from firstword.training.recipe_files import load_kws_recipe

    sources = Sources(
        train or (), valid, negatives or (), valid_negatives or (), noise or (), valid_noise or (), alignments
    )
    words = None if keywords is None else parse_keywords(keywords)
    job = KwsJob.read(load_kws_recipe(recipe, changes or (), steps), words, sources, out)
    print_run(out, distill_kws(job, teacher), as_json)


def teacher_kws(
    out: Out,
    train: Train = None,
    keywords: Keywords = None,
    model: Annotated[str | None, Option("--model", "--teacher", help=_ENCODER.replace("an ", "An ", 1))] = None,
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
    from firstword.data.keywords import parse_keywords
    from firstword.pipeline.kws_job import KwsJob
    from firstword.pipeline.kws_sources import Sources
    from firstword.pipeline.kws_teacher import train_kws_teacher
    from firstword.training.recipe_files import load_kws_recipe

    sources = Sources(
        train or (), valid, negatives or (), valid_negatives or (), noise or (), valid_noise or (), alignments
    )
    words = None if keywords is None else parse_keywords(keywords)
    job = KwsJob.read(load_kws_recipe(recipe, changes or (), steps), words, sources, out)
    print(f"teacher: {train_kws_teacher(job, model)}")
