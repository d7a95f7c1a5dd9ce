"""The HTTP port: its routes, the guard that every request passes, the page, the health check and the metrics."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import generate_latest

from firstword.runtime.asr.recognizer import Recognizer
from firstword.serve.access import check_origin, check_token, opens_socket
from firstword.serve.connection import Service
from firstword.serve.options import languages_of
from firstword.serve.protocols.openai.common import error_of, list_models
from firstword.serve.protocols.openai.realtime import open_realtime
from firstword.serve.protocols.openai.transcriptions import Transcriptions
from firstword.serve.protocols.vosk import VoskSession
from firstword.serve.scheduler import Lane
from firstword.serve.settings import MAX_MESSAGE_BYTES, Refusal
from firstword.serve.websocket import WebSocket

_PAGE = Path(__file__).parent / "page"
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("page", "capture", "upload")},
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_STATUSES = {
    "origin": HTTPStatus.FORBIDDEN,
    "token": HTTPStatus.UNAUTHORIZED,
    "no-model": HTTPStatus.NOT_FOUND,
    "not-found": HTTPStatus.NOT_FOUND,
    "idle": HTTPStatus.REQUEST_TIMEOUT,
    "oversized": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "internal": HTTPStatus.INTERNAL_SERVER_ERROR,
    "full": HTTPStatus.SERVICE_UNAVAILABLE,
    "stopping": HTTPStatus.SERVICE_UNAVAILABLE,
}
_RETRY_AFTER_S = 2


@asynccontextmanager
async def connections_to(service: Service) -> AsyncIterator[Callable[[], asyncio.Protocol]]:
    """Give what answers a new connection. One too many is closed at once."""
    with Transcriptions(service) as transcriptions:
        runner = web.AppRunner(
            _application(service, transcriptions),
            access_log=None,
            logger=logging.Logger("aiohttp", logging.CRITICAL),  # it would quote each malformed request
            handler_cancellation=True,
            auto_decompress=False,
            keepalive_timeout=service.settings.idle_s,
            shutdown_timeout=0.5,
        )
        await runner.setup()

        class Doorway(asyncio.Protocol):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                assert runner.server
                if len(runner.server.connections) >= service.max_connections:
                    return transport.close()
                transport.set_protocol(handler := runner.server())
                handler.connection_made(transport)

        try:
            yield Doorway
        finally:
            await runner.cleanup()


def _application(service: Service, transcriptions: Transcriptions) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        service.track()
        try:
            plain_path = None if opens_socket(request) else request.path
            if plain_path != "/health":
                check_origin(service.settings, request)
            if request.method == "OPTIONS":  # a browser asks this first, and with no token
                asked = request.headers.get("Access-Control-Request-Headers", "")
                return web.Response(headers={"Access-Control-Allow-Headers": asked})
            if plain_path not in ("/health", *_FILES):
                check_token(service.settings, request)
            return await handler(request)
        except (ConnectionError, web.HTTPException):
            raise
        except Exception as error:
            return _refused(request, service.refusal(error))

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        response.headers.pop("Server", None)
        if (origin := request.headers.get("Origin", "")).lower() in service.settings.origins:
            response.headers["Access-Control-Allow-Origin"] = origin

    async def route(request: web.Request) -> web.StreamResponse:
        match request.method, request.path.removesuffix("/"), opens_socket(request):
            case "POST", "/v1/audio/transcriptions", False:
                return await transcriptions.answer(request)
            case "GET", "/v1/realtime", True:
                return await open_realtime(service, request)
            case "GET", _, True:  # Vosk's clients use any path
                return await _open_vosk(service, request)
            case "GET" | "HEAD", _, _:
                return _get(service, request.path)
        raise Refusal("not-found", "not found")

    application = web.Application(middlewares=[guard])
    application.on_response_prepare.append(add_headers)
    application.router.add_route("*", "/{path:.*}", route)
    return application


def _refused(request: web.Request, refusal: Refusal) -> web.Response:
    status = _STATUSES.get(refusal.code, HTTPStatus.BAD_REQUEST)
    headers = {"Retry-After": str(_RETRY_AFTER_S)} if status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    if request.path.startswith("/v1/"):
        return web.json_response({"error": error_of(refusal)}, status=status, headers=headers)
    return web.Response(text=f"{refusal}\n", status=status, headers=headers)


async def _open_vosk(service: Service, request: web.Request) -> WebSocket:
    """With the model that `?model=` names; else the first recogniser, or the first spotter."""
    scheduler, name = service.scheduler, request.query.get("model")
    if name and name not in scheduler.lanes:
        raise Refusal("no-model", f"this server's models are: {', '.join(scheduler.lanes)}")
    lane = scheduler.lanes[name] if name else (scheduler.recognizers + scheduler.spotters)[0]
    scheduler.check_room(lane)
    socket = WebSocket(request, MAX_MESSAGE_BYTES)
    await socket.prepare(request)
    await VoskSession(service, socket, lane, request.query).run()
    return socket


def _get(service: Service, path: str) -> web.Response:
    scheduler = service.scheduler
    if path in _FILES:
        name, kind = _FILES[path]
        return web.Response(body=(_PAGE / name).read_bytes(), content_type=kind, charset="utf-8")
    match path:
        case "/health" if any(lane.has_failed for lane in scheduler.lanes.values()):
            return web.Response(text="a model's scheduler has failed\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        case "/health":
            return web.Response(text="ok\n")
        case "/metrics":
            kind = "text/plain; version=0.0.4; charset=utf-8"
            return web.Response(body=generate_latest(service.metrics.registry), headers={"Content-Type": kind})
        case "/models":
            return web.json_response([_describe(service, lane) for lane in scheduler.recognizers + scheduler.spotters])
        case "/v1/models":
            return web.json_response(list_models(service))
    raise Refusal("not-found", "not found")


def _describe(service: Service, lane: Lane) -> dict[str, object]:
    manifest = lane.model.manifest
    return {
        "name": lane.name,
        "task": manifest.task,
        "keywords": getattr(manifest, "keywords", []),
        "languages": languages_of(lane, service.settings.language) if isinstance(lane.model, Recognizer) else [],
        "chunk_ms": manifest.timing.chunk_ms,
        "lookahead_ms": manifest.lookahead_ms,
        "streams": lane.streams,
        "capacity": lane.capacity,
    }
