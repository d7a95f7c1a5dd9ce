"""Commands that train a recogniser or its teacher."""

from pathlib import Path
from typing import Annotated

from typer import Option

from firstword.cli.options import Alignments, Changes, Json, Noise, Out, Steps, refuse
from firstword.cli.printing import print_run
from firstword.runtime.errors import FirstwordError

Train = Annotated[
    list[Path] | None, Option(metavar="DATA", help="A corpus. May repeat. Without it, the recipe's is downloaded.")
]
Valid = Annotated[Path | None, Option(metavar="DATA", help="Without it, 5% of --train is held out.")]
RecipeName = Annotated[str, Option(metavar="NAME_OR_FILE", help="tiny, small, u2pp, another built-in, or a YAML file.")]


def distill_asr(
    out: Out,
    train: Train = None,
    teacher: Annotated[
        str | None, Option(help="Ours, a WeNet folder or a transformers CTC model. Else one is trained.")
    ] = None,
    init: Annotated[
        Path | None, Option(metavar="DIR", help="A WeNet model to start from; also the teacher, unless one is named.")
    ] = None,
    valid: Valid = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="A built-in or a YAML file. small, or with --init, wenet.")
    ] = None,
    steps: Steps = None,
    changes: Changes = None,
    noise: Noise = None,
    alignments: Alignments = None,
    as_json: Json = False,
) -> None:
    """Distil a streaming recogniser. Writes DIR/model and DIR/report.html.

    With --recipe convert, a Parakeet --teacher itself is made to stream, and the audio needs no transcripts.
    """
    from firstword.pipeline.job import Job
    from firstword.training.recipe import Recipe
    from firstword.training.recipe_files import load_asr_recipe

    recipe, train = recipe or ("wenet" if init else "small"), train or []
    settings = load_asr_recipe(recipe, changes or (), steps)
    if isinstance(settings, Recipe):
        from firstword.pipeline.distill import distill

        if noise:
            raise FirstwordError(f"--noise applies only to a conversion, and recipe {recipe} trains a new student")
        job = Job.read(settings, train, valid, out, has_teacher=bool(teacher or init))
        results = distill(job, teacher, alignments, init=init)
    else:
        from firstword.pipeline.convert import convert

        refuse("a conversion", init=init)
        if not teacher:
            raise FirstwordError(f"recipe {recipe} converts a model: name it, as in --teacher nvidia/parakeet-ctc-0.6b")
        results = convert(Job.read(settings, train, valid, out, has_teacher=True), teacher, noise or (), alignments)
    print_run(out, results, as_json)


def teacher_asr(
    out: Out,
    train: Train = None,
    valid: Valid = None,
    recipe: RecipeName = "small",
    steps: Steps = None,
    changes: Changes = None,
) -> None:
    """Train a non-streaming recogniser, to give to `distill asr` as --teacher DIR."""
    from firstword.pipeline.job import Job
    from firstword.pipeline.teacher import train_teacher
    from firstword.training.recipe_files import load_recipe

    job = Job.read(load_recipe(recipe, changes or (), steps), train or [], valid, out, has_teacher=False)
    print(f"teacher: {train_teacher(job)}")
