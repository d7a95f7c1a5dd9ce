"""Commands that train a recogniser or its teacher."""

from pathlib import Path
from typing import Annotated

from typer import Option

from firstword.cli.options import Alignments, Changes, Json, Noise, Out, Steps
from firstword.cli.printing import print_json, print_results
from firstword.runtime.errors import FirstwordError

Train = Annotated[
    list[Path], Option(metavar="DATA", help="A folder of audio, LibriSpeech, AISHELL-1 or a data.list. May repeat.")
]
Valid = Annotated[Path | None, Option(metavar="DATA", help="Without it, 5% of --train is held out.")]
RecipeName = Annotated[str, Option(metavar="NAME_OR_FILE", help="tiny, small, u2pp, another built-in, or a YAML file.")]


def distill_asr(
    train: Train,
    out: Out,
    teacher: Annotated[
        str | None, Option(help="One of ours, or a transformers CTC model. Without it, one is trained first.")
    ] = None,
    valid: Valid = None,
    recipe: RecipeName = "small",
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

    settings = load_asr_recipe(recipe, changes or (), steps)
    if isinstance(settings, Recipe):
        from firstword.pipeline.distill import distill

        if noise:
            raise FirstwordError(f"--noise applies only to a conversion, and recipe {recipe} trains a new student")
        results = distill(Job.read(settings, train, valid, out, has_teacher=bool(teacher)), teacher, alignments)
    else:
        from firstword.pipeline.convert import convert

        if not teacher:
            raise FirstwordError(f"recipe {recipe} converts a model: name it, as in --teacher nvidia/parakeet-ctc-0.6b")
        results = convert(Job.read(settings, train, valid, out, has_teacher=True), teacher, noise or (), alignments)
    if as_json:
        print_json({"model": str(out / "model"), "report": str(out / "report.html")} | results.summary())
    else:
        print_results(results)
        print(f"\nmodel:  {out / 'model'}\nreport: {out / 'report.html'}")


def teacher_asr(
    train: Train,
    out: Out,
    valid: Valid = None,
    recipe: RecipeName = "small",
    steps: Steps = None,
    changes: Changes = None,
) -> None:
    """Train a non-streaming recogniser, to give to `distill asr` as --teacher DIR."""
    from firstword.pipeline.job import Job
    from firstword.pipeline.teacher import train_teacher
    from firstword.training.recipe_files import load_recipe

    job = Job.read(load_recipe(recipe, changes or (), steps), train, valid, out, has_teacher=False)
    print(f"teacher: {train_teacher(job)}")
