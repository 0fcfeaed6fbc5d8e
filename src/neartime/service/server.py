"""The service's life: starting on a session's event loop, listening, and stopping in order."""

import asyncio
import gc
import socket
import ssl
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Final, NamedTuple

import uvicorn

from neartime.formats.config.jobs import JobTable
from neartime.model.errors import InputError
from neartime.service.destination import is_loopback
from neartime.service.routes import make_app
from neartime.service.service import Service
from neartime.store.tokens import Tokens

_GOODBYE_SECONDS: Final = 2
# Longer than our own clients reuse a connection.
_KEEP_ALIVE_SECONDS: Final = 30


class Tls(NamedTuple):
    certificate: Path
    key: Path | None


def listen(host: str, port: int, tls: Tls | None) -> socket.socket:
    if tls is None and not is_loopback(host):
        raise InputError(
            f"--host {host} reaches beyond this machine, where tokens would travel in the clear;"
            " give a certificate with --tls-cert and --tls-key"
        )
    try:
        if tls is not None:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*tls, password="")
    except OSError as error:
        raise InputError(
            f"--tls-cert, --tls-key: expected a PEM certificate and its unencrypted key: {error}"
        ) from None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"can't listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit it. Otherwise each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(listener: socket.socket, tls: Tls | None) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def serving(
    service: Service, tokens: Tokens, listener: socket.socket, tls: Tls | None
) -> Iterator[Future[None]]:
    """The future is done if the server ends by itself."""
    config = uvicorn.Config(
        make_app(service, tokens, is_loopback(listener.getsockname()[0])),
        ssl_certfile=tls and tls.certificate,
        ssl_keyfile=tls and tls.key,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GOODBYE_SECONDS,
    )
    # Both take a tenth of a second the first time, which no client should have to wait for.
    config.load()
    JobTable.from_data({"command": ["true"]})
    gc.freeze()  # so that collections, which stop the scheduler, pass over all that is loaded
    server = uvicorn.Server(config)
    session = service.session
    session.wait(service.start())
    running = session.spawn(server.serve([listener]))

    async def stop() -> None:
        server.should_exit = True
        service.release_clients()
        await asyncio.wait([asyncio.wrap_future(running)])
        await service.stop()

    try:
        yield running
    finally:
        session.wait(stop())
    running.result()
