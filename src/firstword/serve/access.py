"""Who may use the HTTP port: the checks of a request's origin and of its token."""

from __future__ import annotations

import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import web

from firstword.serve.settings import Refusal, Settings


def opens_socket(request: web.Request) -> bool:
    return "websocket" in request.headers.get("Upgrade", "").lower()


def check_origin(settings: Settings, request: web.Request) -> None:
    """A browser may come from our own page or from an allowed origin.

    Anyone can point a name of theirs at this machine, and their page then seems to be of the same origin. So our own
    page counts only under an address, `localhost`, or the name that the server was told to listen on.
    """
    host = ",".join(request.headers.getall("Host", [])).lower()
    try:
        name = urlsplit(f"//{host}").hostname or ""
        origins = {origin.lower(): urlsplit(origin.lower()).netloc for origin in request.headers.getall("Origin", [])}
    except ValueError:
        raise Refusal("malformed", "not a valid address") from None
    is_ours = name in ("localhost", settings.host.lower()) or _is_address(name)
    # Some client libraries give the server itself as their origin. Unlike any browser, they name no user agent.
    may_be_own = is_ours or "User-Agent" not in request.headers
    for origin, site in origins.items():
        if origin not in settings.origins and not (may_be_own and site == host):
            raise Refusal("origin", "a page of this origin may not use this server; --allow-origin would let it")
    is_ours = is_ours or any(urlsplit(origin).netloc == host for origin in settings.origins)
    # A page's plain GET from its own origin carries no Origin header. Every other request of a page does.
    is_plain_get = request.method in ("GET", "HEAD") and not opens_socket(request)
    if (
        is_plain_get
        and not is_ours
        and ipaddress.ip_address(request.get_extra_info("sockname", ["::1"])[0]).is_loopback
    ):
        raise Refusal("origin", "this server does not answer under this name; --allow-origin would let it")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def check_token(settings: Settings, request: web.Request) -> None:
    if (token := settings.token) is None:
        return
    bearers = (each.partition(" ")[2] for each in request.headers.getall("Authorization", []))
    given = [request.query.get("token", ""), *bearers]
    if not any(hmac.compare_digest(each.encode(errors="replace"), token.encode()) for each in given):
        raise Refusal("token", "this server needs its token, as ?token= or in an Authorization: Bearer header")
