"""Asking the service, with only the standard library, which loads quickly."""

import json
import select
import socket
import ssl
import time
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any, Final
from urllib.parse import urlencode

from neartime.model.errors import InputError
from neartime.model.limits import MAX_REQUEST_BYTES
from neartime.model.units import format_size
from neartime.service.destination import Destination
from neartime.service.errors import Refusal, UnavailableError

# How long those who wait for a job or follow its output wait for a service to come back.
RESTART_SECONDS: Final = 120.0
_RETRY_SECONDS: Final = 0.25
_REUSE_SECONDS: Final = 5.0


class Wire:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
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
                return self._destination.open()
            # One that is readable has been closed from the other end.
            is_open = connection.sock and not _is_readable(connection.sock)
            if is_open and time.monotonic() - used < _REUSE_SECONDS:
                return connection, token
            connection.close()


def _plain(value: object) -> object:
    """What JSON has no form for. The service names the field of any text that is wrong there."""
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)


def _is_readable(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))
