"""The state folder: what lies where in it, who holds it, and how clients find its service."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from neartime.model.errors import InputError
from neartime.store.disk import private

# A client holds the lock for an instant, to see whether anybody else does.
_LOCK_TRIES = 25
_LOCK_PAUSE_SECONDS = 0.02


class Address(NamedTuple):
    url: str
    certificate: str | None


class StateFolder:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
        chosen = path or os.environ.get("NEARTIME_STATE") or Path(home, "neartime")
        self.path = Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (Path's may raise)
        # The folder may hold other things, so the names of what gets emptied are unmistakable.
        self.database = self.path / "neartime.db"
        self.output = self.path / "neartime-output"
        self.scratch = self.path / "neartime-scratch"
        self.token = self.path / "owner.token"
        self._lock = self.path / "neartime.lock"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep every other service and run out. The lock dies with the process."""
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            status = self.path.stat()
            if status.st_uid != os.geteuid() or status.st_mode & 0o002:
                raise InputError(
                    f"{self.path} belongs to another user or anybody may write in it, so they"
                    " could have commands run as you; choose a folder of your own for the state"
                )
            lock = open(self._lock, "r+", opener=private)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"can't keep state in {self.path}: {error.strerror}") from None
        with lock:
            for _ in range(_LOCK_TRIES):
                if _try_lock(lock, fcntl.LOCK_EX):
                    break
                time.sleep(_LOCK_PAUSE_SECONDS)
            else:
                address = self.address()
                holder = f"the service at {address.url}" if address else "another service or run"
                raise InputError(f"the state in {self.path} is in use by {holder}")
            lock.truncate()
            yield

    def announce(self, address: Address) -> None:
        self._lock.write_text(json.dumps(address._asdict()))

    def address(self) -> Address | None:
        """Only of a service that is alive, since its old port may be a stranger's by now."""
        try:
            with self._lock.open() as lock:
                return None if _try_lock(lock, fcntl.LOCK_SH) else Address(**json.load(lock))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
