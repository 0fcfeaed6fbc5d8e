"""Where a lane's tasks wait: at each of their homes, and later at the places that open to them.

A task stands in several lines at once, and leaves the others lazily when it starts from one.
"""

from __future__ import annotations

from heapq import heappop, heappush

from neartime.core.cluster import Cluster
from neartime.core.state import NEVER, WAITING, Lane, Place, Task, Worker
from neartime.model.levels import LOCAL
from neartime.policies.default.prices import Shadows

# Tasks of one job, or one-task jobs of one owner and class, that need the same room.
GroupKey = tuple[int, str, int, int]


class Ticket:
    """A waiting task, and what was worked out for it on arrival."""

    def __init__(self, task: Task, group: Group, price: float, backlog: float) -> None:
        self.task = task
        self.group = group
        self.price = price
        self.backlog = backlog  # the lowest shadow among its homes, before it came
        self.homes = task.homes
        # At the best of its homes, counting the task itself:
        self.ahead = NEVER  # task times of work waiting
        self.duty = 1.0
        self.crowd = NEVER  # tasks waiting, scaled up to all its homes
        self.rack_crowd = NEVER  # the same for their racks
        self.key = 0.0  # lower goes first
        self.opened = LOCAL  # the widest level whose lines it stands in
        self.opens_at = NEVER  # when the next level opens
        self.held: Worker | None = None  # the worker that is being emptied for it


class Group:
    def __init__(self, key: GroupKey, queues: LaneQueues) -> None:
        self.key = key
        self.queues = queues
        self.tickets: dict[int, Ticket] = {}  # by task, oldest first
        self.lines: dict[int, Line] = {}  # by spot

    def oldest(self) -> Ticket:
        return next(iter(self.tickets.values()))


class Line:
    """One group's tasks at one spot, which is a worker or a place."""

    def __init__(self, group: Group, spot: int, level: int) -> None:
        self.group = group
        self.spot = spot
        self.level = level
        self.heap: list[tuple[float, int, Ticket]] = []

    def head(self) -> Ticket | None:
        heap = self.heap
        while heap:
            ticket = heap[0][2]
            if ticket.task.state == WAITING and ticket.opened >= self.level:
                return ticket
            heappop(heap)
        return None


class LaneQueues:
    def __init__(self, lane: Lane, cluster: Cluster, now: float) -> None:
        self.lane = lane
        self.shadows = Shadows(cluster, now)
        self.waiting = 0
        self.served_at = now  # or since when it has had tasks waiting, if that is later
        self.credit = 0.0  # slot-seconds that it is owed by more urgent lanes
        self._workers = len(cluster.workers)
        self._spots: list[list[Line]] = [[] for _ in range(self._workers + len(cluster.places))]
        self._groups: dict[GroupKey, Group] = {}
        # By spot: tasks waiting there, each shared among its homes.
        self._crowds = [0.0] * len(self._spots)
        self.started_at = [0.0] * self._workers  # when each worker last took a task of the lane

    def group_of(self, task: Task) -> Group:
        job = task.job
        if job.size > 1:
            key: GroupKey = (job.id, "", task.slots, task.memory)
        else:
            key = (-1 - job.owner.index, job.terms.job_class, task.slots, task.memory)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = Group(key, self)
        return group

    def enter(self, ticket: Ticket) -> None:
        self.waiting += 1
        ticket.group.tickets[ticket.task.id] = ticket
        self._count(ticket, 1.0)
        ticket.ahead = self.ahead(ticket)
        homes = len(ticket.homes)
        for home in ticket.homes:
            ticket.duty = min(ticket.duty, self.shadows.duty(home))
            ticket.crowd = min(ticket.crowd, self._crowds[home.index] * homes)
            ticket.rack_crowd = min(ticket.rack_crowd, self._crowds[self._rack(home)] * homes)
            self.join_worker(ticket, home)

    def leave(self, ticket: Ticket) -> None:
        self.waiting -= 1
        self._count(ticket, -1.0)
        group = ticket.group
        del group.tickets[ticket.task.id]
        if not group.tickets and group.key[0] >= 0:
            del self._groups[group.key]
            for line in group.lines.values():
                line.heap.clear()

    def ahead(self, ticket: Ticket) -> float:
        least = NEVER
        for home in ticket.homes:
            least = min(least, self._crowds[home.index] / home.slots)
        return least

    def last_start(self, ticket: Ticket) -> float:
        latest = 0.0
        for home in ticket.homes:
            latest = max(latest, self.started_at[home.index])
        return latest

    def join_worker(self, ticket: Ticket, worker: Worker) -> None:
        self._join(ticket, worker.index, LOCAL)

    def join_place(self, ticket: Ticket, place: Place) -> None:
        self._join(ticket, self._workers + place.index, place.level)

    def at_worker(self, worker: Worker) -> list[Line]:
        return self._spots[worker.index]

    def at_place(self, place: Place) -> list[Line]:
        return self._spots[self._workers + place.index]

    def _join(self, ticket: Ticket, spot: int, level: int) -> None:
        line = ticket.group.lines.get(spot)
        if line is None:
            line = ticket.group.lines[spot] = Line(ticket.group, spot, level)
            self._spots[spot].append(line)
        task = ticket.task
        if task.order < 0:
            heappush(line.heap, (ticket.key, task.id, ticket))
        else:
            heappush(line.heap, (-task.priority, task.order, ticket))

    def _count(self, ticket: Ticket, sign: float) -> None:
        for home in ticket.homes:
            share = sign * ticket.task.slots / len(ticket.homes)
            self._crowds[home.index] += share
            if home.rack >= 0:
                self._crowds[self._rack(home)] += share

    def _rack(self, worker: Worker) -> int:
        return self._workers + worker.rack if worker.rack >= 0 else worker.index
