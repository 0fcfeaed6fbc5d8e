"""What tasks printed, passed on whole and in input order."""

import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from neartime.live.commands.job import Printed
from neartime.store.printed import tail

# Output that must wait for an earlier task goes to disk beyond this much.
_MEMORY_BYTES = 8 << 20
_PIECE_BYTES = 1 << 20


class _Stored(NamedTuple):
    offset: int
    size: int


_Waiting = bytes | Path | _Stored


class OrderedOutput:
    """One thread adds, and another writes."""

    def __init__(self, stdout: IO[bytes], stderr: IO[bytes], spool: Path) -> None:
        self.ends_in_mid_line: dict[IO[bytes], bool] = {stdout: False, stderr: False}
        self._streams = (stdout, stderr)
        self._spool = spool
        self._store: IO[bytes] | None = None
        self._waiting: dict[int, tuple[_Waiting, _Waiting]] = {}
        self._next = 0
        self._in_memory = 0
        self._lock = threading.Lock()

    def add(self, position: int, stdout: Printed, stderr: Printed) -> bool:
        """Returns whether it is the next to be written."""
        with self._lock:
            self._waiting[position] = (self._hold(stdout), self._hold(stderr))
            return position == self._next

    def write(self, before: Callable[[], None], skip_gaps: bool = False) -> None:
        """Write all whose turn has come, calling `before` ahead of any output."""
        for position in sorted(self._waiting) if skip_gaps else ():
            self._next = position
            self._write_next(before)
        while self._next in self._waiting:
            self._write_next(before)
        self._streams[0].flush()

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def _write_next(self, before: Callable[[], None]) -> None:
        with self._lock:
            stdout, stderr = map(self._take, self._waiting.pop(self._next))
            self._next += 1
        if stdout:
            before()
            self._copy(stdout, self._streams[0])
        if stderr:
            before()
            self._streams[0].flush()
            self._copy(stderr, self._streams[1])
            self._streams[1].flush()

    def _hold(self, printed: Printed) -> _Waiting:
        if isinstance(printed, Path) or not printed:
            return printed
        if self._in_memory + len(printed) <= _MEMORY_BYTES:
            self._in_memory += len(printed)
            return printed
        self._store = self._store or tempfile.TemporaryFile(dir=self._spool)  # noqa: SIM115
        stored = _Stored(self._store.seek(0, 2), len(printed))
        self._store.write(printed)
        return stored

    def _take(self, waiting: _Waiting) -> Printed:
        if isinstance(waiting, _Stored):
            assert self._store is not None
            self._store.seek(waiting.offset)
            return self._store.read(waiting.size)
        if isinstance(waiting, bytes):
            self._in_memory -= len(waiting)
        return waiting

    def _copy(self, printed: Printed, stream: IO[bytes]) -> None:
        self.ends_in_mid_line[stream] = tail(printed, 1) != b"\n"
        if isinstance(printed, bytes):
            stream.write(printed)
            return
        with printed.open("rb") as file:
            shutil.copyfileobj(file, stream, _PIECE_BYTES)
        printed.unlink()
