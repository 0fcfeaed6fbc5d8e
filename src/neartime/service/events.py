"""The service's own log: one JSON object a line, on standard error."""

import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from queue import Full, Queue
from typing import Final

_BACKLOG_LINES: Final = 10_000
_FLUSH_SECONDS: Final = 1.0

logger = logging.getLogger("neartime.service")


def log_event(event: str, **facts: object) -> None:
    logger.info(event, extra={"facts": facts})


class _Lines(logging.Handler):
    """Drops lines when their reader has stalled, since waiting for it would stall every job."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: Queue[bytes] = Queue(_BACKLOG_LINES)

    def emit(self, record: logging.LogRecord) -> None:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": self.format(record),
            **getattr(record, "facts", {"logger": record.name}),
        }
        self.offer(f"{json.dumps(entry)}\n".encode())

    def offer(self, line: bytes) -> None:
        with suppress(Full):
            self.lines.put_nowait(line)

    def write_all(self) -> None:
        # Not through sys.stderr, whose lock a stalled write would still hold at exit.
        with suppress(OSError):
            for line in iter(self.lines.get, b""):
                os.write(sys.stderr.fileno(), line)


@contextmanager
def structured_logs() -> Iterator[None]:
    handler = _Lines()
    writer = threading.Thread(target=handler.write_all, daemon=True)
    writer.start()
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)
    dask = logging.getLogger("distributed")
    dask.handlers, dask.propagate = [], True
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        handler.offer(b"")
        writer.join(_FLUSH_SECONDS)
