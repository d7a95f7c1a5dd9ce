"""`firstword transcribe`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from firstword.cli.inputs import Input, listen, open_inputs, played
from firstword.cli.options import (
    MODEL_HELP,
    Audio,
    Beam,
    Boost,
    Channel,
    Endpoint,
    HotwordFile,
    Hotwords,
    Json,
    Language,
    Mic,
    Plain,
    Precision,
    RawRate,
    Rescore,
    SecondPass,
    Track,
)
from firstword.cli.printing import printable
from firstword.cli.transcripts import Kind, output_path, print_events, still_to_write, write_transcript
from firstword.files import read_lines
from firstword.loading import DEFAULT_RECOGNISER, bundle_folder, held_language, source_folder
from firstword.progress import meter
from firstword.runtime.cores import count_cores
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Event


def transcribe(
    audio: Audio = None,
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help=MODEL_HELP)] = DEFAULT_RECOGNISER,
    mic: Mic = False,
    raw_rate: RawRate = None,
    track: Track = None,
    channel: Channel = None,
    kind: Annotated[Kind, Option("--format", case_sensitive=False, help="Text, or subtitles.")] = "txt",
    out: Annotated[Path | None, Option(metavar="DIR", help="Write a file for each input here.")] = None,
    live: Annotated[bool, Option("--live", help="Play files as a stream, and not to the offline model alone.")] = False,
    second_pass: SecondPass = True,
    language: Language = None,
    plain: Plain = False,
    hotword: Hotwords = None,
    hotword_file: HotwordFile = None,
    boost: Boost = None,
    rescore: Rescore = False,
    beam: Beam = None,
    endpoint: Endpoint = None,
    max_utterance: Annotated[
        float | None, Option(metavar="SECONDS", help="End an utterance at this length: 30.")
    ] = None,
    precision: Precision = None,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="All the cores for files, and one for live input.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Transcribe files, a pipe or the microphone. A file gives one line; live input, a line for each utterance."""
    from firstword.runtime.asr import languages
    from firstword.runtime.asr.recognizer import Recognizer, check_rescoring
    from firstword.runtime.bundle import AsrManifest, read_manifest

    def hear(source: Input) -> Iterator[Event]:
        if source.is_live or live:
            return played(recognizer.stream(**options), source)
        return recognizer.transcribe_blocks(source.blocks, **options)

    def show(source: Input, events: Iterator[Event]) -> None:
        if not source.is_live and (out or kind == "txt" or not sys.stdout.isatty()):
            events = _with_progress(source.name, events)
        if out:
            write_transcript(output_path(source, out, kind, as_json), source, events, kind, as_json)
        else:
            print_events(source, events, kind, as_json)

    inputs = open_inputs(audio, mic, raw_rate, track, channel)
    if kind != "txt" and (as_json or (len(inputs) > 1 and not out)):
        raise FirstwordError(f"--format {kind} prints one input's subtitles: give one input or --out, and no --json")
    if out and not (inputs := still_to_write(inputs, partial(output_path, out=out, kind=kind, as_json=as_json))):
        return
    options = hotword_options(hotword, hotword_file, boost)
    options.update(beam=beam, rescore=rescore, endpoint_s=endpoint, max_utterance_s=max_utterance)
    language = languages.chosen_language(language, held_language(model))
    options.update(language=language, plain=plain, second_pass=second_pass)
    folder = source_folder(model)
    manifest = read_manifest(folder, AsrManifest)  # to refuse a setting before any model is built
    if rescore:
        check_rescoring(model, manifest)
    if language is not None:
        languages.Language(language, manifest.tokens)
    threads = threads or (1 if any(source.is_live for source in inputs) else count_cores())
    recognizer = Recognizer(bundle_folder(folder), threads, precision)
    listen(inputs, hear, show)


def _with_progress(name: str, events: Iterator[Event]) -> Iterator[Event]:
    from firstword.runtime.audio import duration_s

    path = Path(name)
    with meter(printable(path.name), lambda: duration_s(path) if path.is_file() else None) as reach:  # not a pipe
        for event in events:
            reach(event.time)
            yield event


def hotword_options(hotwords: list[str] | None, file: Path | None, boost: float | None) -> dict[str, Any]:
    """Gather the hotword arguments as options for `Recognizer.stream`."""
    given = [phrase for each in hotwords or () for phrase in each.split(",") if phrase.strip()]
    phrases = [*given, *([line for _, line in read_lines(file)] if file else ())]
    return {"hotwords": phrases or None, "boost": boost}
