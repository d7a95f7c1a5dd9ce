"""`firstword serve`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from typer import Option

import firstword
from firstword.cli.options import (
    MODEL_HELP,
    Beam,
    Boost,
    Endpoint,
    HotwordFile,
    Hotwords,
    Json,
    Plain,
    Rescore,
    SecondPass,
    Threshold,
    count_cores,
)
from firstword.cli.printing import print_json, printable
from firstword.cli.transcribe import hotword_options
from firstword.loading import source_folder
from firstword.runtime.errors import FirstwordError
from firstword.serve.settings import VOSK_PORT, WYOMING_PORT, Settings

if TYPE_CHECKING:
    from firstword.serve.scheduler import ServedModel
    from firstword.serve.server import Listening

_PORTS = "With neither port given, both open. 0 takes any free port."


def serve(
    model: Annotated[list[str] | None, Option("--model", "-m", help=f"{MODEL_HELP} May repeat; en by default.")] = None,
    host: Annotated[str, Option(help="The address to listen on. 0.0.0.0 lets other machines in.")] = Settings.host,
    vosk_port: Annotated[
        int | None, Option(min=0, max=65535, help=f"The WebSocket, the page and the metrics: {VOSK_PORT}. {_PORTS}")
    ] = None,
    wyoming_port: Annotated[int | None, Option(min=0, max=65535, help=f"For Home Assistant: {WYOMING_PORT}.")] = None,
    token: Annotated[
        str | None, Option(envvar="FIRSTWORD_TOKEN", help="WebSocket clients must give it. Wyoming then stays closed.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let the pages of this site connect. May repeat.")
    ] = None,
    max_streams: Annotated[int | None, Option(min=1, help="Measured at the start if not given.")] = None,
    idle_timeout: Annotated[
        float,
        Option(min=0.1, max=86400, metavar="SECONDS", help="Close a connection that sends nothing for this long."),
    ] = Settings.idle_s,
    threads: Annotated[int | None, Option(min=1, max=256, help="For a recogniser; all the cores by default.")] = None,
    language: Annotated[
        str | None,
        Option(metavar="CODE", help="What Home Assistant is told (else en), and a multilingual transducer is held to."),
    ] = None,
    plain: Plain = False,
    second_pass: SecondPass = True,
    hotword: Hotwords = None,
    hotword_file: HotwordFile = None,
    boost: Boost = None,
    beam: Beam = None,
    rescore: Rescore = False,
    endpoint: Endpoint = None,
    threshold: Threshold = None,
    as_json: Json = False,
) -> None:
    """Serve live streams over Vosk's WebSocket protocol and Wyoming, with a page to try them from."""
    from firstword.progress import note
    from firstword.serve.server import run

    def on_ready(listening: Listening) -> None:
        address = f"[{host}]" if ":" in host else host
        for name, capacity in listening.capacities.items():
            note(printable(f"{name}: up to {capacity} live streams, on the {models[name].model.engine.name} engine"))
        if port := listening.vosk_port:
            note(f"Vosk WebSocket on ws://{address}:{port}, and the page on http://{address}:{port}")
        if port := listening.wyoming_port:
            note(f"Wyoming on tcp://{address}:{port}{', which no token protects' if token else ''}")
        if as_json:
            print_json({"host": host} | listening._asdict())

    # An unset variable in a script must not open the server to everyone.
    if not host.strip() or "" in (token, os.environ.get("FIRSTWORD_TOKEN") if token is None else token):
        raise FirstwordError(f"the {'token' if host.strip() else 'host'} is empty; give one, or leave it out")
    if vosk_port is None and wyoming_port is None:
        vosk_port = VOSK_PORT
        wyoming_port = None if token else WYOMING_PORT
    origins = tuple(map(_origin, allow_origin or ()))
    recognising = hotword_options(hotword, hotword_file, boost) | {"beam": beam, "endpoint_s": endpoint}
    options = {
        "asr": recognising
        | {"rescore": rescore or None, "plain": plain or None, "second_pass": None if second_pass else False},
        "kws": {"threshold": threshold},
    }
    models = _load(model or ["en"], threads or count_cores(), options, language)
    run(
        models,
        Settings(
            host, vosk_port, wyoming_port, token, origins, max_streams, idle_timeout, language or Settings.language
        ),
        on_ready,
    )


def _origin(address: str) -> str:
    """Normalise a site's address to its origin, as a browser writes it."""
    try:
        parts = urlsplit(address.strip().lower())
        if parts.scheme and parts.hostname and "*" not in parts.netloc:
            usual = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
            return f"{parts.scheme}://{parts.netloc.removesuffix(usual)}"
    except ValueError:
        pass
    raise FirstwordError(f"--allow-origin takes one site's address, such as https://example.org, not {address}")


def _load(
    names: list[str], threads: int, options: dict[str, dict[str, Any]], language: str | None
) -> dict[str, ServedModel]:
    from firstword.runtime.asr.languages import can_write
    from firstword.runtime.asr.recognizer import Recognizer
    from firstword.runtime.bundle import read_manifest
    from firstword.serve.scheduler import ServedModel

    given = {task: {key: value for key, value in each.items() if value is not None} for task, each in options.items()}
    tasks = [read_manifest(source_folder(name)).task for name in names]
    for task, kind in ("asr", "a recogniser"), ("kws", "a keyword spotter"):
        if given[task] and task not in tasks:
            raise FirstwordError(f"the setting {next(iter(given[task]))} is for {kind}, and no --model is one")
    models = {}
    for name, task in zip(names, tasks, strict=True):
        if (label := _label(name)) in models:
            raise FirstwordError(f"two models would be served as {label}; rename one's folder")
        loaded = firstword.load(name, threads=threads if task == "asr" else 1)  # a spotter's step is too small to share
        own = dict(given[task])
        if isinstance(loaded, Recognizer):
            own["hotwords"] = loaded.hotwords(own.get("hotwords", ()), own.pop("boost", None))
            if language and loaded.transducer and can_write(language, loaded.manifest.tokens):
                own["language"] = language
        loaded.stream(**own)  # a bad setting is the user's to hear of now, not a client's later
        models[label] = ServedModel(loaded, own)
    return models


def _label(name: str) -> str:
    """What clients call a model. They are not shown the rest of its path."""
    path = Path(os.path.abspath(name))  # noqa: PTH100
    return path.parent.name if path.name == "model" and path.parent.name else path.name
