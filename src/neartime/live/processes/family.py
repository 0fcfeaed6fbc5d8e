"""Finding and ending every process that a task started, wherever it has moved."""

import os
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Final

import psutil

# Tasks inherit their tags in this variable, so that even a daemon can be traced to its task.
TAGS_VARIABLE: Final = "NEARTIME_TAGS"
GRACE_SECONDS: Final = 2.0  # between SIGTERM and SIGKILL
POSIX: Final = sys.platform != "win32"

_FIRST_POLL_SECONDS: Final = 0.005
_LONGEST_POLL_SECONDS: Final = 0.1
_KILLING_ROUNDS: Final = 20
_KERNEL_LISTS_CHILDREN: Final = Path("/proc/thread-self/children").exists()


def descendants(pid: int) -> list[int]:
    if not _KERNEL_LISTS_CHILDREN:
        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(pid).children(recursive=True)]
        return []
    # psutil reads every process on the machine for this, which is too slow for a pause.
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in Path(f"/proc/{parent}/task").iterdir():
                found += map(int, (thread / "children").read_bytes().split())
    return found[1:]


def resident_bytes(pid: int) -> int:
    """The memory of a process and its descendants."""
    total = 0
    for member in [pid, *descendants(pid)]:
        with suppress(psutil.Error):
            total += psutil.Process(member).memory_info().rss
    return total


class _Census:
    """Every process with its session and tags. Tasks that end together share one reading."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._readings_begun = 0
        self._entries: list[tuple[int, int, str]] = []

    def take(self) -> list[tuple[int, int, str]]:
        too_early = self._readings_begun
        with self._lock:
            if self._readings_begun == too_early:
                self._readings_begun += 1
                self._entries = [entry for pid in psutil.pids() if (entry := _entry(pid))]
            return self._entries


def _entry(pid: int) -> tuple[int, int, str] | None:
    try:
        session = os.getsid(pid) if POSIX else pid
    except OSError:
        return None
    with suppress(psutil.Error, OSError):
        return pid, session, psutil.Process(pid).environ().get(TAGS_VARIABLE, "")
    return pid, session, ""


_census = _Census()


def find(leaders: Collection[int], tag: str) -> set[psutil.Process]:
    """Live processes in the leaders' sessions or with a tag that starts so, and their offspring."""
    pids: set[int] = set()
    for pid, session, tags in _census.take():
        if pid not in pids and (session in leaders or tag in tags):
            pids.update([pid, *descendants(pid)])
    family = set()
    for pid in pids:
        with suppress(psutil.Error):
            family.add(psutil.Process(pid))
    return _alive(family)


def wait_until_gone(family: set[psutil.Process], seconds: float) -> set[psutil.Process]:
    """Returns those that are left."""
    deadline = time.monotonic() + seconds
    nap = _FIRST_POLL_SECONDS
    for process in family:
        while (left := deadline - time.monotonic()) > 0 and _alive({process}):
            time.sleep(min(nap, left))
            nap = min(2 * nap, _LONGEST_POLL_SECONDS)
    return _alive(family)


def end(leaders: Collection[int], tag: str, grace: float = GRACE_SECONDS) -> None:
    """Ask the processes to end, and kill those that are still there after the grace period."""
    family = find(leaders, tag)
    if not family:
        return
    for process in family:
        with suppress(psutil.Error):
            process.terminate()
            if POSIX:
                process.resume()  # a stopped process would not see the signal
    family = wait_until_gone(family, grace)
    # Each round catches what the last one's victims forked. Some processes can't be killed.
    for _ in range(_KILLING_ROUNDS):
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        if not (family := wait_until_gone(family, _LONGEST_POLL_SECONDS) | find(leaders, tag)):
            return


def _alive(family: set[psutil.Process]) -> set[psutil.Process]:
    alive = set()
    for process in family:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.add(process)
    return alive
