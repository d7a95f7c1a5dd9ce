"""Commands that measure, describe or convert a bundle."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import firstword
from firstword.cli.options import Alignments, Json, Model, Precision, Threads
from firstword.cli.printing import print_json, print_results, print_table, printable
from firstword.loading import bundle_folder


def evaluate(
    model: Model,
    data: Annotated[Path, Argument(help="A corpus with transcripts.")],
    alignments: Alignments = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    teacher: Annotated[str | None, Option(help="Score this teacher too. A report finds the run's own.")] = None,
    precision: Precision = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Measure error rates and delay through the runtime, live and rescored."""
    from firstword.pipeline.evaluate import evaluate_corpus

    loaded = firstword.load(model, threads=threads, precision=precision)
    results = evaluate_corpus(loaded, data, alignments, teacher, report)
    if as_json:
        print_json(results.summary())
    else:
        print_results(results)


def export(
    model: Model,
    to: Annotated[Literal["sherpa-onnx"], Option(help="The runtime to export for.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Write a bundle's first pass for another runtime."""
    from firstword.export.sherpa import export_sherpa

    chunk, left = export_sherpa(bundle_folder(model), out)
    print(
        f"Load it in {to} with:\n"
        f"OnlineRecognizer.from_wenet_ctc(tokens={str(out / 'tokens.txt')!r}, model={str(out / 'model.int8.onnx')!r}, "
        f"chunk_size={chunk}, num_left_chunks={left // chunk})"
    )


def info(model: Model, as_json: Json = False) -> None:
    """Describe a bundle."""
    from firstword.runtime.bundle import read_manifest

    manifest = read_manifest(bundle_folder(model))
    facts = {
        "task": manifest.task,
        "parameters": manifest.parameters,
        "chunk_ms": manifest.timing.chunk_ms,
        "lookahead_ms": manifest.lookahead_ms,
        "left_context_ms": manifest.timing.left_context_ms,
        "tokens": len(manifest.tokens),
        "rescoring": manifest.rescoring,
        "precision": manifest.precision,
        "teacher": (manifest.made.get("teacher") or {}).get("name"),
    }
    precisions = manifest.made.get("precisions", {})
    if as_json:
        print_json(facts | {"precisions": precisions, "licences": manifest.licences})
        return
    lines = [*facts.items(), *(("licence", licence) for licence in manifest.licences)]
    for name, row in precisions.items():
        lines.append((name, f"validation WER {row['wer']:.1%}, step {row['step_ms_1']:.2f} ms, when it was made"))
    for name, value in lines:
        print(printable(f"{name:16} {value}"))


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
    """Time a step, audio in to text out, and count live streams per core."""
    from firstword.evaluation.speed import measure_speed

    rows = [["precision", "streams", "step P50", "step P99", "streams per core"]]
    for name in [precision] if precision else ("int8", "float32"):
        loaded = firstword.load(model, threads=threads, precision=name)
        for count in streams or (1, 64):
            speed = measure_speed(loaded, count, steps)
            times = [f"{speed.step_ms_p50:.2f} ms", f"{speed.step_ms_p99:.2f} ms"]
            rows.append([name, str(count), *times, f"{speed.streams_per_core:.0f}"])
            if as_json:
                print_json({"precision": name, "threads": threads} | asdict(speed))
    if not as_json:
        print_table(rows)
