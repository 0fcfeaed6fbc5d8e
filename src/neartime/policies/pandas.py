"""`pandas` (Xie and Lu): join the shortest local queue; serve your own, else the longest."""

from collections import deque

from neartime.core.queues import first_waiting
from neartime.core.scheduler import Core
from neartime.core.state import Task, Worker
from neartime.policies.nearby import nearest_idle
from neartime.policies.shortest_queue import ShortestQueue


class Pandas(ShortestQueue):
    def __init__(self, core: Core, prefer_local: bool = True, threshold: bool = True) -> None:
        super().__init__(core, "A worker serves its own queue, and when that is empty the longest.")
        self.prefer_local = prefer_local
        self.threshold = threshold
        # For each queue, its tasks by the other workers that they are local to.
        self.also_local: list[dict[int, deque[Task]]] = [{} for _ in self.workers]

    def schedule(self, worker: Worker) -> Task | None:
        own = self.line(worker).head()
        return own or self.help(worker, self.lowest_in(self.core.cluster.everywhere))

    def help(self, helper: Worker, longest: Worker) -> Task | None:
        local = self.also_local[longest.index].get(helper.index)
        task = first_waiting(local) if local is not None else None
        if task is not None:
            return task
        task = self.line(longest).head()
        if task is None or not self.threshold:
            return task
        # Q > α/γ, with Q counting the task in service and γ the rate at the helper's level. A
        # task left below the threshold is not stranded: the queue's own worker gets to it.
        return task if 1.0 + self.backlog(longest) > self.slowdowns[task.level_at(helper)] else None

    def queued(self, task: Task, holder: Worker) -> None:
        if self.prefer_local:
            by_worker = self.also_local[holder.index]
            for home in task.homes:
                if home is not holder:
                    by_worker.setdefault(home.index, deque()).append(task)
        if self.backlog(holder) < self.backlog(self.lowest_in(self.core.cluster.everywhere)):
            return
        head = self.line(holder).head()
        helper = nearest_idle(self.core, head) if head is not None else None
        if helper is not None:
            taken = self.help(helper, holder)
            if taken is not None:
                self.serve(taken, helper)

    def dequeue(self, task: Task) -> None:
        super().dequeue(task)
        by_worker = self.also_local[self.queued_at(task).index]
        for home in task.homes:
            local = by_worker.get(home.index)
            if local is not None and first_waiting(local) is None:
                del by_worker[home.index]
