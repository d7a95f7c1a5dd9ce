"""`firstword evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import firstword
from firstword.cli.options import Alignments, Json, Model, Negatives, Noise, Precision, Threads, Threshold, refuse
from firstword.cli.printing import print_json, print_kws_results, print_results


def evaluate(
    model: Model,
    data: Annotated[Path, Argument(help="A corpus with transcripts, or a folder of recordings for each word.")],
    alignments: Alignments = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="Score this teacher too. A report finds the run's own.")
    ] = None,
    language: Annotated[
        str | None, Option(metavar="CODE", help="Hold the model to it, and normalise the texts for it.")
    ] = None,
    normalise: Annotated[
        bool,
        Option(help="Score by Whisper's normaliser, as leaderboards do. Else only case and punctuation are ignored."),
    ] = True,
    negatives: Negatives = None,
    noise: Noise = None,
    snr: Annotated[
        float | None, Option(metavar="DB", min=-30, max=100, help="Of the words in the stream; else 10 to 30.")
    ] = None,
    threshold: Threshold = None,
    precision: Precision = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Measure errors and delay through the runtime: a recogniser's, or a spotter's on a continuous stream."""
    from firstword.runtime.kws.spotter import Spotter

    loaded = firstword.load(model, threads=threads, precision=precision)
    if isinstance(loaded, Spotter):
        from firstword.kws.evaluation.run import evaluate_spotter

        refuse("a keyword spotter", alignments=alignments, teacher=teacher, language=language)
        spotted = evaluate_spotter(loaded, data, negatives or (), noise or (), snr, threshold, report)
        return print_json(spotted.summary()) if as_json else print_kws_results(spotted)

    from firstword.asr.evaluation.run import evaluate_corpus

    refuse("a recogniser", negatives=negatives, noise=noise, snr=snr, threshold=threshold)
    results = evaluate_corpus(loaded, data, alignments, teacher, report, language, normalise)
    return print_json(results.summary()) if as_json else print_results(results)
