"""Batches of messages over a Dask connection, which brings its own transport and TLS."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, Final

from distributed.comm.core import Comm, CommClosedError
from msgspec import Struct, msgpack

PLUGIN_NAME: Final = "neartime"
# The names of our handlers on Dask's servers.
JOIN_OP: Final = "neartime_join"
CALL_OP: Final = "neartime_call"
STREAM_OP: Final = "neartime"


class Link:
    """Whatever is sent during one turn of the event loop leaves as one batch, with the time."""

    def __init__(self, comm: Comm, incoming: Any, clock: Callable[[], float]) -> None:
        self._comm = comm
        self._clock = clock
        self._decoder = msgpack.Decoder(tuple[float, list[incoming]])
        self._unsent: list[Struct] = []
        self._writer: asyncio.Task[None] | None = None

    def send(self, message: Struct) -> None:
        self._unsent.append(message)
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())

    async def batches(self) -> AsyncIterator[tuple[float, list[Any]]]:
        """Each with the sender's time, until the connection closes."""
        with suppress(CommClosedError):
            while True:
                yield self._decoder.decode(await self._comm.read())

    async def close(self) -> None:
        if self._writer is not None:
            await self._writer
        await self._comm.close()

    async def _write(self) -> None:
        try:
            while self._unsent:
                batch, self._unsent = self._unsent, []
                with suppress(CommClosedError):
                    await self._comm.write(msgpack.encode((self._clock(), batch)))
        finally:
            self._writer = None
