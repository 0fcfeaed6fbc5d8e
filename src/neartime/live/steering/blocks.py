"""`target` blocks, on the client's side."""

import asyncio
import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final

from distributed import Client
from msgspec.structs import replace

from neartime.live import dask_private
from neartime.live.steering.labels import BLOCK_TOPIC, Label

_TELLING_SECONDS: Final = 10.0

_current: Final[ContextVar["_Block | None"]] = ContextVar("neartime_block", default=None)
_untold_ends: Final[dict[Future[None], Client]] = {}


class _Block:
    """A thread or asyncio task that copied its context may submit while it ends, and after."""

    def __init__(self, label: Label) -> None:
        self._label = replace(label, block=secrets.token_hex(8))
        self._graphs: Counter[Client] = Counter()
        self._lock = threading.Lock()

    def label_graph(self, client: Client) -> str:
        with self._lock:
            if self._label.block:
                self._graphs[client] += 1
            return self._label.as_stimulus()

    def end(self) -> None:
        with self._lock:
            block, self._label = self._label.block, replace(self._label, block="")
            graphs, self._graphs = self._graphs, Counter()
        for client, count in graphs.items():
            if client.status == "running" and client.loop is not None:
                loop = client.loop.asyncio_loop  # type: ignore[attr-defined]
                told = asyncio.run_coroutine_threadsafe(_tell_end(client, block, count), loop)
                _untold_ends[told] = client
                told.add_done_callback(_untold_ends.pop)


@contextmanager
def block(label: Label) -> Iterator[None]:
    opened = _Block(label)
    token = _current.set(opened)
    try:
        yield
    finally:
        _current.reset(token)
        opened.end()


def await_ends(client: Client) -> None:
    """Until the scheduler has heard of the blocks that have ended."""
    wait([told for told, by in _untold_ends.copy().items() if by is client], _TELLING_SECONDS)


async def _tell_end(client: Client, block: str, graphs: int) -> None:
    if client.scheduler is not None:
        await client.scheduler.log_event(topic=BLOCK_TOPIC, msg=[client.id, block, graphs])


def _stimulus(client: Client) -> str | None:
    current = _current.get()
    return current.label_graph(client) if current else None


dask_private.stamp_graphs(_stimulus)
