"""Emptying a worker for a task that needs much room, so that small ones can't starve it."""

from collections import deque
from typing import Final

from neartime.core.scheduler import Core
from neartime.core.state import Task, Worker
from neartime.policies.default.queues import Group, Ticket
from neartime.policies.default.urgency import outranks

# A hold idles slots, so one is placed only after smaller tasks have overtaken this many times the
# slots of the cluster, or of `_WORKERS_PER_HOLD` of its workers if it has more.
OVERTAKING_ROUNDS: Final = 2
_WORKERS_PER_HOLD: Final = 8


class Holds:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.held: dict[int, Ticket] = {}  # by worker
        self.groups: list[Group] = []  # those that need much room, taking turns
        self._overtaken = 0

    def entered(self, ticket: Ticket) -> None:
        group = ticket.group
        if ticket.task.slots == 1 and ticket.task.memory == 0:
            return
        if group.large is None:
            group.large = deque()
            self._line_up(group)
        group.large.append(ticket)

    def left(self, ticket: Ticket) -> None:
        group = ticket.group
        large = group.large
        while large and not large[0].waiting:
            large.popleft()
        if large is not None and not large:
            group.large = None
            self.groups.remove(group)
        if ticket.held is not None:
            del self.held[ticket.held.index]
            self.core.wake_at(self.core.now, ticket.held)

    def bars(self, task: Task, worker: Worker) -> bool:
        ticket = self.held.get(worker.index) if self.held else None
        if ticket is None or ticket.task is task:
            return False
        return not outranks(task, ticket.task, self.core.now)

    def started(self, task: Task) -> None:
        if not self.groups:
            self._overtaken = 0
            return
        large = self.groups[0].large
        assert large is not None
        oldest = large[0]
        if oldest.held is not None:
            self._line_up(self.groups.pop(0))
            return
        waiting = oldest.task
        if waiting.slots <= task.slots and waiting.memory <= task.memory:
            if len(self.groups) > 1 and task.job is waiting.job:
                self._line_up(self.groups.pop(0))
            return
        if task.job.limit < waiting.job.limit:
            return
        self._overtaken += task.slots
        cluster = self.core.cluster
        slots = cluster.slots * min(1.0, _WORKERS_PER_HOLD / len(cluster.workers))
        if self._overtaken >= OVERTAKING_ROUNDS * slots or task.job.limit > waiting.job.limit:
            self._overtaken = 0
            self._hold_for(oldest)
            self._line_up(self.groups.pop(0))

    def _line_up(self, group: Group) -> None:
        position = len(self.groups)
        while position and self.groups[position - 1].queues.lane.rank > group.queues.lane.rank:
            position -= 1
        self.groups.insert(position, group)

    def _hold_for(self, ticket: Ticket) -> None:
        task = ticket.task
        best: Worker | None = None
        for worker in task.homes or self.core.cluster.workers:
            available = worker.index not in self.held and task.allowed_on(worker)
            if available and (best is None or _to_drain(task, worker) < _to_drain(task, best)):
                best = worker
        if best is not None:
            ticket.held = best
            self.held[best.index] = ticket
            self.core.wake_at(self.core.now, best)


def _to_drain(task: Task, worker: Worker) -> float:
    """The share of the worker's present load that must end before the task fits."""
    slots = (task.slots - worker.free) / max(1, worker.slots - worker.free)
    memory = (task.memory - worker.free_memory) / max(1, worker.memory - worker.free_memory)
    return max(slots, memory)
