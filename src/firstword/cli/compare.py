"""`firstword compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from firstword.cli.asr_options import Train, Valid
from firstword.cli.kws_options import Keywords, ValidNegatives, ValidNoise
from firstword.cli.options import Changes, Json, Negatives, Noise, Steps, refuse
from firstword.cli.printing import print_error, print_json, print_table, printable

Paths = list[Path] | None


def compare(
    recipe: Annotated[str, Argument(help="A built-in recipe, such as aishell1 or speech-commands-v2, or a YAML file.")],
    train: Train = None,
    valid: Valid = None,
    test: Annotated[Paths, Option(metavar="DATA", help="May repeat. The recipe's corpus has its own.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="compare-RECIPE if not given. It carries on there.")] = None,
    rows: Annotated[str | None, Option(metavar="A,B|FILE", help="Some of the rows, or a YAML file of others.")] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, max=100, help="For each main row.")] = 3,
    sweep_seeds: Annotated[int, Option(metavar="N", min=1, max=100, help="For each of the other rows.")] = 1,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="Runs at a time: one for each GPU, or else one.")
    ] = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="As for distill. Without it, one is trained for all rows.")
    ] = None,
    steps: Steps = None,
    changes: Changes = None,
    alignments: Annotated[
        Path | None, Option(metavar="CTM", help="Word times: of the test set, or for keywords of --negatives.")
    ] = None,
    keywords: Keywords = None,
    negatives: Negatives = None,
    valid_negatives: ValidNegatives = None,
    test_negatives: Annotated[Paths, Option(metavar="DATA", help="Speech for the test stream.")] = None,
    noise: Noise = None,
    valid_noise: ValidNoise = None,
    test_noise: Annotated[Paths, Option(metavar="DIR", help="Noise for the test stream.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, and read no data.")] = False,
    as_json: Json = False,
) -> None:
    """Train a paper's methods over several seeds. Writes DIR/results.md, DIR/results.json and plots."""
    from firstword.asr.student.recipe import StudentRecipe
    from firstword.comparison import output, run
    from firstword.comparison.keywords import KeywordStudy
    from firstword.comparison.plan import load_trainable, make_plan
    from firstword.comparison.recognition import RecognitionStudy
    from firstword.comparison.study import Study
    from firstword.kws.data.sources import Sources
    from firstword.kws.data.words import parse_keywords

    settings = load_trainable(recipe, changes or (), steps, has_keywords=bool(keywords))
    plan = make_plan(settings, rows, seeds, sweep_seeds)
    out = out or Path(f"compare-{Path(recipe).stem}")
    study: Study
    if isinstance(settings, StudentRecipe):
        refuse("a recogniser", negatives=negatives, valid_negatives=valid_negatives, test_negatives=test_negatives)
        refuse("a recogniser", noise=noise, valid_noise=valid_noise, test_noise=test_noise)
        study = RecognitionStudy(settings, train or (), valid, test or (), alignments, teacher, out)
    else:
        speech, sounds = (negatives or (), valid_negatives or ()), (noise or (), valid_noise or ())
        sources = Sources(train or (), valid, *speech, *sounds, alignments)
        words = parse_keywords(keywords) if keywords else None
        study = KeywordStudy(settings, words, sources, test or (), test_negatives or (), test_noise or (), teacher, out)
    if dry_run:
        listed = [{"run": each.folder, "steps": each.recipe.train.steps, "rows": list(each.rows)} for each in plan.runs]
        if as_json:
            for fields in listed:
                print_json(fields)
        else:
            lines = ([each.folder, str(each.recipe.train.steps), ", ".join(each.rows)] for each in plan.runs)
            print_table([["run", "steps", "rows"], *lines])
        return

    sections, failures = run.compare(study, plan, out, jobs)
    for name, section in sections.items():
        if as_json:
            print_json({"corpus": name} | section.as_json())
        else:
            print(printable(f"{name}: {section.caption} The baseline is {section.baseline}."))
            print_table([list(map(printable, cells)) for cells in output.table(section, study)])
            print()
    if sections and not as_json:
        print(f"tables and plots: {out / 'results.md'}")
    for failure in failures:
        print_error(failure)
    if failures:
        raise Exit(1)
