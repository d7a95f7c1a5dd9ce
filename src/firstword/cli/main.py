"""The command's entry point. A user's mistake is one line and a non-zero exit."""

from __future__ import annotations

import io
import sys

import typer

from firstword.cli import (
    aligning,
    comparing,
    demonstration,
    inspection,
    keyword_training,
    serving,
    spotting,
    training,
    transcription,
)
from firstword.cli.printing import print_error
from firstword.runtime.errors import FirstwordError

_EXTRAS = {"sounddevice": "mic", "prometheus_client": "serve", "websockets": "serve", "wyoming": "serve"}

app = typer.Typer(
    help="Turn offline speech models into streaming ones, and run them on a plain CPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
distill = typer.Typer(help="Distil a streaming model from an offline teacher.", no_args_is_help=True)
teacher = typer.Typer(help="Train a non-streaming teacher.", no_args_is_help=True)
distill.command("asr")(training.distill_asr)
distill.command("kws")(keyword_training.distill_kws)
teacher.command("asr")(training.teacher_asr)
teacher.command("kws")(keyword_training.teacher_kws)
app.add_typer(distill, name="distill")
app.add_typer(teacher, name="teacher")
app.command()(demonstration.demo)
app.command()(comparing.compare)
app.command()(aligning.align)
app.command()(transcription.transcribe)
app.command()(spotting.spot)
app.command()(serving.serve)
app.command()(inspection.evaluate)
app.command()(inspection.export)
app.command()(inspection.info)
app.command()(inspection.bench)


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
