"""One program that a task runs, with everything that it starts."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen
from typing import Final

from neartime.live.processes import family

CAN_PAUSE: Final = family.POSIX

_MAXRSS_UNIT: Final = 1 if sys.platform == "darwin" else 1024


class Group:
    def __init__(self, process: Popen[bytes], tag: str, gone: Callable[["Group"], None]) -> None:
        self.process = process
        self.pid = process.pid
        self.peak_memory = 0  # as the kernel reports at its end, where that can be trusted
        self._tag = tag
        self._gone = gone
        self._holds = 0  # the scheduler and Ctrl-Z may both have paused it
        self._strays: list[int] = []
        self._ender: threading.Thread | None = None
        self._lock = threading.Lock()

    def pause(self) -> None:
        with self._lock:
            self._holds += 1
            if self._holds > 1 or self._ender is not None:
                return
            _send(-self.pid, signal.SIGSTOP)
            # Descendants in other groups may fork until they too are stopped.
            while fresh := set(family.descendants(self.pid)).difference(self._strays):
                for pid in fresh:
                    _send(pid, signal.SIGSTOP)
                self._strays += fresh

    def resume(self) -> None:
        with self._lock:
            self._holds -= 1
            if self._holds == 0:
                for pid in [*self._strays, -self.pid]:
                    _send(pid, signal.SIGCONT)
                self._strays = []

    def stop(self) -> None:
        """Begin to end it. `wait` returns once all of it is gone."""
        with self._lock:
            if self._ender is None:
                self._ender = threading.Thread(
                    target=family.end, args=([self.pid], self._tag), daemon=True
                )
                self._ender.start()

    def wait(self) -> int:
        """The program's exit status, or minus the signal that killed it."""
        status = self._reap()
        if self._ender is None and family.POSIX and _send(-self.pid, 0):
            # What it left in the background, such as `>(gzip)`, may still be writing its output.
            left = family.find([self.pid], self._tag)
            if family.wait_until_gone(left, family.GRACE_SECONDS):
                self.stop()
        if self._ender is not None:
            self._ender.join()
        self._gone(self)
        return status

    def _reap(self) -> int:
        if sys.platform == "win32":
            return self.process.wait()
        import resource

        _, status, usage = os.wait4(self.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        # A child's peak starts from its parent's, so only a higher one says anything.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            self.peak_memory = usage.ru_maxrss * _MAXRSS_UNIT
        return self.process.returncode


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    with suppress(ValueError):
        return f"killed by {signal.Signals(-status).name}"
    return f"killed by signal {-status}"


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True
