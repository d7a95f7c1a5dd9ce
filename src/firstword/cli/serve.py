"""`firstword serve`."""

from __future__ import annotations

import ipaddress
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
)
from firstword.cli.printing import print_json, printable
from firstword.cli.transcribe import hotword_options
from firstword.loading import DEFAULT_RECOGNISER, source_folder
from firstword.runtime.cores import count_cores
from firstword.runtime.errors import FirstwordError
from firstword.serve.settings import VOSK_PORT, WYOMING_PORT, Settings

if TYPE_CHECKING:
    from firstword.serve.scheduler import ServedModel
    from firstword.serve.server import Listening

_PORTS = "With neither port given, both open; with a token or --host, only this one. 0 takes any free port."


def serve(
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="MODEL", help=f"{MODEL_HELP} May repeat; {DEFAULT_RECOGNISER} by default."),
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The address to listen on. 0.0.0.0 lets other machines in.")
    ] = Settings.host,
    vosk_port: Annotated[
        int | None,
        Option(
            "--port",
            "--vosk-port",
            metavar="PORT",
            min=0,
            max=65535,
            help=f"For all but Wyoming: {VOSK_PORT}. {_PORTS}",
        ),
    ] = None,
    wyoming_port: Annotated[
        int | None, Option(metavar="PORT", min=0, max=65535, help=f"For Home Assistant: {WYOMING_PORT}.")
    ] = None,
    token: Annotated[
        str | None,
        Option(metavar="TOKEN", envvar="FIRSTWORD_TOKEN", help="The key that clients must give. Wyoming has none."),
    ] = None,
    no_token: Annotated[bool, Option("--no-token", help="Let anyone in who can reach --host.")] = False,
    discovery: Annotated[bool, Option("--discovery", help="Let Home Assistant find the Wyoming port.")] = False,
    vosk_rate: Annotated[
        int, Option(min=4000, max=384000, metavar="HZ", help="The sample rate of a Vosk client that names none.")
    ] = Settings.vosk_rate,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let the pages of this site connect. May repeat.")
    ] = None,
    max_streams: Annotated[int | None, Option(metavar="N", min=1, help="Measured at the start if not given.")] = None,
    idle_timeout: Annotated[
        float,
        Option(min=0.1, max=86400, metavar="SECONDS", help="Close a connection that sends nothing for this long."),
    ] = Settings.idle_s,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="For a recogniser; all the cores by default.")
    ] = None,
    language: Annotated[
        str | None,
        Option(metavar="CODE", help="The language of clients that name none."),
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
    """Serve OpenAI's transcription API, Vosk's protocol and Wyoming, with a page to try them from."""
    from firstword.progress import note
    from firstword.serve.server import run

    def on_ready(listening: Listening) -> None:
        address = f"[{host}]" if ":" in host else host
        for name, capacity in listening.capacities.items():
            note(printable(f"{name}: up to {capacity} live streams, on the {models[name].model.engine.name} engine"))
        if port := listening.vosk_port:
            note(f"the page on http://{address}:{port}, OpenAI's API under /v1, and Vosk on ws://{address}:{port}")
        if port := listening.wyoming_port:
            note(f"Wyoming on tcp://{address}:{port}{', which no token protects' if token or is_shared else ''}")
        if as_json:
            print_json({"host": host} | listening._asdict())

    # An unset variable in a script must not open the server to everyone.
    if not host.strip() or "" in (token, os.environ.get("FIRSTWORD_TOKEN") if token is None else token):
        raise FirstwordError(f"the {'token' if host.strip() else 'host'} is empty; give one, or leave it out")
    is_shared = not _is_loopback(host)
    if vosk_port is None and wyoming_port is None:
        vosk_port = VOSK_PORT
        wyoming_port = None if token or is_shared else WYOMING_PORT
    if token and no_token:
        raise FirstwordError("--no-token was given, and so was a token")
    if is_shared and vosk_port is not None and not (token or no_token):
        raise FirstwordError(f"--host {host} lets other machines in: set FIRSTWORD_TOKEN, or give --no-token")
    if discovery and (wyoming_port is None or not is_shared):
        raise FirstwordError("--discovery needs a --wyoming-port, on a --host that Home Assistant can reach")
    origins = tuple(map(_origin, allow_origin or ()))
    recognising = hotword_options(hotword, hotword_file, boost) | {"beam": beam, "endpoint_s": endpoint}
    options = {
        "asr": recognising
        | {"rescore": rescore or None, "plain": plain or None, "second_pass": None if second_pass else False},
        "kws": {"threshold": threshold},
    }
    models = _load(model or [DEFAULT_RECOGNISER], threads or count_cores(), options, language)
    limits = max_streams, idle_timeout
    run(
        models,
        Settings(host, vosk_port, wyoming_port, token, origins, *limits, language, vosk_rate, discovery),
        on_ready,
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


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
