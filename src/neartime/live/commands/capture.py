"""Taking in what a command prints: a little in memory, and any more in a file.

Commands write to pipes, not to files, because `echo > /dev/stderr` would empty a file.
"""

import os
import selectors
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from neartime.live.work import Station

# Up to this much travels with the task's result, through the scheduler.
INLINE_BYTES = 32 << 10
_READ_BYTES = 1 << 16  # all that a pipe holds, unless its writer has enlarged it
_LARGEST_PIPE_BYTES = 1 << 20
_FILES_PER_SLOT = 16  # both ends of two pipes for a task, and for others paused beneath it


class Pump:
    """A station's service: the one thread that keeps its tasks' pipes from filling."""

    def __init__(self, station: Station) -> None:
        _allow_open_files(sum(node.slots or 1 for node in station.peers().values()))
        self.selector = selectors.DefaultSelector()
        # By the stage's home and the task: the number of its attempt, and its two streams.
        self.printing: dict[tuple[str, int], tuple[int, Capture, Capture]] = {}
        self._closed, self._closer = os.pipe()
        self.selector.register(self._closed, selectors.EVENT_READ)
        threading.Thread(target=self._run, name="neartime-output", daemon=True).start()

    def close(self) -> None:
        os.close(self._closer)

    def _run(self) -> None:
        while True:
            for key, _ in self.selector.select():
                if key.data is None:
                    os.close(self._closed)
                    return
                key.data.pull()


def _allow_open_files(slots: int) -> None:
    """The usual limit of 1,024 would fail tasks past about 200 slots."""
    import resource  # not on Windows, where functions run but commands don't

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _FILES_PER_SLOT * slots
    if soft != resource.RLIM_INFINITY and soft < needed:
        most = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


class Capture:
    """One stream of one command. Give the command `writer`, and call `finish` when it has ended."""

    def __init__(self, pump: Pump, spill_to: Callable[[], Path]) -> None:
        self.error: OSError | None = None  # why some of it could not be kept
        self._selector = pump.selector
        self._spill_to = spill_to
        self._held = bytearray()
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._is_open = True
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._selector.register(self._reader, selectors.EVENT_READ, self)

    def pull(self) -> None:
        with self._lock:
            if self._is_open:
                self._take()

    def peek(self, offset: int, size: int) -> bytes:
        with self._lock:
            if not self._is_open or self.error:
                return b""
            if self._file is None:
                return bytes(self._held[offset : offset + size])
            self._file.flush()
            return os.pread(self._file.fileno(), size, offset)

    def finish(self) -> bytes | Path:
        with self._lock:
            self._is_open = False
            self._selector.unregister(self._reader)
            # Reading to the pipe's end would wait for any daemon left behind.
            for _ in range(_LARGEST_PIPE_BYTES // _READ_BYTES):
                if self._take() < _READ_BYTES:
                    break
            os.close(self._reader)
            os.close(self.writer)
        if self._file is None:
            return bytes(self._held)
        try:
            self._file.close()
        except OSError as error:
            self.error = error
        return Path(self._file.name)

    def _take(self) -> int:
        try:
            piece = os.read(self._reader, _READ_BYTES)
        except BlockingIOError:
            return 0
        try:
            if not self.error:
                self._keep(piece)
        except OSError as error:
            self.error = error
        return len(piece)

    def _keep(self, piece: bytes) -> None:
        if self._file is None and len(self._held) + len(piece) > INLINE_BYTES:
            self._file = self._spill_to().open("w+b")
            self._file.write(self._held)
        if self._file is None:
            self._held += piece
        else:
            self._file.write(piece)


def printed_so_far(
    station: Station, task: tuple[str, int], attempt: int, offsets: tuple[int, int], size: int
) -> tuple[int, bytes, bytes]:
    """A running task's attempt and streams: from the offsets, if it is still that attempt."""
    found = station.service(Pump).printing.get(task)
    if found is None:
        return attempt, b"", b""
    current, out, err = found
    out_offset, err_offset = offsets if current == attempt else (0, 0)
    return current, out.peek(out_offset, size), err.peek(err_offset, size)
