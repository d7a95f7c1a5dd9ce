"""What a server is told, and the limits that it always keeps."""

from __future__ import annotations

from dataclasses import dataclass, field

VOSK_PORT, WYOMING_PORT = 2700, 10300

MAX_MESSAGE_BYTES = 2**20
MAX_QUEUED_S = 5.0
"""The most audio that one stream queues. Beyond it the connection is not read, so the sender slows down."""
MAX_UNREAD_BYTES = 4 * 2**20
"""The most bytes of replies that one client may leave unread."""
SPARE_CONNECTIONS = 256
"""The connections that each port takes, beyond the streams that can run."""
STOP_S = 10.0
"""How long a server may take to stop. For the first half, it works on the audio that it already has."""

MAX_APPEND_BYTES = 15 * 2**20 + 2**10
"""A message of OpenAI's realtime protocol."""
MAX_UPLOAD_BYTES, MAX_UPLOAD_S = 2**30, 12 * 3600
MAX_UPLOADS, MAX_SPOOLED_BYTES = 32, 4 * 2**30
"""The uploads that may be under way at once, and their size together."""
SLOWEST_UPLOAD_BYTES_PER_S = 8000


@dataclass(frozen=True)
class Settings:
    """A server's options: where it listens, whom it lets in, and for how long."""

    host: str = "127.0.0.1"
    vosk_port: int | None = VOSK_PORT
    wyoming_port: int | None = WYOMING_PORT
    """None leaves a port closed, and 0 takes any free one."""
    token: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    max_streams: int | None = None
    idle_s: float = 60.0
    language: str | None = None
    vosk_rate: int = 8000
    """That of a Vosk client which names none."""
    discovery: bool = False
    """Whether the Wyoming port is announced by zeroconf."""


class Refusal(Exception):
    """The error that ends one connection. Its message goes to that client, and never to a log.

    It is no ValueError, as the wyoming package takes those for the end of the connection.
    """

    def __init__(self, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.code, self.field = code, field
