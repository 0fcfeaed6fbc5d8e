"""First come, first served, whatever the distance, passing over tasks that don't fit."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Final

from neartime.core.policy import Policy
from neartime.core.queues import first_waiting
from neartime.core.state import Task, Worker
from neartime.model.levels import REMOTE

if TYPE_CHECKING:
    from neartime.core.scheduler import Core

_WHY: Final = "It was the oldest task that fitted."


class FirstFit(Policy):
    def __init__(self, core: Core) -> None:
        super().__init__(core)
        # Tasks in one queue fit on the same workers, so only its head need be tried.
        self.queues: dict[object, deque[Task]] = {}

    def takes(self, task: Task) -> bool:
        return True

    def arrived(self, task: Task) -> None:
        idle = self.core.cluster.everywhere.idle
        # A random first choice, so that blindness to locality has no accidental pattern.
        offset = self.core.pick(len(idle)) if idle else 0
        for step in range(len(idle)):
            worker = idle[(offset + step) % len(idle)]
            if task.fits(worker):
                self.core.start(task, worker, "first-fit", _WHY)
                return
        shape = self._shape(task)
        if shape not in self.queues:
            self.queues[shape] = deque()
        self.queues[shape].append(task)

    def freed(self, worker: Worker) -> None:
        while worker.free > 0 and self.queues:
            task = self._oldest_that_fits(worker)
            if task is None:
                return
            self.core.start(task, worker, "first-fit", _WHY)

    def _shape(self, task: Task) -> object:
        if self.core.is_plain(task):
            return None
        holders = tuple([item.holders for item in task.inputs]) if task.max_level < REMOTE else None
        return (task.slots, task.memory, task.avoid, task.only, task.max_level, holders)

    def _oldest_that_fits(self, worker: Worker) -> Task | None:
        oldest: Task | None = None
        for shape, queue in list(self.queues.items()):
            head = first_waiting(queue)
            if head is None:
                del self.queues[shape]
            elif head.fits(worker) and (oldest is None or head.arrived < oldest.arrived):
                oldest = head
        return oldest
