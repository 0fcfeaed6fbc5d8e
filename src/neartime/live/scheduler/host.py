"""The one core of a Dask scheduler, with its clock. Each job brings the driver for its tasks."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from typing import Any

from neartime.core.driver import Driver
from neartime.core.policy import PolicyFactory
from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Job, Task
from neartime.model.errors import InputError
from neartime.model.reasons import Verdict
from neartime.model.topology import Topology

logger = logging.getLogger(__name__)


class Host(Driver):
    def __init__(
        self, make_policy: PolicyFactory, topology: Topology, broken: Callable[[str], None]
    ) -> None:
        self.core = Core(self, make_policy, topology.speeds, Random(), explains=True)
        self.ids = count()  # for jobs, tasks and whatever else must be unique on this scheduler
        self._broken = broken
        self._drivers: dict[int, Driver] = {}  # by job
        self._deferred: deque[tuple[Callable[..., None], tuple[Any, ...]]] = deque()
        self._epoch = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._wakes_at = NEVER
        self._in_event = False
        self._closed = False

    def now(self) -> float:
        return time.monotonic() - self._epoch

    @contextmanager
    def event(self) -> Iterator[float]:
        """Surrounds whatever is told to the core, and gives the time to tell it."""
        if self._in_event:
            yield self.core.now
            return
        self._in_event = True
        self.core.now = now = self.now()
        try:
            yield now
            self._settle(now)
        except Exception as error:
            if not self._closed:
                self._fail(error)
        finally:
            self._in_event = False

    def later(self, action: Callable[..., None], *args: Any) -> None:
        """Act before the event ends, when the core may be called again."""
        self._deferred.append((action, args))

    def open_job(self, job: Job, driver: Driver) -> Verdict:
        self._drivers[job.id] = driver
        return self.core.open_job(self.core.now, job)

    def close_job(self, job: Job) -> None:
        del self._drivers[job.id]
        self.core.close_job(self.core.now, job)

    def close(self) -> None:
        self._closed = True
        if self._timer is not None:
            self._timer.cancel()

    def start(self, task: Task) -> None:
        self._drivers[task.job.id].start(task)

    def pause(self, task: Task) -> None:
        self._drivers[task.job.id].pause(task)

    def resume(self, task: Task) -> None:
        self._drivers[task.job.id].resume(task)

    def stop(self, task: Task) -> None:
        self._drivers[task.job.id].stop(task)

    def record(self, task: Task, outcome: int, start: float, end: float, fetch: float) -> None:
        self._drivers[task.job.id].record(task, outcome, start, end, fetch)

    def ended(self, task: Task, outcome: int, cause: str) -> None:
        self._drivers[task.job.id].ended(task, outcome, cause)

    def _fail(self, error: Exception) -> None:
        """The core's state can't be trusted from here on."""
        self.close()
        if isinstance(error, InputError):  # from a user's own policy
            self._broken(str(error))
        else:
            logger.error("Neartime's scheduler failed", exc_info=error)
            self._broken(f"the scheduler failed: {error!r}")

    def _settle(self, now: float) -> None:
        self.core.advance(now)
        while self._deferred:
            action, args = self._deferred.popleft()
            action(*args)
            self.core.advance(now)
        wakes_at = self.core.next_wake()
        if wakes_at < self._wakes_at and not self._closed:
            if self._timer is not None:
                self._timer.cancel()
            self._wakes_at = wakes_at
            self._timer = asyncio.get_running_loop().call_later(wakes_at - self.now(), self._wake)

    def _wake(self) -> None:
        self._wakes_at = NEVER
        with self.event():
            pass
