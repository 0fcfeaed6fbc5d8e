"""Where a lane's tasks wait: at each of their homes, and later at the places that open to them.

A task stands in several lines at once, and leaves the others lazily when it starts from one.
"""

from __future__ import annotations

from collections import deque
from heapq import heappop, heappush
from typing import Final

from neartime.core.cluster import Cluster
from neartime.core.state import NEVER, Lane, Task, Worker
from neartime.model.levels import LOCAL
from neartime.policies.default.prices import Shadows

# Tasks of one job, or one-task jobs of one owner and class, that fit on the same workers. Only the
# head of a line is tried, so one that fits elsewhere would block those behind it.
GroupKey = tuple[int, str, int, int]

_POOLS_KEPT: Final = 64  # empty ones, for the next one-task job


class Ticket:
    """A waiting task, and what was worked out for it on arrival."""

    def __init__(self, task: Task, group: Group, price: float, backlog: float) -> None:
        self.task = task
        self.group = group
        self.waiting = True
        self.price = price
        self.backlog = backlog  # the lowest shadow among its homes, before it came
        self.homes = task.homes
        # At the best of its homes, counting the task itself:
        self.ahead = NEVER  # task times of work waiting
        self.duty = 1.0
        self.crowd = NEVER  # tasks waiting, scaled up to all its homes
        self.rack_crowd = NEVER  # the same for their racks
        self.stamp = 0.0  # see `queue_key`
        self.key = 0.0  # lower goes first in a line
        self.tie = task.id if task.order < 0 else task.order
        self.opened = LOCAL  # the widest level whose lines it stands in
        self.opens_at = NEVER  # when the next level opens
        self.held: Worker | None = None  # the worker that is being emptied for it


class Group:
    def __init__(self, key: GroupKey, queues: LaneQueues) -> None:
        self.key = key
        self.pooled = key[0] < 0
        self.queues = queues
        self.waiting = 0
        self.large: deque[Ticket] | None = None  # oldest first, if they need more than a slot
        self.lines: dict[int, Line] = {}  # by spot


class Line:
    """One group's tasks at one spot."""

    def __init__(self, group: Group) -> None:
        self.group = group
        # Most lines hold one task at a time, and then never touch the heap.
        self._first: Ticket | None = None
        self._rest: list[tuple[float, int, Ticket]] = []

    def add(self, ticket: Ticket) -> None:
        first = self.head()
        if first is None:
            self._first = ticket
            return
        if ticket.key < first.key or (ticket.key == first.key and ticket.tie < first.tie):
            self._first, ticket = ticket, first
        heappush(self._rest, (ticket.key, ticket.tie, ticket))

    def head(self) -> Ticket | None:
        first = self._first
        while first is not None and not first.waiting:
            first = self._first = heappop(self._rest)[2] if self._rest else None
        return first


class Spot:
    """A worker or a place, as one lane sees it."""

    def __init__(self, index: int, level: int) -> None:
        self.index = index
        self.level = level
        self.lines: list[Line] = []
        self.crowd = 0.0  # tasks waiting, each shared among its homes
        self.started_at = 0.0  # when the worker last took a task of the lane

    def join(self, ticket: Ticket) -> None:
        group = ticket.group
        if self.lines and self.lines[0].group is group:
            self.lines[0].add(ticket)
            return
        line = group.lines.get(self.index)
        if line is None:
            line = group.lines[self.index] = Line(group)
            self.lines.append(line)
        line.add(ticket)

    def drop_empty_line(self, position: int) -> None:
        group = self.lines[position].group
        # A stream of one-task jobs would only make its line again.
        if len(self.lines) > 1 or not group.pooled:
            del self.lines[position]
            group.lines.pop(self.index, None)


class LaneQueues:
    def __init__(self, lane: Lane, cluster: Cluster, now: float) -> None:
        self.lane = lane
        self.shadows = Shadows(cluster, now)
        self.waiting = 0
        self.served_at = now  # or since when it has had tasks waiting, if that is later
        self.arrived_at = now  # of its latest task
        self._cluster = cluster
        self.credit = 0.0  # slot-seconds that it is owed by more urgent lanes
        self.workers = [Spot(worker.index, LOCAL) for worker in cluster.workers]
        self.places = [Spot(-1 - place.index, place.level) for place in cluster.places]
        self._groups: dict[GroupKey, Group] = {}
        self._latest: Group | None = None

    def group_of(self, task: Task) -> Group:
        job = task.job
        if job.size > 1 or task.avoid:
            key: GroupKey = (job.id, task.avoid, task.slots, task.memory)
        else:
            key = (-1 - job.owner.index, job.terms.job_class, task.slots, task.memory)
        group = self._latest
        if group is None or group.key != key:
            group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = Group(key, self)
        self._latest = group
        return group

    def enter(self, ticket: Ticket) -> None:
        self.waiting += 1
        ticket.group.waiting += 1
        self._count(ticket, 1.0)
        ticket.ahead = self.ahead(ticket)
        homes = len(ticket.homes)
        for home in ticket.homes:
            spot = self.workers[home.index]
            rack = self.places[home.rack] if home.rack >= 0 else spot
            ticket.duty = min(ticket.duty, self.shadows.duty(home))
            ticket.crowd = min(ticket.crowd, spot.crowd * homes)
            ticket.rack_crowd = min(ticket.rack_crowd, rack.crowd * homes)
            spot.join(ticket)

    def leave(self, ticket: Ticket) -> None:
        self.waiting -= 1
        ticket.waiting = False
        self._count(ticket, -1.0)
        for home in ticket.homes:
            # Letting go of it now, while it is in the processor's cache, is cheaper than later.
            lines = self.workers[home.index].lines
            if lines:
                lines[0].head()
        group = ticket.group
        group.waiting -= 1
        if group.waiting == 0 and (not group.pooled or len(self._groups) > _POOLS_KEPT):
            del self._groups[group.key]
            self._latest = None
            group.lines.clear()

    def ahead(self, ticket: Ticket) -> float:
        least = NEVER
        for home in ticket.homes:
            least = min(least, self.workers[home.index].crowd / home.slots)
        return least

    def ahead_in_racks(self, ticket: Ticket) -> float:
        least = NEVER
        for home in ticket.homes:
            if home.rack >= 0:
                slots = self._cluster.places[home.rack].slots
                least = min(least, self.places[home.rack].crowd / slots)
        return least

    def last_start(self, ticket: Ticket) -> float:
        latest = 0.0
        for home in ticket.homes:
            latest = max(latest, self.workers[home.index].started_at)
        return latest

    def _count(self, ticket: Ticket, sign: float) -> None:
        share = sign * float(ticket.task.slots) / float(max(len(ticket.homes), 1))
        for home in ticket.homes:
            self.workers[home.index].crowd += share
            if home.rack >= 0:
                self.places[home.rack].crowd += share
