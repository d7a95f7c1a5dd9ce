import json
import os
import signal
import socket
import subprocess

import pytest
import soundfile
from helpers import FIRSTWORD, run_firstword
from serving import WAIT_S, Client, as_heard, audio_events, events_until_closed, eventually, pcm, results
from typer.testing import CliRunner
from websockets import ConnectionClosedOK
from wyoming.event import write_event

from firstword import FirstwordError
from firstword.cli.main import app
from firstword.serve.settings import Settings


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_gives_open_streams_the_text_of_transcribe_and_nothing_is_logged_or_stored(
    bundle, clips, tmp_path, stop
):
    data = pcm(clips[0][1])
    soundfile.write(tmp_path / "a.wav", as_heard(data), 16000)
    text = run_firstword("transcribe", tmp_path / "a.wav", "--model", bundle, text=True).stdout.strip()
    command = [FIRSTWORD, "serve", "-m", bundle, "-m", "computer", "--vosk-port", "0", "--wyoming-port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        try:
            ready = json.loads(process.stdout.readline())
            server = Client(ready["vosk_port"], ready["wyoming_port"])
            with server.websocket() as vosk, server.tcp() as wyoming, server.tcp(), wyoming.makefile("wb") as file:
                vosk.send('{"config": {"sample_rate": 16000}}')
                vosk.send(data)
                for message in audio_events(data)[:-1]:
                    write_event(message.event(), file)
                eventually(lambda: server.metric("audio_seconds_total") > len(data) / 16000 - 1e-3)
                process.send_signal(stop)
                assert results(json.loads(vosk.recv(WAIT_S)) for _ in range(2)) == text == clips[0][0].text
                with pytest.raises(ConnectionClosedOK, match="1001"):
                    vosk.recv(WAIT_S)
                *_, transcript, _, error = events_until_closed(wyoming)
                assert (transcript.data["text"], error.data["code"]) == (text, "stopping")
            output, log = process.communicate(timeout=WAIT_S)
        finally:
            process.kill()
    assert (process.returncode, output, len(log.splitlines())) == (0, "", 4)
    assert (ready["host"], list(ready["capacities"])) == ("127.0.0.1", [bundle.parent.name, "computer"])
    assert os.listdir(tmp_path) == ["a.wav"]  # noqa: PTH208


@pytest.fixture
def started(monkeypatch):
    """Runs the command up to where it would listen, and gives its models and settings."""
    calls = []
    monkeypatch.setattr("firstword.serve.server.run", lambda models, settings, _: calls.append((models, settings)))

    def start(*arguments, **options):
        CliRunner().invoke(app, ["serve", *arguments], catch_exceptions=False, **options)
        return calls.pop()

    return start


def test_the_defaults_are_loopback_both_ports_and_parakeet(started, monkeypatch, random_bundle):
    monkeypatch.setattr("firstword.loading.bundle_folder", lambda name: {"parakeet": random_bundle[0]}[name])
    models, settings = started()
    assert (list(models), settings) == (["parakeet"], Settings("127.0.0.1", 2700, 10300))


def test_a_token_or_one_named_port_leaves_the_other_port_closed(started):
    settings = started("-m", "computer", "--allow-origin", "HTTPS://App.example:443/", env={"FIRSTWORD_TOKEN": "t"})[1]
    assert (settings.wyoming_port, settings.token, settings.origins) == (None, "t", ("https://app.example",))
    assert started("-m", "computer", "--wyoming-port", "10400")[1].vosk_port is None


def test_other_machines_get_wyoming_only_if_its_port_is_named(started):
    assert started("-m", "computer", "--host", "0.0.0.0", "--no-token")[1].wyoming_port is None
    assert started("-m", "computer", "--host", "0.0.0.0", "--wyoming-port", "10400")[1].wyoming_port == 10400


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        (["--host", ""], {}, "host is empty"),
        (["--host", "0.0.0.0"], {}, "set FIRSTWORD_TOKEN, or give --no-token"),
        (["--no-token"], {"FIRSTWORD_TOKEN": "t"}, "so was a token"),
        (["--discovery"], {}, "needs a --wyoming-port"),
        (["--token", ""], {}, "token is empty"),
        ([], {"FIRSTWORD_TOKEN": ""}, "token is empty"),
        (["--allow-origin", "*"], {}, "one site's address"),
        (["--hotword", "a"], {}, "is for a recogniser"),
        (["--threshold", "2"], {}, "at most 1"),
        (["-m", "computer"], {}, "two models"),
    ],
)
def test_a_mistake_is_refused_before_any_port_opens(started, arguments, environment, message):
    with pytest.raises(FirstwordError, match=message):
        started("-m", "computer", *arguments, env=environment)


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run_firstword("serve", "-m", "computer", "--vosk-port", 0, "--wyoming-port", port, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        f"error: cannot listen on 127.0.0.1, port {port}: Address already in use\n",
    )
