"""One Dask task on a node: it runs one task, or a bundle of tiny ones in turn, on one slot.

`run` has a thread to itself. The other methods are called from the worker's event loop.
"""

import pickle
import shutil
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL
from typing import Final

from neartime.live.messages import Expect, Finished, Report
from neartime.live.processes.family import resident_bytes
from neartime.live.processes.group import Group
from neartime.live.processes.launcher import awake_time
from neartime.live.work import Result, Station, Stopped, Stream, Work
from neartime.model.runlog import CANCELLED, DONE, FAILED
from neartime.model.units import format_duration

# A rush doesn't time its tasks as they run, so it must be over well within their limit.
_RUSHES_PER_TIMEOUT: Final = 4


class Trip:
    """The `Site` of each of its tasks."""

    def __init__(self, station: Station, order: Expect) -> None:
        self.station = station
        self.order = order
        self.slots = order.slots
        self.timeout = 0.0
        self._lock = threading.Condition()
        self._group: Group | None = None
        self._paused_at: float | None = None
        self._paused_seconds = 0.0
        self._rushing = False
        self._is_cut = False
        self._finished: list[Finished] = []
        self._fetched = [0, 0, 0, 0]
        self._peak_memory = 0
        # Of the task that is running.
        self._began: float | None = None
        self._stop: Result | None = None
        self._fetch_seconds = 0.0
        self._paused_before_fetch = 0.0
        self._scratch: Path | None = None

    # What tasks call.

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stream | None = None,
        stdout: Stream | None = None,
        stderr: Stream | None = None,
    ) -> int:
        self.checkpoint()
        stdin, stdout, stderr = (DEVNULL if s is None else s for s in (stdin, stdout, stderr))
        group = self.station.launcher.start(
            argv, env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr
        )
        self.adopt(group)
        status = group.wait()
        self.disown()
        return status

    def adopt(self, group: Group) -> None:
        with self._lock:
            self._group = group
            if self._stop is not None:
                group.stop()
            elif self._paused_at is not None:
                group.pause()

    def disown(self) -> None:
        with self._lock:
            group, self._group = self._group, None
            if self._stop is not None:
                raise Stopped
            if group is not None:
                self._peak_memory = max(self._peak_memory, group.peak_memory)
                if self._paused_at is not None:
                    group.resume()

    def checkpoint(self) -> None:
        with self._lock:
            while self._paused_at is not None and self._stop is None:
                self._lock.wait()
            if self._stop is not None:
                raise Stopped

    def fetched(self, level: int, size: int, seconds: float) -> None:
        with self._lock:
            paused = awake_time() - self._clock()
            self._fetched[level] += size
            self._fetch_seconds += max(0.0, seconds - (paused - self._paused_before_fetch))
            self._paused_before_fetch = paused

    def scratch(self) -> Path:
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="task-", dir=self.station.folder))
        return self._scratch

    # The trip's own thread.

    def carry(self, work: Work, packed_items: list[bytes]) -> None:
        until = time.monotonic() + self.order.seconds
        done = self._rush(work, packed_items, until) if len(packed_items) > 1 else 0
        for position in range(done, len(packed_items)):
            with self._lock:
                # A rush may have left the next task under way, so that one is never given back.
                if position > done and (self._is_cut or time.monotonic() > until):
                    return
                self._rushing = False
                self._began = self._clock()
            self._finish(self._attempt(work, packed_items[position]))

    def _rush(self, work: Work, packed_items: list[bytes], until: float) -> int:
        if 0 < work.timeout < _RUSHES_PER_TIMEOUT * self.order.seconds:
            return 0
        self._rushing = True
        results = work.rush(self, map(pickle.loads, packed_items), until)
        with self._lock:
            self._finished += [
                Finished(result.outcome, result.cause, pickle.dumps(result.value), seconds, 0.0)
                for result, seconds in results
            ]
        return len(results)

    def _attempt(self, work: Work, packed_item: bytes) -> Result:
        try:
            return work.run(self, pickle.loads(packed_item))
        except Stopped:
            return Result(CANCELLED)
        except Exception as error:
            return Result(FAILED, f"{type(error).__name__}: {error}")
        finally:
            if self._scratch is not None:
                shutil.rmtree(self._scratch, ignore_errors=True)
                self._scratch = None

    def _finish(self, result: Result) -> None:
        value = pickle.dumps(result.value)
        with self._lock:
            end = result if self._stop is None or result.outcome == DONE else self._stop
            seconds = self._running_for() or 0.0
            self._finished.append(
                Finished(end.outcome, end.cause, value, seconds, self._fetch_seconds)
            )
            self._began = self._stop = None
            self._fetch_seconds = 0.0

    # The event loop.

    def pause(self) -> None:
        with self._lock:
            self._paused_at = awake_time()
            if self._group is not None:
                self._group.pause()

    def resume(self) -> None:
        with self._lock:
            if self._paused_at is not None:
                self._paused_seconds += awake_time() - self._paused_at
                self._paused_at = None
                self._lock.notify_all()
                if self._group is not None:
                    self._group.resume()

    def stop(self, outcome: int = CANCELLED, cause: str = "") -> None:
        with self._lock:
            self._is_cut = True
            self._stop = self._stop or Result(outcome, cause)
            self._lock.notify_all()
            if self._group is not None:
                self._group.stop()

    def cut_short(self) -> None:
        """Begin no further task."""
        self._is_cut = True

    def unbundle(self) -> Report | None:
        """Cut it short and, if a task is running, report so that the others need not wait."""
        with self._lock:
            self._is_cut = True
            return None if self._rushing or self._began is None else self.report()

    def report(self) -> Report:
        with self._lock:
            finished, self._finished = self._finished, []
            fetched, self._fetched = self._fetched, [0, 0, 0, 0]
            return Report(
                self.order.trip, finished, self._running_for(), fetched, self._peak_memory
            )

    def enforce_timeout(self) -> float:
        """Stop the running task if its time is up. Returns the seconds until it next could be."""
        with self._lock:
            left = self.timeout - (self._running_for() or 0.0)
            if left > 0:
                return left
            self.stop(FAILED, f"timed out after {format_duration(self.timeout)}")
            return self.timeout

    def measure_memory(self) -> None:
        group = self._group
        if group is not None:
            self._peak_memory = max(self._peak_memory, resident_bytes(group.pid))

    def _running_for(self) -> float | None:
        return None if self._began is None else self._clock() - self._began

    def _clock(self) -> float:
        """Stands still while the trip is paused."""
        now = awake_time() if self._paused_at is None else self._paused_at
        return now - self._paused_seconds
