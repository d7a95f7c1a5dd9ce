"""How long a voice agent waits for its user's text: from a commit on /v1/realtime to its `completed`. For Linux.

    python benchmarks/conversation.py MODEL CORPUS [--streams 1 2 3] [--turn 4] [--cores 1] [--uploads]

Each client speaks in real time, 40 ms at a time, and commits the instant that a turn's audio ends, so nothing is done
in a pause. It then sends three seconds of silence. Run it on an idle machine. It exits with 1 if the median wait of
any count is over half a second, or a second without VNNI.
"""

import argparse
import asyncio
import base64
import json
import os
import random
import sys
import time
from pathlib import Path

import aiohttp
import numpy as np
from cpu import INSTRUCTIONS, describe_cpu
from server_process import Server, keep_uploading, serving

from firstword.data.corpus import read_corpus

MESSAGE_S, PAUSE_S, TURNS = 0.04, 3, 5
MOST_WAIT_S = 0.5 if "vnni" in INSTRUCTIONS.name else 1.0


async def client(server: Server, turns: list[bytes]) -> list[float]:
    """The wait for each turn."""
    settings = {"format": {"type": "audio/pcm", "rate": 16000}, "turn_detection": None}
    committed_at, waits, size = [], [], round(32000 * MESSAGE_S)
    await asyncio.sleep(random.uniform(0, PAUSE_S + len(turns[0]) / 32000))
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"ws://127.0.0.1:{server.port}/v1/realtime") as to,
    ):

        async def speak() -> None:
            due = time.perf_counter()
            for index, turn in enumerate(turns):
                audio = bytes(32000 * (PAUSE_S if index else 0)) + turn
                for at in range(0, len(audio), size):
                    await asyncio.sleep((due := due + MESSAGE_S) - time.perf_counter())
                    encoded = base64.b64encode(audio[at : at + size]).decode()
                    await to.send_json({"type": "input_audio_buffer.append", "audio": encoded})
                committed_at.append(due)
                await to.send_json({"type": "input_audio_buffer.commit"})

        await to.send_json({"type": "session.update", "session": {"audio": {"input": settings}}})
        speaking = asyncio.create_task(speak())
        while len(waits) < len(turns):
            event = json.loads(await to.receive_str())
            assert event["type"] != "error", event
            if event["type"].endswith(".completed"):
                waits.append(time.perf_counter() - committed_at[len(waits)])
        await speaking
    return waits


async def measure(server: Server, turns: list[bytes], count: int, uploads: bool) -> np.ndarray:
    uploading = asyncio.create_task(keep_uploading(server, b"".join(turns[:8]), [])) if uploads else None
    waits = await asyncio.gather(*(client(server, random.sample(turns, TURNS)) for _ in range(count)))
    assert uploading is None or uploading.cancel()
    return np.array(waits).ravel()


def main(model: str, corpus: Path, streams: list[int], turn: float, cores: int, uploads: bool) -> bool:
    random.seed(0)
    length, met = round(16000 * turn), True
    clips = (utterance.samples() for utterance in read_corpus(corpus, "dev")[::5])
    turns = [(clip[:length] * 32767).astype("<i2").tobytes() for clip in clips if len(clip) >= length]
    print(describe_cpu())
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, allowed[:cores])
    with serving(model, "--max-streams", max(streams)) as server:
        os.sched_setaffinity(0, allowed[cores:] or allowed)
        for count in streams:
            p50, most = np.percentile(asyncio.run(measure(server, turns, count, uploads)), [50, 100])
            print(f"{count} streams, turns of {turn:g} s: P50 {p50:.2f} s, at most {most:.2f}", flush=True)
            met &= p50 <= MOST_WAIT_S
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--turn", type=float, default=4, help="its seconds")
    parser.add_argument("--cores", type=int, default=1, help="the server's")
    parser.add_argument("--uploads", action="store_true", help="keep uploading files beside the streams")
    sys.exit(not main(**vars(parser.parse_args())))
