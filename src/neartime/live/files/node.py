"""One node's files, and the questions that other nodes and submitters ask about them."""

import os
import shutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from neartime.live.files.cache import Cache
from neartime.live.files.folder import CHUNK_BYTES, Folder
from neartime.live.files.refs import FileError, FileRef, Stamp, UnreachableError
from neartime.live.files.throttle import Throttle
from neartime.live.work import Station
from neartime.model.levels import REMOTE

P = ParamSpec("P")
T = TypeVar("T")

# With no stated size, the cache may take this much of the disk that is free when the node starts.
_DEFAULT_CACHE_SHARE = 0.25
# A holder remembers who fetched each of this many files, to send their neighbours to them.
_REMEMBERED_FILES = 10_000


class Caller(Protocol):
    """A node's station, or a submitter's session."""

    def call(self, node: str, function: Callable[..., T], /, *args: Any) -> T: ...


def ask(
    caller: Caller,
    node: str,
    method: Callable[Concatenate["NodeFiles", P], T],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Call a function with another node's `NodeFiles`, and wait for the answer."""
    try:
        answer: T = caller.call(node, _answer, method, args, kwargs)
        return answer
    except ConnectionError as error:
        raise UnreachableError(f"{node} can't be reached: {error}") from None


def _answer(
    station: Station, method: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> T:
    return method(station.service(NodeFiles), *args, **kwargs)


class Description(NamedTuple):
    stamp: Stamp
    mode: int
    copied_by: tuple[str, ...]  # nodes that may have a copy in their caches


class NodeFiles:
    """A station's service: get it with `station.service(NodeFiles)`."""

    def __init__(self, station: Station) -> None:
        self.station = station
        self.name = station.node.name
        data = station.node.data
        self.data = Folder(data, f"{self.name}'s data folder") if data else None
        self.made = Folder(station.folder / "made", f"{self.name}'s outputs", gets_linked=True)
        capacity = station.topology.cache
        if capacity is None:
            capacity = int(shutil.disk_usage(station.folder).free * _DEFAULT_CACHE_SHARE)
        self.cache = Cache(station.folder / "cache", capacity, station.add_copy, station.drop_copy)
        self.throttles = [Throttle(rate) for rate in station.topology.bandwidth]
        self._copied_by: OrderedDict[str, tuple[str, ...]] = OrderedDict()
        self._lock = threading.Lock()

    def close(self) -> None:
        """Its files go with the station's folder."""

    def level(self, node: str) -> int:
        peer = self.station.peers().get(node)
        return self.station.node.level_to(peer) if peer else REMOTE

    def locate(self, ref: FileRef) -> tuple[Folder, str]:
        """The folder in which this node would hold the original, and its name there."""
        if ref.home:
            return self.made, f"{ref.home}/{ref.name}"
        if self.data is None:
            raise FileError(f"{self.name} has no data folder")
        return self.data, ref.name

    def original(self, ref: FileRef) -> tuple[Path, os.stat_result]:
        folder, name = self.locate(ref)
        status = folder.status(name)
        if status is None:
            # A worker that has replaced another has its data, but nothing that it made.
            error = UnreachableError if ref.home else FileError
            raise error(f"{ref.name!r} is no longer in {folder.label}")
        if folder.stamp(status) != ref.stamps[self.name]:
            if ref.home:
                raise FileError(f"{ref.name!r} was changed on {self.name} by a task that read it")
            if others := ", ".join(holder for holder in ref.stamps if holder != self.name):
                raise FileError(
                    f"{ref.name!r} has changed on {self.name} since the job began, so it may"
                    f" disagree with the one on {others}"
                )
        return folder.root / name, status

    def keep(self, home: str, name: str, path: Path) -> FileRef:
        """Move a finished file to where it can be served, until `discard`."""
        kept = self.made.path(f"{home}/{name}")
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)
        return FileRef(name, {self.name: self.made.stamp(kept.stat())}, home)

    # What others call.

    def listing(self, patterns: list[str], names: list[str]) -> dict[str, Stamp]:
        """The data files that match a pattern or have one of the names."""
        assert self.data is not None
        return self.data.stamps(patterns, names)

    def digests(self, names: list[str]) -> list[bytes]:
        assert self.data is not None
        return [self.data.digest(name) for name in names]

    def describe(self, ref: FileRef, copier: str = "") -> Description:
        """The original as it is now. `copier` is about to have a copy."""
        _, status = self.original(ref)
        with self._lock:
            copied_by = self._copied_by.pop(ref.key, ())
            is_new = copier and copier not in copied_by
            self._copied_by[ref.key] = (*copied_by, copier) if is_new else copied_by
            if len(self._copied_by) > _REMEMBERED_FILES:
                self._copied_by.popitem(last=False)
        return Description(self.locate(ref)[0].stamp(status), status.st_mode & 0o777, copied_by)

    def read(self, ref: FileRef, stamp: Stamp, offset: int, count: int) -> bytes:
        folder, name = self.locate(ref)
        return folder.read(name, stamp, offset, count)

    def read_copy(self, key: str, version: Hashable, offset: int, count: int) -> bytes:
        if copy := self.cache.pin(key, version):
            try:
                with copy.path.open("rb") as file:
                    piece = os.pread(file.fileno(), min(count, CHUNK_BYTES), offset)
                if copy.is_intact():
                    return piece
            finally:
                self.cache.release(copy)
        raise FileError(f"{self.name} has no copy of {key!r}")

    def discard(self, home: str) -> None:
        """Remove the made files in that folder and below it, and copies of other nodes' too."""
        shutil.rmtree(self.made.path(home), ignore_errors=True)
        self.cache.forget(f"{home}/")
