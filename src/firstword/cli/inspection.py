"""Commands that measure, describe or convert a bundle."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import firstword
from firstword.cli.options import Alignments, Json, Model, Negatives, Noise, Precision, Threads, Threshold, refuse
from firstword.cli.printing import print_json, print_kws_results, print_results, print_table, printable
from firstword.loading import bundle_folder, source_folder


def evaluate(
    model: Model,
    data: Annotated[Path, Argument(help="A corpus with transcripts, or a folder of recordings for each word.")],
    alignments: Alignments = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    teacher: Annotated[str | None, Option(help="Score this teacher too. A report finds the run's own.")] = None,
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
    from firstword.runtime.spotter import Spotter

    loaded = firstword.load(model, threads=threads, precision=precision)
    if isinstance(loaded, Spotter):
        from firstword.pipeline.kws_evaluate import evaluate_spotter

        refuse("a keyword spotter", alignments=alignments, teacher=teacher)
        spotted = evaluate_spotter(loaded, data, negatives or (), noise or (), snr, threshold, report)
        return print_json(spotted.summary()) if as_json else print_kws_results(spotted)

    from firstword.pipeline.evaluate import evaluate_corpus

    refuse("a recogniser", negatives=negatives, noise=noise, snr=snr, threshold=threshold)
    results = evaluate_corpus(loaded, data, alignments, teacher, report)
    return print_json(results.summary()) if as_json else print_results(results)


def export(
    model: Model,
    to: Annotated[Literal["sherpa-onnx"], Option(help="The runtime to export for.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Write a bundle's first pass for another runtime."""
    from firstword.export.sherpa import export_sherpa

    chunk, left, _ = export_sherpa(source_folder(model), out)
    print(
        f"Load it in {to} with:\n"
        f"OnlineRecognizer.from_wenet_ctc(tokens={str(out / 'tokens.txt')!r}, model={str(out / 'model.int8.onnx')!r}, "
        f"chunk_size={chunk}, num_left_chunks={left // chunk})"
    )


def info(model: Model, as_json: Json = False) -> None:
    """Describe a bundle."""
    from firstword.runtime.bundle import KwsManifest, read_manifest

    manifest = read_manifest(source_folder(model))
    facts: dict[str, Any] = {
        "task": manifest.task,
        "parameters": manifest.parameters,
        "chunk_ms": manifest.timing.chunk_ms,
        "lookahead_ms": manifest.lookahead_ms,
        "left_context_ms": manifest.timing.left_context_ms,
    }
    details: dict[str, Any]
    if isinstance(manifest, KwsManifest):
        facts |= manifest.model_dump(include={"keywords", "threshold", "macs_per_second"})
        details = manifest.model_dump(include={"calibration"})
        notes = [
            (
                f"{row.false_alarms_per_hour:g} FA/h",
                f"threshold {row.threshold:g}{'' if row.supported else ', unsupported'}",
            )
            for row in (manifest.calibration.thresholds if manifest.calibration else [])
        ] + ([("note", manifest.warning)] if manifest.warning else [])
    else:
        facts |= {"tokens": len(manifest.tokens), "rescoring": manifest.rescoring}
        details = {"precisions": manifest.made.get("precisions", {})}
        notes = [
            (name, f"validation WER {row['wer']:.1%}, step {row['step_ms_1']:.2f} ms, when it was made")
            for name, row in details["precisions"].items()
        ]
    facts |= {"precision": manifest.precision, "teacher": (manifest.made.get("teacher") or {}).get("name")}
    if as_json:
        print_json(facts | details | {"licences": manifest.licences})
        return
    lines = [*facts.items(), *(("licence", licence) for licence in manifest.licences), *notes]
    for name, value in lines:
        print(printable(f"{name:16} {', '.join(value) if isinstance(value, list) else value}"))


def bench(
    model: Model,
    streams: Annotated[
        list[int] | None,
        Option(min=1, max=4096, help="Live streams to step together. May repeat; 1 and 64 by default."),
    ] = None,
    steps: Annotated[int, Option(min=1, help="Steps to time.")] = 200,
    precision: Precision = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Time a step, audio in to events out, and count live streams per core."""
    from firstword.evaluation.speed import measure_speed
    from firstword.runtime.bundle import precisions

    rows = [["precision", "engine", "streams", "step P50", "step P99", "streams per core"]]
    for name in [precision] if precision else precisions(bundle_folder(model)) or ["int8"]:
        loaded = firstword.load(model, threads=threads, precision=name)
        for count in streams or (1, 64):
            speed = measure_speed(loaded, count, steps)
            times = [f"{speed.step_ms_p50:.3g} ms", f"{speed.step_ms_p99:.3g} ms"]
            rows.append([name, loaded.engine.name, str(count), *times, f"{speed.streams_per_core:.0f}"])
            if as_json:
                print_json({"precision": name, "engine": loaded.engine.name, "threads": threads} | asdict(speed))
    if not as_json:
        print_table(rows)
