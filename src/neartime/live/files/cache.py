"""Copies of other nodes' files. The least recently used go first, and none that is in use."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

_CHECK_SECONDS = 0.05


@dataclass(eq=False)
class Copy:
    key: str
    version: Hashable
    size: int
    path: Path
    pins: int = 1
    modified: int | None = None  # its file's modification time, once it is whole

    def is_intact(self) -> bool:
        """False if something has written to it or removed it since it was fetched."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified)


class Cache:
    """Holds more than its capacity only while running tasks need all that it holds."""

    def __init__(self, folder: Path, capacity: int, changed: Callable[[str, bool], None]) -> None:
        self.folder = folder
        self.capacity = capacity
        self.size = 0
        self._changed = changed
        self._copies: OrderedDict[str, Copy] = OrderedDict()  # least recently used first
        self._numbers = itertools.count()
        self._condition = threading.Condition()

    def pin(self, key: str, version: Hashable) -> Copy | None:
        """The whole copy of that version, if there is one. Follow with `release`."""
        with self._condition:
            copy = self._copies.get(key)
            if copy is None or copy.modified is None or copy.version != version:
                return None
            if not copy.is_intact():
                self._drop(copy)
                return None
            copy.pins += 1
            return copy

    def obtain(
        self,
        key: str,
        version: Hashable,
        size: int,
        fetch: Callable[[Path], None],
        check: Callable[[], None],
    ) -> Copy:
        """Pin the copy, fetching it unless it is here or another task is fetching it."""
        with self._condition:
            while (copy := self._copies.get(key)) is not None and copy.modified is None:
                self._condition.wait(_CHECK_SECONDS)
                check()
            if pinned := self.pin(key, version):
                return pinned
            if outdated := self._copies.get(key):
                self._drop(outdated)
            copy = Copy(key, version, size, self.folder / str(next(self._numbers)))
            self._copies[key] = copy
            self.size += size
            self._trim()
        try:
            fetch(copy.path)
            modified = copy.path.stat().st_mtime_ns
        except BaseException:
            with self._condition:
                self._drop(copy)
                self.release(copy)
            raise
        with self._condition:
            copy.modified = modified
            self._changed(key, True)
            self._condition.notify_all()
        return copy

    def release(self, copy: Copy) -> None:
        with self._condition:
            copy.pins -= 1
            if self._copies.get(copy.key) is copy:
                self._copies.move_to_end(copy.key)
                if not copy.is_intact():
                    self._drop(copy)
            elif not copy.pins:
                self._delete(copy)
            self._trim()

    def forget(self, prefix: str) -> None:
        """Drop the copies whose keys begin so."""
        with self._condition:
            for copy in list(self._copies.values()):
                if copy.key.startswith(prefix) and copy.modified is not None:
                    self._drop(copy)

    def _trim(self) -> None:
        while self.size > self.capacity:
            unused = next((copy for copy in self._copies.values() if not copy.pins), None)
            if unused is None:
                return
            self._drop(unused)

    def _drop(self, copy: Copy) -> None:
        """Lend it to nobody else. Its file goes when its last user has finished."""
        del self._copies[copy.key]
        if copy.modified is not None:
            self._changed(copy.key, False)
        if not copy.pins:
            self._delete(copy)
        self._condition.notify_all()

    def _delete(self, copy: Copy) -> None:
        copy.path.unlink(missing_ok=True)
        self.size -= copy.size
