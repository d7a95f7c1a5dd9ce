"""Opens the ports, and runs until it is told to stop."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import signal
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from websockets.asyncio.server import ServerConnection, serve

from firstword.runtime.errors import FirstwordError
from firstword.serve import http
from firstword.serve.connection import Service
from firstword.serve.metrics import Metrics
from firstword.serve.protocols.vosk import VoskSession
from firstword.serve.protocols.wyoming import WyomingSession
from firstword.serve.scheduler import Scheduler, ServedModel
from firstword.serve.settings import MAX_MESSAGE_BYTES, STOP_S, Settings

T = TypeVar("T")

_BACKLOG = 1024


class Listening(NamedTuple):
    """The ports that a started server has opened, and how many streams each model takes."""

    vosk_port: int | None
    wyoming_port: int | None
    capacities: dict[str, int]


def run(models: Mapping[str, ServedModel], settings: Settings, on_ready: Callable[[Listening], object]) -> None:
    """Serve until SIGTERM or Ctrl-C. A second one ends the process at once."""

    async def main() -> None:
        loop = asyncio.get_running_loop()
        stop = asyncio.Event()

        def on_signal(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(stop.set)

        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, on_signal)
        await serve_until(stop, models, settings, on_ready)

    if sys.platform == "linux":  # a service starts with room for 1,024 connections, and may take more
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.freeze()  # a full collection would otherwise go through every module's objects, and make a step late
    asyncio.run(main())


async def serve_until(
    stop: asyncio.Event, models: Mapping[str, ServedModel], settings: Settings, on_ready: Callable[[Listening], object]
) -> None:
    """Serve until `stop` is set. Then every stream gets the result of the audio that it has sent."""
    metrics = Metrics()
    service = Service(settings, Scheduler(models, settings.max_streams, metrics), metrics)
    lanes = [asyncio.create_task(lane.run()) for lane in service.scheduler.lanes.values()]
    sessions: set[asyncio.Task[Any]] = set()
    servers: dict[str, Any] = {}

    connections: Counter[str] = Counter()

    class CountedConnection(ServerConnection):
        """A connection to the WebSocket's port, which is closed at once if there are too many."""

        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            super().connection_made(transport)
            connections["vosk"] += 1
            if connections["vosk"] > service.max_connections:
                transport.close()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            connections["vosk"] -= 1

    async def track(session: Awaitable[None]) -> None:
        task = asyncio.current_task()
        assert task
        sessions.add(task)
        task.add_done_callback(sessions.discard)
        await session

    async def on_vosk(socket: ServerConnection) -> None:
        assert socket.request
        await track(VoskSession(service, socket, http.chosen_lane(service, socket.request)).run())

    async def on_wyoming(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections["wyoming"] += 1
        try:
            await track(WyomingSession(service, reader, writer).run(connections["wyoming"]))
        finally:
            connections["wyoming"] -= 1

    try:
        if (port := settings.vosk_port) is not None:
            quiet = logging.Logger("websockets", logging.CRITICAL)  # it would log a line for each port scan, or frames
            opening = serve(
                on_vosk,
                settings.host,
                port,
                process_request=partial(http.answer, service),
                create_connection=CountedConnection,
                compression=None,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=4,
                ping_interval=None,  # the idle limit finds dead clients, and some live ones never answer a ping
                close_timeout=2,
                server_header=None,
                logger=quiet,
                backlog=_BACKLOG,
            )
            servers["vosk"] = await _bind(opening, settings.host, port)
        if (port := settings.wyoming_port) is not None:
            starting = asyncio.start_server(on_wyoming, settings.host, port, limit=MAX_MESSAGE_BYTES, backlog=_BACKLOG)
            servers["wyoming"] = await _bind(starting, settings.host, port)
        ports = {name: server.sockets[0].getsockname()[1] for name, server in servers.items()}
        capacities = {name: lane.capacity for name, lane in service.scheduler.lanes.items()}
        on_ready(Listening(ports.get("vosk"), ports.get("wyoming"), capacities))
        await stop.wait()
    finally:
        for name, server in servers.items():
            if name == "vosk":
                server.close(close_connections=False)
            else:
                server.close()
        service.stop()
        if sessions:
            await asyncio.wait(sessions, timeout=STOP_S)
        for task in *sessions, *lanes:
            task.cancel()


async def _bind(server: Awaitable[T], host: str, port: int) -> T:
    try:
        return await server
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
        raise FirstwordError(f"cannot listen on {host}, port {port}: {reason}") from error
