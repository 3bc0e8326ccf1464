"""Who may use the page, which exposes a microphone."""

import hashlib
import hmac
import os
from collections.abc import Awaitable, Callable

from aiohttp import web

from ..daemon.settings import Web
from ..errors import AedstreamError
from ..settings_file import read_secret
from ..urls import is_loopback, names_this_machine, split_address

_COOKIE = "aedstream"
_COOKIE_LIFE_S = 365 * 86_400
_MIN_TOKEN_LENGTH = 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def _digest(token: str) -> str:
    return hashlib.sha256(b"aedstream " + token.encode(errors="replace")).hexdigest()


def refuse(code: int, reason: object) -> web.Response:
    return web.json_response({"error": str(reason)}, status=code)


def _is_public(request: web.Request) -> bool:
    """What the login form needs."""
    return request.path in ("/", "/login") or request.path.startswith("/static/")


def _is_from_another_site(request: web.Request) -> bool:
    """Another site may still link to what is public."""
    host = request.headers.get("Host", "")
    if request.headers.get("Origin") not in (None, f"http://{host}", f"https://{host}"):
        return True
    is_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    return is_elsewhere and not _is_public(request)


class Guard:
    def __init__(self, settings: Web) -> None:
        if settings.token_file:
            token = read_secret(settings.token_file)
        else:
            token = os.environ.get("AEDSTREAM_WEB_TOKEN", "")
        host, _ = split_address(settings.address)
        needs_token = token or settings.token_file or not is_loopback(host)
        if needs_token and len(token) < _MIN_TOKEN_LENGTH:
            raise AedstreamError(
                f"the page on {settings.address} needs a token of {_MIN_TOKEN_LENGTH} characters "
                "or more; set AEDSTREAM_WEB_TOKEN"
            )
        # None for a page on loopback without a token, which only this machine can reach.
        self._digest = _digest(token) if token else None

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._digest is None and not names_this_machine(request.headers.get("Host", "")):
            return refuse(403, "this page answers only to this machine's own names")
        if _is_from_another_site(request):
            return refuse(403, "other sites may not use this page")
        if not _is_public(request) and not self._has_token(request):
            return refuse(401, "a token is needed")
        try:
            return await handler(request)
        except AedstreamError as error:
            return refuse(400, error)
        except OSError as error:
            return refuse(507, error.strerror)

    def _has_token(self, request: web.Request) -> bool:
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return self._admits(_digest(bearer)) or self._admits(request.cookies.get(_COOKIE, ""))

    def _admits(self, digest: str) -> bool:
        if self._digest is None:
            return True
        return hmac.compare_digest(digest.encode(errors="replace"), self._digest.encode())

    async def log_in(self, request: web.Request) -> web.Response:
        digest = _digest((await request.read()).decode(errors="replace"))
        if not self._admits(digest):
            return refuse(401, "that is not the token")
        response = web.json_response({})
        response.set_cookie(
            _COOKIE, digest, httponly=True, samesite="Strict", max_age=_COOKIE_LIFE_S
        )
        return response


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
