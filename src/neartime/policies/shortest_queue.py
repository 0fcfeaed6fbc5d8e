"""The routing of JSQ-MaxWeight and Pandas: a task joins the shortest of its holders' queues."""

from collections import deque

from neartime.core.queues import first_waiting, older
from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Task, Worker
from neartime.policies.nearby import nearest_idle
from neartime.policies.routed import Routed


class ShortestQueue(Routed):
    """Workers are ranked longest queue first, for those that look for one to help."""

    def __init__(self, core: Core, why: str) -> None:
        super().__init__(core, why)
        # Tasks that are local everywhere. One queue beats the shortest of many.
        self.anywhere: deque[Task] = deque()

    def schedule(self, worker: Worker) -> Task | None:
        """The queued task that an idle worker takes."""
        raise NotImplementedError

    def queued(self, task: Task, holder: Worker) -> None:
        """Every holder was busy. Let a worker that is idle already look at the new queue."""
        raise NotImplementedError

    def backlog(self, worker: Worker) -> float:
        """Queued tasks for each slot."""
        return self.line(worker).length / worker.slots

    def rank(self, worker: Worker) -> float:
        return -self.backlog(worker)

    def route(self, task: Task) -> Worker:
        homes = task.homes
        first = self.core.pick(len(homes))
        shortest, least = homes[0], NEVER
        for step in range(len(homes)):
            home = homes[(first + step) % len(homes)]
            length = self.utilisation(home)
            if length < least:
                shortest, least = home, length
        return shortest

    def arrived(self, task: Task) -> None:
        worker = self.route(task) if task.homes else nearest_idle(self.core, task)
        if worker is None:
            self.anywhere.append(task)
        elif worker.free > 0:
            self.serve(task, worker)
        else:
            self.enqueue(task, worker)
            self.rerank(worker)
            self.queued(task, worker)

    def next_for(self, worker: Worker) -> Task | None:
        return older(self.schedule(worker), first_waiting(self.anywhere))
