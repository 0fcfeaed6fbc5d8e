"""Finding the service and asking it, with only the standard library, which loads quickly."""

import json
import os
import select
import socket
import ssl
import time
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ipaddress import ip_address
from typing import Any, Final
from urllib.parse import urlencode, urlsplit

from neartime.model.errors import InputError
from neartime.model.limits import MAX_REQUEST_BYTES
from neartime.model.units import format_size
from neartime.service.errors import Refusal, UnavailableError
from neartime.store.folder import StateFolder

_Name = str | os.PathLike[str]

# How long those who wait for a job or follow its output wait for a service to come back.
RESTART_SECONDS: Final = 120.0
_RETRY_SECONDS: Final = 0.25
_REPLY_SECONDS: Final = 600.0  # listing a huge job's inputs takes minutes
_REUSE_SECONDS: Final = 5.0


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Wire:
    def __init__(
        self, url: str | None, folder: StateFolder, token: str | None, ca_file: _Name | None
    ) -> None:
        self._url = url and url.strip().rstrip("/")
        self._folder = folder
        self._token = token
        self._ca_file = ca_file
        self._idle: list[tuple[float, HTTPConnection, str]] = []  # with last use and token

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def ask_patiently(self, path: str, deadline: float, **query: object) -> Any:
        gives_up = None
        while True:
            try:
                return self.ask("GET", path, **query)
            except UnavailableError:
                gives_up = gives_up or min(deadline, time.monotonic() + RESTART_SECONDS)
                if time.monotonic() >= gives_up:
                    raise
                time.sleep(_RETRY_SECONDS)

    def ask(self, method: str, path: str, body: object = None, **query: object) -> Any:
        data = None if body is None else json.dumps(body, default=_plain).encode()
        if data and len(data) > MAX_REQUEST_BYTES:
            raise InputError(
                f"the submission is larger than the limit of {format_size(MAX_REQUEST_BYTES)};"
                " name its inputs with a pattern, or send them in several jobs"
            )
        given = {name: value for name, value in query.items() if value is not None}
        target = f"{path}?{urlencode(given, errors='replace')}" if given else path
        connection, token = self._connection()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        place = f"{connection.host}:{connection.port}"
        try:
            connection.request(method, target, data, headers)
            response = connection.getresponse()
            content = response.read()
        except ssl.SSLCertVerificationError as error:
            hint = "name its authority's certificate with --ca-file"
            raise InputError(f"{place} can't be trusted: {error.verify_message}; {hint}") from None
        except (OSError, HTTPException) as error:
            connection.close()
            doubt = "; it may have stored the job, so repeat it only with its key" if data else ""
            message = f"the service at {place} doesn't answer: {error}"
            is_unsent = isinstance(error, ConnectionRefusedError)
            raise UnavailableError(message if is_unsent else message + doubt) from None
        self._idle.append((time.monotonic(), connection, token))
        try:
            answer = json.loads(content)
            if response.status < HTTPStatus.BAD_REQUEST:
                return answer
            detail = answer["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"{place} gave no Neartime reply, but {response.status} {response.reason}"
        if response.status == HTTPStatus.SERVICE_UNAVAILABLE:
            raise UnavailableError(detail)
        raise Refusal(response.status, detail)

    def _connection(self) -> tuple[HTTPConnection, str]:
        while True:
            try:
                used, connection, token = self._idle.pop()
            except IndexError:
                return self._open()
            # One that is readable has been closed from the other end.
            is_open = connection.sock and not _is_readable(connection.sock)
            if is_open and time.monotonic() - used < _REUSE_SECONDS:
                return connection, token
            connection.close()

    def _open(self) -> tuple[HTTPConnection, str]:
        url, token, certificate = self._find()
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
            if parts.scheme not in ("http", "https") or not host.isprintable() or " " in host:
                raise ValueError
            host.encode("idna")
        except ValueError:
            host = ""
        if not host:
            raise InputError(f"{url!r} is not a URL such as https://build.example.org:8642")
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token has characters that no token has")
        if parts.scheme == "https":
            context = self._trusting(certificate)
            return HTTPSConnection(host, port, timeout=_REPLY_SECONDS, context=context), token
        if not is_loopback(host):
            raise InputError(f"{url} would carry your token in the clear; use https")
        return HTTPConnection(host, port, timeout=_REPLY_SECONDS), token

    def _find(self) -> tuple[str, str, str | None]:
        """The URL, the token, and for the state's own service, its certificate."""
        folder = self._folder
        if self._url and self._token:
            return self._url, self._token.strip(), None
        try:
            local = folder.address()
            # The owner's token goes to no other service than their own.
            if local and self._url in (
                None,
                local.url,
                local.url.replace("127.0.0.1", "localhost"),
            ):
                return (
                    local.url,
                    (self._token or folder.token.read_text()).strip(),
                    local.certificate,
                )
        except OSError as error:
            hint = "ask its owner for a token, and use --url"
            raise InputError(
                f"can't read the state in {folder.path}: {error.strerror}; {hint}"
            ) from None
        if self._url:
            raise InputError(f"{self._url} needs a token; set NEARTIME_TOKEN or give --token-file")
        raise UnavailableError(
            f"no service is running with its state in {folder.path}; start one with"
            " `neartime serve`, or name another with --state or --url"
        )

    def _trusting(self, own_certificate: str | None) -> ssl.SSLContext:
        trusted = own_certificate or self._ca_file
        try:
            context = ssl.create_default_context(cafile=trusted)
        except OSError as error:
            raise InputError(f"can't read a certificate from {trusted}: {error}") from None
        if own_certificate:  # the very one, whoever signed it and whatever names it bears
            context.check_hostname = False
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


def _plain(value: object) -> object:
    """What JSON has no form for. The service names the field of any text that is wrong there."""
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)


def _is_readable(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))
