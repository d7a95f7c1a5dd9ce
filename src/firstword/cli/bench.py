"""`firstword bench`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

import firstword
from firstword.cli.options import Json, Model, Precision, Threads
from firstword.cli.printing import print_json, print_table
from firstword.loading import bundle_folder


def bench(
    model: Model,
    streams: Annotated[
        list[int] | None,
        Option(metavar="N", min=1, max=4096, help="Live streams to step together. May repeat; 1 and 64 by default."),
    ] = None,
    steps: Annotated[int, Option(metavar="N", min=1, help="Steps to time.")] = 200,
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
