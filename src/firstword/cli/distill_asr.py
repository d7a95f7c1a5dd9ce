"""`firstword distill asr`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from firstword.cli.asr_options import Train, Valid
from firstword.cli.options import Alignments, Changes, Json, Noise, Out, Steps, refuse
from firstword.cli.printing import print_run
from firstword.runtime.errors import FirstwordError


def distill_asr(
    out: Out,
    train: Train = None,
    teacher: Annotated[
        str | None,
        Option(metavar="MODEL", help="Ours, a WeNet folder or a transformers CTC model. Else one is trained."),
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
    rooms: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Measured impulse responses, for a conversion. May repeat.")
    ] = None,
    alignments: Alignments = None,
    as_json: Json = False,
) -> None:
    """Distil a streaming recogniser. Writes DIR/model and DIR/report.html.

    With --recipe convert, a Parakeet --teacher itself is made to stream, and the audio needs no transcripts.
    """
    from firstword.asr.job import AsrJob
    from firstword.asr.recipe_files import load_asr_recipe
    from firstword.asr.student.recipe import StudentRecipe

    recipe = recipe or ("wenet" if init else "small")
    train = train or []
    settings = load_asr_recipe(recipe, changes or (), steps)
    if isinstance(settings, StudentRecipe):
        from firstword.asr.student.run import distill

        if given := "--noise" if noise else "--rooms" if rooms else None:
            raise FirstwordError(f"{given} applies only to a conversion, and recipe {recipe} trains a new student")
        job = AsrJob.read(settings, train, valid, out, has_teacher=bool(teacher or init))
        results = distill(job, teacher, alignments, init=init)
    else:
        from firstword.asr.convert.families import family_of
        from firstword.asr.convert.run import convert
        from firstword.training.recipe_files import read_recipe

        refuse("a conversion", init=init)
        if not teacher:
            raise FirstwordError(
                f"recipe {recipe} converts a model: name it, as in --teacher nvidia/parakeet-tdt-0.6b-v3"
            )
        settings = read_recipe(type(settings), recipe, changes or (), steps, family_of(teacher).recipe_defaults)
        conversion = AsrJob.read(settings, train, valid, out, has_teacher=True)
        results = convert(conversion, teacher, noise or (), alignments, rooms or ())
    print_run(out, results, as_json)
