"""The command's entry point. A user's mistake is one line and a non-zero exit."""

from __future__ import annotations

import io
import sys

import typer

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

app = typer.Typer(
    help="Turn offline speech models into streaming ones, and run them on a plain CPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
distill = typer.Typer(help="Distil a streaming model from an offline teacher.", no_args_is_help=True)
teacher = typer.Typer(help="Train a non-streaming teacher.", no_args_is_help=True)
distill.command("asr")(distill_asr)
distill.command("kws")(distill_kws)
teacher.command("asr")(teacher_asr)
teacher.command("kws")(teacher_kws)
app.add_typer(distill, name="distill")
app.add_typer(teacher, name="teacher")
app.command()(demo)
app.command()(compare)
app.command()(align)
app.command()(transcribe)
app.command()(spot)
app.command()(serve)
app.command()(evaluate)
app.command()(export)
app.command()(info)
app.command()(bench)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack the transcript's script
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
