"""`firstword teacher asr`."""

from firstword.cli.asr_options import RecipeName, Train, Valid
from firstword.cli.options import Changes, Out, Steps


def teacher_asr(
    out: Out,
    train: Train = None,
    valid: Valid = None,
    recipe: RecipeName = "small",
    steps: Steps = None,
    changes: Changes = None,
) -> None:
    """Train a non-streaming recogniser, to give to `distill asr` as --teacher DIR."""
    from firstword.asr.job import AsrJob
    from firstword.asr.recipe_files import load_recipe
    from firstword.asr.student.own_teacher import train_teacher

    job = AsrJob.read(load_recipe(recipe, changes or (), steps), train or [], valid, out, has_teacher=False)
    print(f"teacher: {train_teacher(job)}")
