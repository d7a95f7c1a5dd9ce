"""Runs the manual's code for Pipecat and LiveKit against a server, and compares their text with the Python API's.

    pip install '.[serve]' 'pipecat-ai[openai]' livekit-plugins-openai
    python benchmarks/agents.py MODEL AUDIO

It exits with 1 if any differs.
"""

import argparse
import asyncio
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from server_process import serving

import firstword
from firstword.runtime.audio import load_audio

DOCS, RATE, BLOCK = Path(__file__).parents[1] / "docs", 24000, 1200


def services(page: str, port: int) -> Iterator[object]:
    """The `stt` of each of a page's examples: the live one, and then the one that uploads."""
    for code in re.findall("```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(code.replace("2700", str(port)), names := {})
        yield names["stt"]


async def through_pipecat(stt: object, pcm: np.ndarray) -> str:
    from pipecat.frames import frames
    from pipecat.pipeline.task import PipelineParams
    from pipecat.tests.utils import SleepFrame, run_test

    audio = [frames.InputAudioRawFrame(pcm[at : at + BLOCK].tobytes(), RATE, 1) for at in range(0, len(pcm), BLOCK)]
    turn = [frames.VADUserStartedSpeakingFrame(), *audio, SleepFrame(1), frames.VADUserStoppedSpeakingFrame()]
    sent = [SleepFrame(1), *turn, SleepFrame(2 + 2 * len(pcm) / RATE)]
    heard, _ = await run_test(stt, frames_to_send=sent, pipeline_params=PipelineParams(audio_in_sample_rate=RATE))
    return " ".join(frame.text for frame in heard if isinstance(frame, frames.TranscriptionFrame))


async def through_livekit(stt: object, pcm: np.ndarray) -> str:
    from livekit import rtc
    from livekit.agents.stt import SpeechEventType
    from livekit.agents.utils import http_context

    frame, texts = rtc.AudioFrame(pcm.tobytes(), RATE, 1, len(pcm)), []
    if not stt.capabilities.streaming:
        return (await stt.recognize(frame)).alternatives[0].text

    async def listen() -> None:
        async for event in stream:
            if event.type == SpeechEventType.FINAL_TRANSCRIPT:
                texts.append(event.alternatives[0].text)

    async with http_context.open():
        stream = stt.stream()
        stream.push_frame(frame)
        await asyncio.wait([asyncio.create_task(listen())], timeout=2 + 2 * len(pcm) / RATE)
        await stream.aclose()
        await stt.aclose()
    return " ".join(texts)


async def main(model: str, audio: Path) -> bool:
    samples = np.pad(load_audio(audio), (0, 32000))
    pcm = (32767 * np.interp(np.arange(0, len(samples), 16000 / RATE), np.arange(len(samples)), samples)).astype("<i2")
    recognizer = firstword.load(model)
    language = {"language": "en"} if recognizer.transducer else {}

    def streamed(**options: float) -> str:
        events = recognizer.stream(**language, **options).play([(pcm, RATE)])
        return " ".join(event.text for event in events if isinstance(event, firstword.Final) and event.text)

    whole, met = " ".join(final.text for final in recognizer.transcribe(pcm, RATE, **language)), True
    with serving(model) as server:
        for page, through, live in [
            ("pipecat.md", through_pipecat, streamed()),
            ("livekit.md", through_livekit, streamed(endpoint_s=0.35)),
        ]:
            for stt, mode, expected in zip(services(page, server.port), ("live", "upload"), (live, whole), strict=True):
                heard = await through(stt, pcm)
                print(f"{page}, {mode}: {'the same' if heard == expected else f'not {expected!r}, but'}: {heard!r}")
                met &= heard == expected != ""
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("audio", type=Path)
    sys.exit(not asyncio.run(main(**vars(parser.parse_args()))))
