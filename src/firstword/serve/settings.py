"""What a server is told, and the limits that it always keeps."""

from __future__ import annotations

from dataclasses import dataclass, field

VOSK_PORT, WYOMING_PORT = 2700, 10300

MAX_MESSAGE_BYTES = 2**20
MAX_QUEUED_S = 5.0
"""Of one stream's audio. Beyond it the connection is not read, which slows the sender and loses nothing."""
MAX_UNREAD_BYTES = 4 * 2**20
"""Of replies to one client."""
SPARE_CONNECTIONS = 256
"""On each port, beyond the streams that can run."""
STOP_S = 10.0
"""How long a stopping server works on the audio that it already has."""


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    vosk_port: int | None = VOSK_PORT
    wyoming_port: int | None = WYOMING_PORT
    """None leaves a port closed, and 0 takes any free one."""
    token: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    max_streams: int | None = None
    idle_s: float = 60.0
    language: str = "en"


class Refusal(Exception):
    """Ends one connection. Its message goes to that client, and never to a log.

    It is no ValueError, as the wyoming package takes those for the end of the connection.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
