"""`firstword serve` on one core, with real-time Vosk clients on another: delay and memory. For Linux.

    python benchmarks/serving.py [--keep FOLDER] [--minutes 30] [--share 0.6 | --streams N] [--uploads] [--calls 2000]

The model is speed.py's `u2pp`, and the clients number that share of the live streams that the engine alone runs. Each
sends 40 ms at a time, at a moment of its own. Every second one hangs up and comes back about once a minute.
With --calls, it then makes so many short ones, by each protocol in turn, to see that memory stays flat.
Run it on an idle machine; or with --streams, on any, to check the memory alone.
It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import base64
import gc
import json
import math
import os
import random
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import aiohttp
import numpy as np
import speed
from server_process import Server, as_wav, keep_uploading, serving, upload
from websockets.asyncio.client import connect

MESSAGE_S, CALL_S, MOST_P99_MS, MOST_GROWTH = 0.04, 60, 100, 0.02
COMMIT = '{"type": "input_audio_buffer.commit"}'
PCM = (speed.SPEECH * 32767).astype("<i2").tobytes()


async def call(port: int, seconds: float, delays_ms: np.ndarray) -> None:
    """`delays_ms` counts the replies by their delay."""
    size, sent_at = round(32000 * MESSAGE_S), deque()
    async with connect(f"ws://127.0.0.1:{port}", compression=None, ping_interval=None, proxy=None) as socket:

        async def speak() -> None:
            start, first = time.perf_counter(), random.randrange(len(PCM) // size)
            for index in range(round(seconds / MESSAGE_S)):
                await asyncio.sleep((due := start + index * MESSAGE_S) - time.perf_counter())
                sent_at.append(due)  # so a client that is held up counts against the server too
                at = (first + index) % (len(PCM) // size) * size
                await socket.send(PCM[at : at + size])
            await socket.send('{"eof" : 1}')

        await socket.send('{"config": {"sample_rate": 16000}}')
        speaking = asyncio.create_task(speak())
        async for _ in socket:
            if sent_at:
                delays_ms[min(math.ceil(1000 * (time.perf_counter() - sent_at.popleft())), len(delays_ms) - 1)] += 1
        await speaking


async def client(port: int, index: int, until: float, delays_ms: np.ndarray) -> None:
    await asyncio.sleep(random.uniform(0, 2))
    while (left := until - time.perf_counter()) > 0.5:
        await call(port, min(left, random.uniform(0.5, 1.5) * CALL_S) if index % 2 else left, delays_ms)


async def short_calls(server: Server, count: int) -> list[float]:
    """The server's memory after each tenth of them."""
    pcm, memory = PCM[:16000], []
    append = json.dumps({"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()})
    kinds = [("", [pcm, '{"eof" : 1}'], '"text"'), ("v1/realtime", [append, COMMIT], ".completed"), None]
    async with aiohttp.ClientSession() as session:
        for index in range(count):
            if kind := kinds[index % 3]:
                async with session.ws_connect(f"ws://127.0.0.1:{server.port}/{kind[0]}") as socket:
                    for message in kind[1]:
                        await (socket.send_str if isinstance(message, str) else socket.send_bytes)(message)
                    while kind[2] not in await socket.receive_str():
                        pass
            else:
                assert await upload(session, server, as_wav(pcm)) == 200
            if (index + 1) % (count // 10) == 0:
                memory.append(server.resident_mb)
    return memory


async def load(server: Server, count: int, seconds: float, uploads: bool) -> tuple[np.ndarray, list[float]]:
    """The delays, and the server's memory at each tenth of the time but the last."""
    delays_ms, until, memory = np.zeros(10_000, np.int64), time.perf_counter() + seconds, []
    heard_s = []
    uploading = asyncio.create_task(keep_uploading(server, PCM[: 32000 * 30], heard_s)) if uploads else None
    async with asyncio.TaskGroup() as group:
        for index in range(count):
            group.create_task(client(server.port, index, until, delays_ms))
        for _ in range(9):
            await asyncio.sleep(seconds / 10)
            memory.append(server.resident_mb)
    if uploading:
        assert uploading.cancel()
        print(f"Uploads were heard at {sum(heard_s) / seconds:.1f} times real time")
    return delays_ms, memory


def main(folder: Path, minutes: float, share: float, streams: int | None, uploads: bool, calls: int) -> bool:
    random.seed(0)
    speed.build(folder)
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {server_core})
    engine = None if streams else speed.measure({speed.OURS: speed.ours(folder / "model")})[speed.OURS].live
    count = streams or math.ceil(share * engine)
    with serving(folder / "model", "--max-streams", count) as server:
        idle_mb = server.resident_mb
        os.sched_setaffinity(0, {client_core})
        gc.freeze()
        delays_ms, memory = asyncio.run(load(server, count, 60 * minutes, uploads))
        after_calls = asyncio.run(short_calls(server, calls)) if calls else []
    p50, p99, worst = np.searchsorted(delays_ms.cumsum() / delays_ms.sum(), [0.5, 0.99, 1])
    print(
        f"{count} streams for {minutes:g} minutes"
        + (f": {count / engine:.0%} of the engine's {engine}" if engine else "")
    )
    print(f"From audio sent to reply: P50 {p50} ms, P99 {p99} ms, at most {worst} ms, of {delays_ms.sum():,} replies")
    print(f"Memory: {idle_mb:.0f} MB with no stream; then", *(f"{each:.0f}" for each in memory))
    print(f"That is {(max(memory) - idle_mb) / count:.2f} MB more for each stream")
    if calls:
        print(f"Over {calls:,} calls:", *(f"{each:.0f}" for each in after_calls))
    is_flat = all(each[-1] <= (1 + MOST_GROWTH) * each[1] for each in (memory, after_calls) if each)
    return (bool(streams) or p99 < MOST_P99_MS) and is_flat


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="speed.py's folder of models")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--share", type=float, default=0.6)
    parser.add_argument("--streams", type=int)
    parser.add_argument("--uploads", action="store_true", help="keep uploading files beside the streams")
    parser.add_argument("--calls", type=int, default=0)
    arguments = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(arguments.pop("keep") or Path(scratch), **arguments))
