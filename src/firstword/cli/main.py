"""The command's entry point. A user's mistake is one line and a non-zero exit."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from firstword.cli.align import align
from firstword.cli.bench import bench
from firstword.cli.compare import compare
from firstword.cli.demo import demo
from firstword.cli.distill_asr import distill_asr
from firstword.cli.distill_kws import distill_kws
from firstword.cli.evaluate import evaluate
from firstword.cli.export import export
from firstword.cli.info import info
from firstword.cli.printing import print_error
from firstword.cli.serve import serve
from firstword.cli.spot import spot
from firstword.cli.teacher_asr import teacher_asr
from firstword.cli.teacher_kws import teacher_kws
from firstword.cli.transcribe import transcribe
from firstword.runtime.errors import FirstwordError

_EXTRAS = {
    "sounddevice": "mic",
    "prometheus_client": "serve",
    "aiohttp": "serve",
    "wyoming": "serve",
    "zeroconf": "discovery",
}


class _Command(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        """Without the Python type that Typer puts after each argument."""
        return re.sub(r" <(list\[)?(str|[Pp]ath)\]?>", lambda found: " " * len(found[0]), super().get_help(ctx))


app = typer.Typer(
    help="Turn offline speech models into streaming ones, and run them on a plain CPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
distill = typer.Typer(help="Make a streaming model from an offline teacher.", no_args_is_help=True)
teacher = typer.Typer(help="Train a non-streaming teacher.", no_args_is_help=True)
_COMMANDS: list[tuple[typer.Typer, str, Callable[..., None], str, str]] = [
    (app, "transcribe", transcribe, "Turn files, a pipe or the microphone into text.", "talk.mp3 --format srt"),
    (app, "spot", spot, "Listen for keywords.", "--mic --model computer"),
    (app, "serve", serve, "Serve OpenAI's API, Vosk and Wyoming.", "--model run --model computer"),
    (app, "evaluate", evaluate, "Measure a model's errors and delay.", "run corpus/ --report report.html"),
    (app, "info", info, "Describe a model.", "computer"),
    (app, "bench", bench, "Time a model on this machine.", "computer --streams 100"),
    (app, "export", export, "Write a model for another runtime.", "run --to sherpa-onnx --out sherpa"),
    (app, "align", align, "Estimate a corpus's word times.", "corpus/ --teacher run --out words.ctm"),
    (app, "compare", compare, "Make one of the papers' tables.", "aishell1 --dry-run"),
    (app, "demo", demo, "Run everything, on synthetic speech.", "--out runs/demo"),
    (distill, "asr", distill_asr, "A recogniser.", "--train corpus/ --out run"),
    (distill, "kws", distill_kws, "A keyword spotter.", '--train recordings/ --keywords "hey robot" --out wake'),
    (teacher, "asr", teacher_asr, "A recogniser.", "--train corpus/ --out teacher"),
    (teacher, "kws", teacher_kws, "A keyword classifier.", "--train recordings/ --keywords yes,no --out teacher"),
]
for group, name, function, summary, example in _COMMANDS:
    command = {app: name, distill: f"distill {name}", teacher: f"teacher {name}"}[group]
    group.command(name, cls=_Command, short_help=summary, epilog=f"\b\nExample:\n  firstword {command} {example}")(
        function
    )
app.add_typer(distill, name="distill")
app.add_typer(teacher, name="teacher")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"firstword {version('firstword')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal's locale may lack the transcript's script, and Windows would write a file in a code page.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        app(prog_name="firstword")
        return
    except FirstwordError as error:
        print_error(str(error))
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(str(error.name).partition(".")[0], "train")
        print_error(f"this needs {error.name}; in firstword's folder, run: pip install '.[{extra}]'")
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(1)
