"""No task stays paused without bound, under any policy: it gets a short turn now and then.

That keeps bulk work advancing under endless urgent load, and lets a paused task release a lock
that the urgent one is waiting for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, cast

from neartime.core.alarms import Alarms
from neartime.core.state import RUNNING, SUSPENDED, Task, Worker

if TYPE_CHECKING:
    from neartime.core.scheduler import Core

LONGEST_PAUSE_SECONDS: Final = 10.0  # or one expected run of the pausing task, if that is longer
TURN_SHARE: Final = 0.03  # of the time spent paused


class Turns:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.alarms = Alarms()

    def paused(self, task: Task, by: Task | None) -> None:
        # At the end of a turn, the slot goes back to a task that was paused to make room for it.
        takers = [by] if by is not None else cast(Worker, task.worker).paused
        longest = LONGEST_PAUSE_SECONDS
        for taker in takers:
            if taker is not task:
                longest = max(longest, taker.estimate())
        self.alarms.set(self.core.now + longest, (task, task.since))

    def protect(self, task: Task, seconds: float) -> None:
        """Keep a task that has just started or resumed from being paused, for a while."""
        task.owed_turn = False
        task.turn_ends = self.core.now + seconds
        self.alarms.set(task.turn_ends, (task, task.since))

    def ring(self) -> None:
        task, since = cast("tuple[Task, float]", self.alarms.pop())
        worker = task.worker
        if worker is None or task.since != since or task.stopping:
            return
        if task.state == SUSPENDED:
            self._give_turn(task, worker)
        elif task.state == RUNNING and task.pausable:
            # If nothing more urgent wants the slot, the refill resumes it at once.
            self.core.pause(task, None)
            self.core.refill(worker)

    def pay_owed(self, worker: Worker) -> None:
        for task in worker.paused.copy():
            if task.owed_turn and not task.stopping and task.slots <= worker.free:
                self._resume(task, TURN_SHARE * (self.core.now - task.since))

    def _give_turn(self, task: Task, worker: Worker) -> None:
        now = self.core.now
        # A task that has run for longer than its whole target may be waiting for this one's lock.
        blocked = any(other.seconds_run(now) > other.job.limit for other in worker.running)
        yielding = [other for other in worker.running if self.core.can_pause(other)]
        yielding.sort(key=lambda other: -other.slack(now))
        room = worker.free + sum([other.slots for other in yielding])
        if room < task.slots and not blocked:
            task.owed_turn = True
            self.alarms.set(now + LONGEST_PAUSE_SECONDS, (task, task.since))
            return
        for other in yielding:
            if worker.free < task.slots:
                self.core.pause(other, task)
        # With a blocked task that refuses to be paused, this overbooks the worker for one turn.
        self._resume(task, LONGEST_PAUSE_SECONDS if blocked else TURN_SHARE * (now - task.since))
        # A wider task may have given way, and left slots over.
        self.core.refill(worker)

    def _resume(self, task: Task, seconds: float) -> None:
        self.core.resume(task, "turn", "It had been paused for long enough to be given a turn.")
        self.protect(task, seconds)
