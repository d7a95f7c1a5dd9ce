"""`firstword spot`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

from typer import Option

from firstword.cli.inputs import Input, listen, open_inputs, played
from firstword.cli.options import MODEL_HELP, Audio, Channel, Json, Mic, RawRate, Threads, Threshold, Track
from firstword.cli.printing import print_json, printable
from firstword.loading import bundle_folder
from firstword.runtime.events import Detection


def spot(
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help=MODEL_HELP)],
    audio: Audio = None,
    mic: Mic = False,
    raw_rate: RawRate = None,
    track: Track = None,
    channel: Channel = None,
    threshold: Threshold = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Find keywords in files, a pipe or the microphone. Each is printed as it fires: time, keyword and score."""
    from firstword.runtime.kws.spotter import Spotter

    inputs = open_inputs(audio, mic, raw_rate, track, channel)
    spotter = Spotter(bundle_folder(model), threads)
    listen(
        inputs,
        lambda source: played(spotter.stream(threshold=threshold), source),
        _print_json if as_json else _print_lines,
    )


def _print_lines(source: Input, detections: Iterator[Detection]) -> None:
    for found in detections:
        print(f"{source.prefix}{found.time:.2f}\t{printable(found.keyword)}\t{found.score:.3f}", flush=True)


def _print_json(source: Input, detections: Iterator[Detection]) -> None:
    """One object for a file. Live input gives one for each detection, or an empty one if there is none."""
    printed = False
    for group in ([found] for found in detections) if source.is_live else [list(detections)]:
        print_json({"audio": source.name, "detections": [asdict(found) for found in group]})
        printed = True
    if not printed:
        print_json({"audio": source.name, "detections": []})
