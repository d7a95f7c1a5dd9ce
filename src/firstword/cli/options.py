"""Arguments that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from firstword.runtime.errors import FirstwordError

MODEL_HELP = "A bundle's folder, a built-in model's name, or a Hugging Face repo id."

Model = Annotated[str, Argument(help=MODEL_HELP)]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Threads = Annotated[int, Option(metavar="N", min=1, max=256, help="Threads for the model.")]
Precision = Annotated[Literal["int8", "float32"] | None, Option(help="The bundle's own choice if not given.")]
Alignments = Annotated[Path | None, Option(metavar="CTM", help="Word times to measure delay against.")]

Audio = Annotated[list[str] | None, Argument(help="Audio or video files, folders of them, or - for standard input.")]
Mic = Annotated[bool, Option("--mic", help="Listen to the microphone until Ctrl-C.")]
RawRate = Annotated[int | None, Option(metavar="HZ", help="Standard input is headerless 16-bit mono PCM at this rate.")]
Track = Annotated[int | None, Option(min=0, metavar="N", help="The sound track, from 0; else the file's default.")]
Channel = Annotated[int | None, Option(min=0, metavar="N", help="One channel, from 0; else they are mixed.")]

Language = Annotated[str | None, Option(metavar="CODE", help="Write in this language's letters alone: en, de, ...")]
Plain = Annotated[bool, Option("--plain", help="Lower case, and no punctuation.")]
SecondPass = Annotated[bool, Option(help="The offline model gives the final text, where the bundle holds it.")]
Beam = Annotated[int | None, Option(metavar="N", help="1, greedy search; or 10 with --rescore or hotwords.")]
Rescore = Annotated[bool, Option("--rescore", help="Run the attention decoder at each endpoint.")]
Endpoint = Annotated[
    float | None, Option(metavar="SECONDS", help="The silence that ends an utterance: 1, or less after a full stop.")
]
Hotwords = Annotated[list[str] | None, Option(metavar="PHRASE", help="Words or phrases to favour, between commas.")]
HotwordFile = Annotated[Path | None, Option(metavar="FILE", help="More of them, one a line.")]
Boost = Annotated[float | None, Option(metavar="X", help="What each letter of a hotword adds to a log-probability: 1.")]

Threshold = Annotated[
    float | None, Option(metavar="X", help="The score at which a keyword fires. The calibrated one if not given.")
]
Negatives = Annotated[list[Path] | None, Option(metavar="DATA", help="Speech or noise with no keyword. May repeat.")]
Noise = Annotated[list[Path] | None, Option(metavar="DIR", help="Recordings of noise to mix in. May repeat.")]

Out = Annotated[Path, Option(metavar="DIR", help="A new folder, or this run's own to carry on after a stop.")]
Steps = Annotated[
    int | None, Option(metavar="N", min=1, help="Steps for every model that is trained; else the recipe's.")
]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe setting. May repeat.")]


def refuse(kind: str, **options: object) -> None:
    """Raise an error if any of `options` was given, as they do not apply to `kind`."""
    if given := [name for name, value in options.items() if value not in (None, [])]:
        raise FirstwordError(f"--{given[0].replace('_', '-')} does not apply to {kind}")
