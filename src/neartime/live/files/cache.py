"""Copies of other nodes' files. The least recently used go first, and none that is in use."""

import errno
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from neartime.live.files.refs import FileError

# Fills a file piece by piece, yielding the level and the size of each piece.
Transfer = Generator[tuple[int, int], None, None]


@dataclass(eq=False)
class Copy:
    key: str
    version: Hashable
    size: int
    path: Path
    transfer: Transfer
    pins: int = 1
    modified: int | None = None  # its file's modification time, once it is whole
    mode: int = 0
    error: FileError | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)  # to advance the transfer

    def is_intact(self) -> bool:
        """Whether it is whole, and nothing has written to it or removed it since."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        found = (status.st_size, status.st_mtime_ns, status.st_mode)
        return found == (self.size, self.modified, self.mode)


class Cache:
    """Holds more than its capacity only while running tasks need all that it holds."""

    def __init__(
        self,
        folder: Path,
        capacity: int,
        added: Callable[[str], None],
        dropped: Callable[[str], None],
    ) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.capacity = capacity
        self.size = 0
        self._added = added
        self._dropped = dropped
        self._copies: OrderedDict[str, Copy] = OrderedDict()  # least recently used first
        self._numbers = itertools.count()
        self._lock = threading.RLock()

    def pin(self, key: str, version: Hashable) -> Copy | None:
        """The whole copy of that version, if there is one. Follow with `release`."""
        with self._lock:
            copy = self._copies.get(key)
            if copy is None or copy.version != version or not copy.is_intact():
                return None
            copy.pins += 1
            return copy

    def join(
        self, key: str, version: Hashable, size: int, begin: Callable[[Path], Transfer]
    ) -> Copy:
        """Pin that version's copy, whole or not, or else make room for one."""
        with self._lock:
            if copy := self._copies.get(key):
                if copy.version == version and (copy.modified is None or copy.is_intact()):
                    copy.pins += 1
                    return copy
                self._drop(copy)
            path = self.folder / str(next(self._numbers))
            copy = self._copies[key] = Copy(key, version, size, path, begin(path))
            self.size += size
            self._trim(self.capacity)
            return copy

    def advance(self, copy: Copy) -> tuple[int, int] | None:
        """Fetch the next piece; None once the copy is whole.

        All who wait for a copy take turns at this, so it goes on if one is paused or stopped.
        """
        with copy.turn:
            if copy.error is None and copy.modified is None:
                try:
                    if piece := next(copy.transfer, None):
                        return piece
                    self._complete(copy)
                except FileError as error:
                    self._abandon(copy, error)
                except OSError as error:
                    problem = f"can't keep a copy of {copy.key!r} in the cache at {self.folder}"
                    self._abandon(copy, FileError(f"{problem}: {error.strerror}"))
                    if error.errno in (errno.ENOSPC, errno.EDQUOT):
                        self._trim(0)  # or idle copies would keep a retry from fitting too
                except BaseException:
                    # The transfer is over, and whoever came next would take that for its end.
                    self._abandon(copy, FileError(f"the transfer of {copy.key!r} broke off"))
                    raise
        if copy.error:
            raise copy.error
        return None

    def release(self, copy: Copy) -> None:
        with self._lock:
            copy.pins -= 1
            if self._copies.get(copy.key) is copy:
                self._copies.move_to_end(copy.key)
                still_coming = copy.modified is None and copy.pins
                if not still_coming and not copy.is_intact():
                    self._drop(copy)
            elif not copy.pins:
                self._delete(copy)
            self._trim(self.capacity)

    def forget(self, prefix: str) -> None:
        """Drop the copies whose keys begin so."""
        with self._lock:
            for copy in [copy for copy in self._copies.values() if copy.key.startswith(prefix)]:
                self._drop(copy)

    def _complete(self, copy: Copy) -> None:
        with self._lock:
            status = copy.path.stat()
            copy.modified, copy.mode = status.st_mtime_ns, status.st_mode
            if self._copies.get(copy.key) is copy:
                self._added(copy.key)

    def _abandon(self, copy: Copy, error: FileError) -> None:
        with self._lock:
            copy.error = error
            if self._copies.get(copy.key) is copy:
                self._drop(copy)

    def _trim(self, size: int) -> None:
        with self._lock:
            while self.size > size:
                unused = next((copy for copy in self._copies.values() if not copy.pins), None)
                if unused is None:
                    return
                self._drop(unused)

    def _drop(self, copy: Copy) -> None:
        """Lend it to nobody else. Its file goes when its last user has finished."""
        del self._copies[copy.key]
        if copy.modified is not None:
            self._dropped(copy.key)
        if not copy.pins:
            self._delete(copy)

    def _delete(self, copy: Copy) -> None:
        with suppress(OSError):  # closing flushes, and the disk may be full
            copy.transfer.close()
        copy.path.unlink(missing_ok=True)
        self.size -= copy.size
