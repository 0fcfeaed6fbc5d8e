"""`mslo` (MSLO-JS): Pigeon, whose masters also give each task the rate that its budget needs.

On whole slots a task has its rate if it starts by the end of its budget less its estimated time,
so a task that finds no slot takes one from a task that can spare it.
"""

from heapq import heappop, heappush
from typing import Final

from neartime.core.queues import first_waiting
from neartime.core.state import NEVER, WAITING, Task, Worker
from neartime.policies.groups import Master
from neartime.policies.pigeon import Pigeon

_WHY: Final = "Its budget needed a slot, and the task that had this one could spare it."


class Mslo(Pigeon):
    def no_slot(self, task: Task, master: Master) -> None:
        # Trying at once, and not only at the last moment, leaves room for a task that runs long.
        if task.job.limit < NEVER:
            if self._preempt(task, master):
                return
            self.core.wake_at(max(task.due - task.estimate(), self.core.now), task)
        super().no_slot(task, master)

    def woken(self, token: object) -> None:
        if not isinstance(token, Task):
            super().woken(token)
        elif token.state == WAITING:
            master = self.master_for(token)
            if not self._preempt(token, master):
                heappush(master.late, (token.due, token.id, token))

    def next_for(self, worker: Worker) -> Task | None:
        """Tasks past their last moment go before both of Pigeon's queues."""
        late = _first_late(self.master_of[worker.index])
        if late is not None and (self.is_short(late) or self.has_ordinary_slot(worker)):
            return late
        return super().next_for(worker)

    def freed(self, worker: Worker) -> None:
        # The worker decides about its paused tasks at once, before the core resumes any.
        while worker.free > 0:
            paused = self._most_pressed(worker)
            if paused is None:
                super().freed(worker)
                return
            master = self.master_of[worker.index]
            for task in [
                first_waiting(master.short),
                _first_late(master),
                first_waiting(master.long),
            ]:
                if task is not None and self._can_spare(paused, task):
                    self.core.start(task, worker, "budget", _WHY)
                    break
            else:
                self.core.resume(paused)

    def _preempt(self, task: Task, master: Master) -> bool:
        """Pause the group's task with the most slack, if that is enough, and take its slot."""
        now = self.core.now
        victim: Task | None = None
        most = -NEVER
        workers = master.workers
        first = self.core.pick(len(workers))  # so that equals take it in turns to be paused
        for step in range(len(workers)):
            worker = workers[(first + step) % len(workers)]
            for other in worker.running if worker.free >= 0 else []:
                slack = other.slack(now)
                if slack > most and self.core.can_pause(other) and self._can_spare(other, task):
                    victim, most = other, slack
            if most == NEVER:
                break
        if victim is None or victim.worker is None:
            return False
        self.core.pause(victim, task)
        self.core.start(task, victim.worker, "budget", _WHY)
        if victim.worker.free > 0:
            self.freed(victim.worker)
        return True

    def _can_spare(self, other: Task, task: Task) -> bool:
        """Whether `other` would still have more slack than `task`, after waiting for it."""
        worker = other.worker
        if worker is None or task.job.limit == NEVER:
            return False
        if self.reserved_on[worker.index] and self.is_short(other) and not self.is_short(task):
            return False
        now = self.core.now
        seconds = task.estimate() * task.slowdown_at(worker)
        return other.slack(now) - seconds > max(task.due - now - seconds, 0.0)

    def _most_pressed(self, worker: Worker) -> Task | None:
        now = self.core.now
        first: Task | None = None
        for task in worker.paused:
            fits = task.slots <= worker.free and not task.stopping
            if fits and (first is None or task.slack(now) < first.slack(now)):
                first = task
        return first


def _first_late(master: Master) -> Task | None:
    while master.late and master.late[0][2].state != WAITING:
        heappop(master.late)
    return master.late[0][2] if master.late else None
