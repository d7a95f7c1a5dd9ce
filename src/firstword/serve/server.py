"""Opens the ports, and runs until it is told to stop."""

from __future__ import annotations

import asyncio
import gc
import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import NamedTuple, TypeVar

from firstword.runtime.errors import FirstwordError
from firstword.serve import http
from firstword.serve.connection import Service
from firstword.serve.metrics import Metrics
from firstword.serve.protocols.wyoming import WyomingSession
from firstword.serve.scheduler import Scheduler, ServedModel
from firstword.serve.settings import MAX_MESSAGE_BYTES, Settings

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
    servers: dict[str, asyncio.Server] = {}
    wyoming_connections = 0

    async def on_wyoming(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal wyoming_connections
        wyoming_connections += 1
        service.track()
        try:
            await WyomingSession(service, reader, writer).run(wyoming_connections)
        finally:
            wyoming_connections -= 1

    async with AsyncExitStack() as exits:
        for lane in lanes:
            exits.callback(lane.cancel)
        on_http = await exits.enter_async_context(http.connections_to(service))
        exits.push_async_callback(service.stop)
        if (port := settings.vosk_port) is not None:
            starting = asyncio.get_running_loop().create_server(on_http, settings.host, port, backlog=_BACKLOG)
            servers["http"] = await _bind(starting, settings.host, port)
            exits.callback(servers["http"].close)
        if (port := settings.wyoming_port) is not None:
            starting = asyncio.start_server(on_wyoming, settings.host, port, limit=MAX_MESSAGE_BYTES, backlog=_BACKLOG)
            servers["wyoming"] = await _bind(starting, settings.host, port)
            exits.callback(servers["wyoming"].close)
        ports = {name: server.sockets[0].getsockname()[1] for name, server in servers.items()}
        if settings.discovery:
            await _announce(*servers["wyoming"].sockets[0].getsockname()[:2])
        capacities = {name: lane.capacity for name, lane in service.scheduler.lanes.items()}
        on_ready(Listening(ports.get("http"), ports.get("wyoming"), capacities))
        await stop.wait()


async def _announce(address: str, port: int) -> None:
    """Let Home Assistant find the Wyoming port by zeroconf."""
    from wyoming.zeroconf import HomeAssistantZeroconf

    host = None if ipaddress.ip_address(address).is_unspecified else address
    name = f"firstword-{socket.gethostname().partition('.')[0]}-{port}"
    await HomeAssistantZeroconf(port, name, host).register_server()


async def _bind(server: Awaitable[T], host: str, port: int) -> T:
    try:
        return await server
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
        raise FirstwordError(f"cannot listen on {host}, port {port}: {reason}") from error
