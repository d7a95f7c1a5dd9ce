"""A server on a thread of its own, and clients for it."""

import asyncio
import http.client
import io
import json
import queue
import socket
import threading
import time
from contextlib import contextmanager

import numpy as np
import openai
import soundfile
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import read_event

from firstword.serve.scheduler import ServedModel
from firstword.serve.server import serve_until
from firstword.serve.settings import Settings

WAIT_S = 30
"""For what must happen. It is no measure of speed."""
EOF = '{"eof" : 1}'


def pcm(samples):
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def wav(data, rate=16000):
    soundfile.write(file := io.BytesIO(), as_heard(data), rate, format="WAV")
    return file.getvalue()


def as_heard(data):
    return np.frombuffer(data, "<i2")


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def eventually(condition):
    deadline = time.monotonic() + WAIT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def audio_events(data, size=2048, form=(16000, 2, 1)):
    return [AudioStart(*form), *(AudioChunk(*form, piece) for piece in pieces(data, size)), AudioStop()]


def results(replies):
    return " ".join(reply["text"] for reply in replies if reply.get("text"))


class Client:
    def __init__(self, vosk_port, wyoming_port):
        self.vosk_port, self.wyoming_port = vosk_port, wyoming_port

    def get(self, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.vosk_port, timeout=WAIT_S)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    def metric(self, name):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return sum(each.value for family in families for each in family.samples if each.name == f"firstword_{name}")

    def websocket(self, query="", host="127.0.0.1", **options):
        """`host` is only what the request says."""
        raw = socket.create_connection(("127.0.0.1", self.vosk_port))
        return connect(f"ws://{host}:{self.vosk_port}/{query}", sock=raw, max_queue=None, **options)

    def vosk(self, messages, query="", **config):
        """As Vosk's own example does it: a reply is awaited for each message."""
        with self.websocket(query) as client:
            if config:
                client.send(json.dumps({"config": config}))
            replies = []
            for message in [*messages, EOF]:
                client.send(message)
                replies.append(json.loads(client.recv(WAIT_S)))
            assert list(client) == []
            return replies

    def wyoming(self, messages, last):
        """As Home Assistant does it: nothing is read until all is sent."""

        async def talk():
            async with asyncio.timeout(WAIT_S), AsyncTcpClient("127.0.0.1", self.wyoming_port) as client:
                for message in messages:
                    await client.write_event(message.event())
                replies = [await client.read_event()]
                while replies[-1].type not in (last, "error"):
                    replies.append(await client.read_event())
                return replies

        return asyncio.run(talk())

    def openai(self, key="any"):
        address = f"127.0.0.1:{self.vosk_port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"http://{address}",
            websocket_base_url=f"ws://{address}",
            api_key=key,
            max_retries=0,
            http_client=direct,
        )

    def tcp(self):
        return socket.create_connection(("127.0.0.1", self.wyoming_port), WAIT_S)


def events_until_closed(connection):
    with connection.makefile("rb") as file:
        return list(iter(lambda: read_event(file), None))


@contextmanager
def running(models, options=None, **settings):
    ready, loop, stop = queue.Queue(), asyncio.new_event_loop(), asyncio.Event()
    served = {name: ServedModel(model, options or {}) for name, model in models.items()}
    serving = serve_until(stop, served, Settings(vosk_port=0, wyoming_port=0, **settings), ready.put)

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serving)

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield Client(*ready.get(timeout=WAIT_S)[:2])
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(WAIT_S)
        assert not thread.is_alive()
