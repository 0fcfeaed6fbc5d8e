"""Kinds of task that hold the GIL for seconds, as their workers' missing heartbeats show.

A thread beside one gets nowhere, and its worker can't even hand over a result. So urgent work
waits for a slot instead, and keeps it for a moment longer, until its result has been fetched.
"""

import asyncio
from collections.abc import Callable
from typing import Final

from neartime.core.state import NEVER, Kind, Task
from neartime.live.steering.attempts import Attempt
from neartime.live.steering.seats import Seats

_HANDOVER_SECONDS: Final = 0.1
_TELLING_SECONDS: Final = 2.0  # a task this long that silenced nobody clears its kind


class Hogs:
    def __init__(self, seats: Seats, later: Callable[..., None]) -> None:
        """`later` must make a call within one of the host's events."""
        self._seats = seats
        self._later = later
        self._kinds: set[Kind] = set()
        self._caught: set[Task] = set()
        self._handovers: dict[Attempt, asyncio.TimerHandle] = {}

    def blame(self, task: Task) -> None:
        """It has been running for as long as its worker has been quiet."""
        self._kinds.add(task.kind)
        self._caught.add(task)
        task.pausable = False

    def sent(self, task: Task) -> None:
        if task.kind in self._kinds:
            task.pausable = False

    def leaving(self, attempt: Attempt, task: Task, now: float) -> None:
        """Call it before the task's slot frees."""
        if task in self._caught:
            self._caught.remove(task)
        elif now - attempt.started >= _TELLING_SECONDS:
            self._kinds.discard(task.kind)
        if self._kinds and task.job.limit < NEVER and task.job.waiting == 0:
            self._keep_slot(attempt)

    def close(self) -> None:
        self._kinds.clear()
        for attempt in list(self._handovers):
            self._free_slot(attempt)

    def _keep_slot(self, attempt: Attempt) -> None:
        if attempt.worker is not None and attempt not in self._handovers:
            self._handovers[attempt] = asyncio.get_running_loop().call_later(
                _HANDOVER_SECONDS, self._later, self._free_slot, attempt
            )
            self._seats.count(attempt.worker.address, attempt.ts, True, 1)
            self._seats.update()

    def _free_slot(self, attempt: Attempt) -> None:
        if attempt.worker is not None and attempt in self._handovers:
            self._handovers.pop(attempt).cancel()
            self._seats.count(attempt.worker.address, attempt.ts, True, -1)
