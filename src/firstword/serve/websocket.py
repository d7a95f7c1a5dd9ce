"""A client's WebSocket, as both of the protocols that use one need it."""

from __future__ import annotations

from contextlib import closing, suppress

from aiohttp import WSCloseCode, WSMsgType, web

from firstword.serve.connection import check_read
from firstword.serve.settings import Refusal

_CLOSE_WAIT_S = 2.0
_CLOSE_CODES = {
    "full": WSCloseCode.TRY_AGAIN_LATER,
    "stopping": WSCloseCode.GOING_AWAY,
    "internal": WSCloseCode.INTERNAL_ERROR,
    "oversized": WSCloseCode.MESSAGE_TOO_BIG,
}


class WebSocket(web.WebSocketResponse):
    """It sends no pings: the idle limit finds dead clients, and some live ones never answer a ping."""

    def __init__(self, request: web.Request, most_bytes: int, protocols: tuple[str, ...] = ()) -> None:
        super().__init__(timeout=_CLOSE_WAIT_S, protocols=protocols, compress=False, max_msg_size=most_bytes + 1)
        if request.transport is None:
            raise ConnectionResetError
        self._client, self._most_bytes = request.transport, most_bytes

    async def message(self) -> str | bytes:
        """The client's next one. Raises ConnectionError once it has gone."""
        received = await self.receive()
        if received.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
            raise ConnectionResetError
        check_read(self._client)
        return received.data

    def post(self, text: str) -> None:
        """Send at once, from the scheduler's turn. `send_str` writes before it first waits for a slow reader."""
        with suppress(StopIteration, ConnectionError), closing(self.send_str(text)) as sending:
            sending.send(None)

    async def close_for(self, refusal: Refusal) -> None:
        if refusal.code == "unread":
            return self._client.abort()
        await self.close(
            code=_CLOSE_CODES.get(refusal.code, WSCloseCode.POLICY_VIOLATION), message=refusal.code.encode()
        )

    async def close(self, *, code: int = WSCloseCode.OK, message: bytes = b"", drain: bool = False) -> bool:
        """aiohttp calls it too, for a message that is too long, and then gives no reason."""
        if code == WSCloseCode.MESSAGE_TOO_BIG and not message:
            message = f"the message exceeds limit of {self._most_bytes} bytes".encode()
        return await super().close(code=code, message=message, drain=drain)
