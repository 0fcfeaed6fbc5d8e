"""What every request must get past: where it comes from, its token, and its size."""

from http import HTTPStatus
from typing import Final
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from neartime.model.limits import MAX_REQUEST_BYTES
from neartime.model.units import format_size
from neartime.service.dashboard.pages import shell_page
from neartime.service.destination import is_loopback
from neartime.service.replies import problem
from neartime.store.database import StateError
from neartime.store.tokens import Tokens

HEALTH: Final = "/health"
_TOO_LARGE: Final = f"body: larger than the limit of {format_size(MAX_REQUEST_BYTES)}"


class Guard:
    """It stands before the router, so that no route can be added without it.

    Tokens come only in a header, and never in a cookie, which a browser would send unasked.
    """

    def __init__(self, app: ASGIApp, tokens: Tokens, on_loopback: bool) -> None:
        self._app = app
        self._tokens = tokens
        self._on_loopback = on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            refusal = self._check_source(scope, headers) or self._check_token(scope, headers)
        except StateError as error:
            refusal = problem(HTTPStatus.SERVICE_UNAVAILABLE, error)
        if refusal is None and int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            refusal = problem(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
        await (refusal or self._app)(scope, _bounded(receive), send)

    def _check_source(self, scope: Scope, headers: Headers) -> Response | None:
        host = headers.get("host", "")
        # A site can point its own name at loopback. Beyond that, the certificate stops it.
        if self._on_loopback and not _names_loopback(host):
            return problem(HTTPStatus.FORBIDDEN, f"Host: expected localhost, but found {host!r}")
        origin = headers.get("origin")
        if origin is not None and origin != f"{scope['scheme']}://{host}":
            return problem(HTTPStatus.FORBIDDEN, f"Origin: {origin!r} may not use this service")
        return None

    def _check_token(self, scope: Scope, headers: Headers) -> Response | None:
        if scope["path"] == HEALTH:
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        user = self._tokens.user(token.strip()) if scheme.lower() == "bearer" else None
        if user is None:
            text = f"Authorization: the token is {'not known' if token else 'missing'}"
            status = HTTPStatus.UNAUTHORIZED
            # The dashboard's empty shell holds no data. It asks again with the link's token.
            refusal = shell_page(status) if scope["path"] == "/" else problem(status, text)
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        if user.role == "viewer" and scope["method"] != "GET":
            return problem(HTTPStatus.FORBIDDEN, "Authorization: this token can only look")
        scope["user"] = user
        return None


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _bounded(receive: Receive) -> Receive:
    """A chunked body doesn't state its length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_REQUEST_BYTES:
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
        return message

    return counted
