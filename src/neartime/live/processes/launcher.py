"""Starts task processes under a watchdog, and knows which are alive."""

import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from types import FrameType
from typing import Any, Final

from neartime.live.processes import family, watchdog
from neartime.live.processes.group import Group

# Theirs comes after that of any cancelled task, and the two must not add up to a long wait.
_DAEMONS_GRACE_SECONDS: Final = 0.5


class _Guard:
    """What the nodes in one process share: a watchdog, and the account of time under Ctrl-Z."""

    def __init__(self) -> None:
        self.tag = secrets.token_hex(8)
        self.launchers: set[Launcher] = set()
        self.suspended_seconds = 0.0
        self.suspended_at: float | None = None
        self._lock = threading.RLock()  # a finalizer may close a launcher at any moment
        self._watchdog: Popen[bytes] | None = None

    def enter(self, launcher: "Launcher") -> None:
        with self._lock:
            self.launchers.add(launcher)
            if self._watchdog is None:
                script = [sys.executable, "-I", "-S", watchdog.__file__]
                search_path = [str(Path(__file__).parents[3]), *filter(None, sys.path)]
                self._watchdog = Popen(
                    [*script, str(os.getpid()), self.tag, *search_path],
                    bufsize=0, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True,
                )  # fmt: skip

    def leave(self, launcher: "Launcher") -> None:
        with self._lock:
            self.launchers.discard(launcher)
            if not self.launchers and self._watchdog is not None:
                with self._watchdog as process:
                    self._watchdog = None
                    process.kill()

    def tell(self, record: bytes) -> None:
        process = self._watchdog
        if process is not None and process.stdin is not None:
            with suppress(OSError, ValueError):
                process.stdin.write(record + b"\0")


_guard = _Guard()


def awake_time() -> float:
    """A monotonic clock that stands still under Ctrl-Z."""
    return (_guard.suspended_at or time.monotonic()) - _guard.suspended_seconds


def suspend_with_tasks(number: int, frame: FrameType | None) -> None:
    """Handles Ctrl-Z. Tasks are in sessions of their own, which the terminal doesn't reach."""
    groups = [group for launcher in list(_guard.launchers) for group in list(launcher.groups)]
    for group in groups:
        group.pause()
    _guard.suspended_at = began = time.monotonic()
    try:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    finally:
        signal.signal(number, suspend_with_tasks)
        _guard.suspended_seconds += time.monotonic() - began
        _guard.suspended_at = None
        for group in groups:
            group.resume()


@contextmanager
def guarded_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder that goes even if this process is killed."""
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    with closing(Launcher(folder)):
        yield folder


class Launcher:
    """One node's processes, and the folder that goes when they do."""

    def __init__(self, folder: Path) -> None:
        self.groups: set[Group] = set()
        self._folder = folder
        self._tag = f"{_guard.tag}.{secrets.token_hex(4)}."
        self._numbers = count()
        self._environment = dict(os.environ)
        self._outer_tags = os.environ.get(family.TAGS_VARIABLE, "")
        self._closed = False
        _guard.enter(self)
        _guard.tell(b"/" + os.fsencode(folder))

    def start(self, argv: Sequence[str], env: Mapping[str, str] | None, **options: Any) -> Group:
        """`env` adds to the node's environment, and `options` are `Popen`'s."""
        if self._closed:
            raise OSError("the node is closing")
        tag = f"{self._tag}{next(self._numbers)};"
        env = {**self._environment, **(env or {}), family.TAGS_VARIABLE: self._outer_tags + tag}
        process = Popen(argv, env=env, start_new_session=True, **options)
        _guard.tell(b"+%d" % process.pid)
        group = Group(process, tag, self._forget)
        self.groups.add(group)
        if self._closed:
            process.kill()
        return group

    def close(self) -> None:
        """Blocks until every process is gone, the daemons that ended tasks left included."""
        self._closed = True
        if next(self._numbers):
            leaders = [group.pid for group in list(self.groups) if group.process.returncode is None]
            grace = family.GRACE_SECONDS if leaders else _DAEMONS_GRACE_SECONDS
            family.end(leaders, self._tag, grace)
        shutil.rmtree(self._folder, ignore_errors=True)
        _guard.tell(b"!" + os.fsencode(self._folder))
        _guard.leave(self)

    def _forget(self, group: Group) -> None:
        self.groups.discard(group)
        _guard.tell(b"-%d" % group.pid)
