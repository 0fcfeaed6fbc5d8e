"""A node's identity, its peers, its processes and its long-lived services."""

import asyncio
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, TypeVar, cast

from distributed import Worker

from neartime.live.calls import pack_call, unpack_answer
from neartime.live.link import CALL_OP
from neartime.live.messages import Copied, FromWorker, Peers
from neartime.live.processes.launcher import Launcher
from neartime.live.work import Service, Station
from neartime.model.topology import Node, Topology

_S = TypeVar("_S", bound=Service)


class DaskStation:
    """The `Station` of a Dask worker. Make it on the worker's event loop."""

    def __init__(
        self, worker: Worker, topology: Topology, tell: Callable[[FromWorker], None]
    ) -> None:
        self.node = Node(str(worker.name))
        self.topology = topology
        self.folder = Path(tempfile.mkdtemp(prefix="neartime-", dir=worker.local_directory))
        self.launcher = Launcher(self.folder)
        self._worker = worker
        self._tell = tell
        self._loop = asyncio.get_running_loop()
        self._peers: dict[str, Node] = {}
        self._addresses: dict[str, str] = {}
        self._calls: dict[asyncio.Task[Any], str] = {}
        self._services: dict[object, Service] = {}
        self._lock = threading.RLock()

    def service(self, make: Callable[[Station], _S]) -> _S:
        with self._lock:
            if make not in self._services:
                self._services[make] = make(self)
            return cast(_S, self._services[make])

    def peers(self) -> Mapping[str, Node]:
        return self._peers

    def call(self, peer: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        calling = self._call(peer, pack_call(function, args, kwargs))
        try:
            packed = asyncio.run_coroutine_threadsafe(calling, self._loop).result()
        except (OSError, KeyError, CancelledError) as error:
            raise ConnectionError(f"{peer} can't be reached") from error
        return unpack_answer(packed)

    def add_copy(self, name: str) -> None:
        self._loop.call_soon_threadsafe(self._tell, Copied(name, True))

    def drop_copy(self, name: str) -> None:
        self._loop.call_soon_threadsafe(self._tell, Copied(name, False))

    def update(self, change: Peers) -> None:
        peers = dict(self._peers)  # other threads may be reading the old one
        for name in change.left:
            peers.pop(name, None)
            self._addresses.pop(name, None)
        for node, address in change.joined:
            peers[node.name] = node
            self._addresses[node.name] = address
        self._peers = peers
        self.node = peers[change.own_name]
        for call, peer in self._calls.items():
            if peer in change.left:
                call.cancel()

    def close(self) -> None:
        """Blocks until every process is gone."""
        try:
            for service in reversed(list(self._services.values())):
                service.close()
        finally:
            self.launcher.close()

    async def _call(self, peer: str, call: bytes) -> bytes:
        task = cast("asyncio.Task[Any]", asyncio.current_task())
        self._calls[task] = peer
        try:
            remote = self._worker.rpc(self._addresses[peer])
            return cast(bytes, await getattr(remote, CALL_OP)(call=call))
        finally:
            del self._calls[task]
