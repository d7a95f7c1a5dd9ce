"""`firstword serve` on one core, with real-time Vosk clients on another: delay and memory. For Linux.

    python benchmarks/serving.py [--keep FOLDER] [--minutes 30] [--share 0.6 | --streams N]

The model is speed.py's `u2pp`, and the clients number that share of the live streams that the engine alone runs. Each
sends 40 ms at a time, at a moment of its own. Every second one hangs up and comes back about once a minute.
Run it on an idle machine; or with --streams, on any, to check the memory alone.
It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import gc
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import speed
from websockets.asyncio.client import connect

MESSAGE_S, CALL_S, MOST_P99_MS, MOST_GROWTH = 0.04, 60, 100, 0.02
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


def resident_mb(pid: int) -> float:
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


async def load(port: int, pid: int, count: int, seconds: float) -> tuple[np.ndarray, list[float]]:
    """The delays, and the server's memory at each tenth of the time but the last."""
    delays_ms, until, memory = np.zeros(10_000, np.int64), time.perf_counter() + seconds, []
    async with asyncio.TaskGroup() as group:
        for index in range(count):
            group.create_task(client(port, index, until, delays_ms))
        for _ in range(9):
            await asyncio.sleep(seconds / 10)
            memory.append(resident_mb(pid))
    return delays_ms, memory


def main(folder: Path, minutes: float, share: float, streams: int | None) -> bool:
    random.seed(0)
    speed.build(folder)
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {server_core})
    engine = None if streams else speed.measure({speed.OURS: speed.ours(folder / "model")})[speed.OURS].live
    count = streams or math.ceil(share * engine)
    command = [Path(sys.executable).with_name("firstword"), "serve", "--model", folder / "model", "--vosk-port", "0"]
    with subprocess.Popen([*command, "--max-streams", str(count), "--json"], stdout=subprocess.PIPE) as server:
        try:
            port, idle_mb = json.loads(server.stdout.readline())["vosk_port"], resident_mb(server.pid)
            os.sched_setaffinity(0, {client_core})
            gc.freeze()
            delays_ms, memory = asyncio.run(load(port, server.pid, count, 60 * minutes))
        finally:
            server.terminate()
    p50, p99, worst = np.searchsorted(delays_ms.cumsum() / delays_ms.sum(), [0.5, 0.99, 1])
    print(
        f"{count} streams for {minutes:g} minutes"
        + (f": {count / engine:.0%} of the engine's {engine}" if engine else "")
    )
    print(f"From audio sent to reply: P50 {p50} ms, P99 {p99} ms, at most {worst} ms, of {delays_ms.sum():,} replies")
    print(f"Memory: {idle_mb:.0f} MB with no stream; then", *(f"{each:.0f}" for each in memory))
    print(f"That is {(max(memory) - idle_mb) / count:.2f} MB more for each stream")
    return (bool(streams) or p99 < MOST_P99_MS) and memory[-1] <= (1 + MOST_GROWTH) * memory[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="speed.py's folder of models")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--share", type=float, default=0.6)
    parser.add_argument("--streams", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(arguments.keep or Path(scratch), arguments.minutes, arguments.share, arguments.streams))
