"""The default microphone, through sounddevice."""

from __future__ import annotations

import queue
from collections.abc import Iterator

from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.samples import Block, Samples

_BLOCK_S = 0.02


def read_microphone() -> Iterator[Block]:
    """Yield blocks at the device's own rate, for ever. They queue while the caller is busy, so none is lost."""
    try:
        import sounddevice
    except OSError as error:
        raise FirstwordError("the microphone needs PortAudio; on Debian: apt install libportaudio2") from error

    blocks: queue.SimpleQueue[Samples] = queue.SimpleQueue()
    try:
        rate = int(sounddevice.query_devices(kind="input")["default_samplerate"])
        with sounddevice.InputStream(
            samplerate=rate,
            blocksize=round(rate * _BLOCK_S),
            channels=1,
            dtype="float32",
            callback=lambda data, *_: blocks.put(data[:, 0].copy()),
        ):
            while True:
                yield blocks.get(), rate
    except sounddevice.PortAudioError as error:
        raise FirstwordError(f"cannot open the microphone ({first_line(error)})") from error
