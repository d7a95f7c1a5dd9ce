"""The WebSocket's port as HTTP: who may connect, the page, the health check and the metrics."""

from __future__ import annotations

import hmac
import ipaddress
import json
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from prometheus_client import generate_latest
from websockets import Headers, Request, Response
from websockets.asyncio.server import ServerConnection

from firstword.serve.connection import Service
from firstword.serve.scheduler import Lane
from firstword.serve.settings import Refusal

_PAGE = Path(__file__).parent / "page"
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/capture.js": ("capture.js", "text/javascript"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Connection": "close",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_STATUSES = {
    "origin": HTTPStatus.FORBIDDEN,
    "token": HTTPStatus.UNAUTHORIZED,
    "no-model": HTTPStatus.NOT_FOUND,
    "full": HTTPStatus.SERVICE_UNAVAILABLE,
}


def answer(service: Service, socket: ServerConnection, request: Request) -> Response | None:
    """Answer an HTTP request, or return None to let a WebSocket open."""
    try:
        return _route(service, socket, request)
    except (Refusal, ValueError) as error:  # urlsplit raises the second
        refusal = service.refusal(error if isinstance(error, Refusal) else Refusal("malformed", "not a valid address"))
        return _response(f"{refusal}\n".encode(), "text/plain", _STATUSES.get(refusal.code, HTTPStatus.BAD_REQUEST))


def chosen_lane(service: Service, request: Request) -> Lane:
    """The lane of the model that `?model=` names; else of the first recogniser, or the first spotter."""
    scheduler = service.scheduler
    name = _query(request, "model")
    if name and name not in scheduler.lanes:
        raise Refusal("no-model", f"this server's models are: {', '.join(scheduler.lanes)}")
    return scheduler.lanes[name] if name else (scheduler.recognizers + scheduler.spotters)[0]


def _route(service: Service, socket: ServerConnection, request: Request) -> Response | None:
    path = request.path.partition("?")[0]
    opens_socket = "websocket" in ",".join(request.headers.get_all("Upgrade")).lower()
    if path == "/health" and not opens_socket:
        return _response(b"ok\n", "text/plain")
    _check_origin(service, socket, request, opens_socket)
    if path in _FILES and not opens_socket:
        name, kind = _FILES[path]
        return _response((_PAGE / name).read_bytes(), kind)
    _check_token(service, request)
    if opens_socket:
        service.scheduler.check_room(chosen_lane(service, request))
        return None
    if path == "/metrics":
        return _response(generate_latest(service.metrics.registry), "text/plain; version=0.0.4")
    if path == "/models":
        lanes = service.scheduler.recognizers + service.scheduler.spotters
        return _response(json.dumps([_describe(lane) for lane in lanes]).encode(), "application/json")
    return _response(b"not found\n", "text/plain", HTTPStatus.NOT_FOUND)


def _describe(lane: Lane) -> dict[str, object]:
    manifest = lane.model.manifest
    return {
        "name": lane.name,
        "task": manifest.task,
        "keywords": getattr(manifest, "keywords", []),
        "chunk_ms": manifest.timing.chunk_ms,
        "lookahead_ms": manifest.lookahead_ms,
        "streams": lane.streams,
        "capacity": lane.capacity,
    }


def _check_origin(service: Service, socket: ServerConnection, request: Request, opens_socket: bool) -> None:
    """A browser may come from our own page or from an allowed origin.

    Anyone can point a name of theirs at this machine, and their page then seems to be of the same origin. So our own
    page counts only under an address, `localhost`, or the name that the server was told to listen on.
    """
    settings = service.settings
    host = ",".join(request.headers.get_all("Host")).lower()
    name = urlsplit(f"//{host}").hostname or ""
    is_ours = name in ("localhost", settings.host.lower()) or _is_address(name)
    # Some client libraries give the server itself as their origin. Unlike any browser, they name no user agent.
    may_be_own = is_ours or "User-Agent" not in request.headers
    for origin in (origin.lower() for origin in request.headers.get_all("Origin")):
        if origin not in settings.origins and not (may_be_own and urlsplit(origin).netloc == host):
            raise Refusal("origin", "a page of this origin may not use this server; --allow-origin would let it")
    is_ours = is_ours or any(urlsplit(origin).netloc == host for origin in settings.origins)
    # A page's plain requests to its own origin carry no Origin header.
    if not (is_ours or opens_socket) and ipaddress.ip_address(socket.local_address[0]).is_loopback:
        raise Refusal("origin", "this server does not answer under this name; --allow-origin would let it")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _check_token(service: Service, request: Request) -> None:
    if (token := service.settings.token) is None:
        return
    given = [_query(request, "token"), *(each.partition(" ")[2] for each in request.headers.get_all("Authorization"))]
    if not any(hmac.compare_digest(each.encode(errors="replace"), token.encode()) for each in given):
        raise Refusal("token", "this server needs its token, as ?token= or in an Authorization: Bearer header")


def _query(request: Request, key: str) -> str:
    return parse_qs(request.path.partition("?")[2]).get(key, [""])[0]


def _response(body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    headers = Headers(_HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))})
    return Response(status, status.phrase, headers, body)
