"""Starts `firstword serve` for another benchmark, and keeps it busy with uploads. For Linux."""

import argparse
import asyncio
import io
import json
import re
import subprocess
import sys
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp


class Server(NamedTuple):
    port: int
    pid: int

    @property
    def resident_mb(self) -> float:
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) * 1024 / 1e6


@contextmanager
def serving(model: object, *options: object) -> Iterator[Server]:
    command = [sys.executable, "-m", "firstword", "serve", "--model", model, "--vosk-port", 0, "--json", *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        try:
            yield Server(json.loads(process.stdout.readline())["vosk_port"], process.pid)
        finally:
            process.terminate()


def as_wav(pcm: bytes) -> bytes:
    with wave.open(file := io.BytesIO(), "w") as audio:
        audio.setparams((1, 2, 16000, 0, "NONE", ""))
        audio.writeframes(pcm)
    return file.getvalue()


async def upload(session: aiohttp.ClientSession, server: Server, data: bytes) -> int:
    form = aiohttp.FormData({"model": "whisper-1"})
    form.add_field("file", io.BytesIO(data), filename="talk.wav")
    async with session.post(f"http://127.0.0.1:{server.port}/v1/audio/transcriptions", data=form) as response:
        await response.read()
        return response.status


async def keep_uploading(server: Server, pcm: bytes, heard_s: list[float]) -> None:
    """Until it is cancelled: a good file, one that is not audio, and a long one that is abandoned, over and over."""
    good, long = as_wav(pcm), as_wav(pcm * 20)
    async with aiohttp.ClientSession() as session:
        while True:
            assert await upload(session, server, good) == 200
            heard_s.append(len(pcm) / 32000)
            assert await upload(session, server, bytes(10**6)) == 400
            await asyncio.wait([abandoned := asyncio.create_task(upload(session, server, long))], timeout=0.5)
            abandoned.cancel()


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
