"""The cap on how fast a node fetches over one kind of link."""

import threading
import time

from neartime.live.files.folder import CHUNK_BYTES

# Small pieces let the fetches that share a cap take turns, and notice soon that they are stopped.
_PIECE_SECONDS = 0.02


class Throttle:
    def __init__(self, bytes_per_second: float) -> None:
        """A rate of zero is no cap."""
        self._rate = bytes_per_second
        self._lock = threading.Lock()
        self._free_at = 0.0
        piece = int(bytes_per_second * _PIECE_SECONDS) if bytes_per_second else CHUNK_BYTES
        self.piece_bytes = max(1, min(piece, CHUNK_BYTES))

    def reserve(self, count: int) -> float:
        """Book the link for so many bytes, and return the monotonic time at which they are over."""
        if not self._rate:
            return 0.0
        with self._lock:
            self._free_at = max(self._free_at, time.monotonic()) + count / self._rate
            return self._free_at
