"""`delay` (Zaharia et al.), as Spark does it: a job waits at each level before it goes farther."""

from __future__ import annotations

from collections import deque
from heapq import heappop, heappush
from typing import Final, cast

from neartime.core.policy import Policy
from neartime.core.queues import first_waiting
from neartime.core.scheduler import Core
from neartime.core.state import NEVER, WAITING, Job, Place, Task, Worker
from neartime.model.levels import LEVEL_NAMES, LOCAL, RACK, REMOTE, ZONE
from neartime.model.reasons import Reason
from neartime.policies.nearby import any_idle, nearest_idle, place_around

_WHY: Final = "Its job had waited long enough to accept a slot at this distance."


class Demand:
    """A job's waiting tasks, and how far from their data it will run them."""

    def __init__(self, job: Job, since: float) -> None:
        self.job = job
        self.level = LOCAL
        self.since = since  # when it came to that level, or last started a task
        self.alarm = NEVER
        self.waiting = 0
        self.tasks: deque[Task] = deque()
        self.filed_to = LOCAL  # most jobs never go farther, so wider claims are made on demand
        self.claims: dict[Spot, Claim] = {}
        self.shelved: list[Claim] = []  # claims beyond its level


class Spot:
    """A worker or a place, and the jobs that would take a slot there, oldest first."""

    def __init__(self, level: int, place: Place | None) -> None:
        self.level = level
        self.place = place
        self.claims: list[tuple[float, int, Claim]] = []


class Claim:
    """Those of a job's tasks that have data at one spot."""

    def __init__(self, demand: Demand, spot: Spot) -> None:
        self.demand = demand
        self.spot = spot
        self.tasks: deque[Task] = deque()


class Delay(Policy):
    def __init__(
        self,
        core: Core,
        wait: float = 3.0,
        rack_wait: float | None = None,
        zone_wait: float | None = None,
        oldest_first: bool = False,
    ) -> None:
        super().__init__(core)
        # Spark offers a slot to the oldest job that accepts it. Near capacity that spirals, as late
        # tasks run remotely and make others late, so by default the nearest such task gets it.
        self.oldest_first = oldest_first
        places = core.cluster.places
        self.waits = [wait, 0.0, 0.0, NEVER]  # a level that the cluster lacks is passed at once
        for level, given in ((RACK, rack_wait), (ZONE, zone_wait)):
            if any(place.level == level for place in places):
                self.waits[level] = wait if given is None else given
        self.at_worker = [Spot(LOCAL, None) for _ in core.cluster.workers]
        self.in_place = [Spot(place.level, place) for place in places]
        self.local_everywhere = Spot(LOCAL, None)
        self.demands: dict[Job, Demand] = {}
        self.listed = 0

    def arrived(self, task: Task) -> None:
        demand = self.demands.get(task.job)
        worker = nearest_idle(self.core, task, demand.level if demand is not None else LOCAL)
        if worker is not None:
            self._start(task, worker)
            return
        if demand is None:
            demand = self.demands[task.job] = Demand(task.job, task.arrived)
        task.mark = 1
        demand.waiting += 1
        first_waiting(demand.tasks)
        demand.tasks.append(task)
        if not task.homes:
            self._claim(demand, self.local_everywhere, task)
        for level in range(demand.filed_to + 1):
            self._file(demand, task, level)
        self._relax(demand)

    def freed(self, worker: Worker) -> None:
        while worker.free > 0 and self.demands:
            task = _of_older_job(
                self._offer(self.at_worker[worker.index]), self._offer(self.local_everywhere)
            )
            for place in worker.places:
                if task is not None and not self.oldest_first:
                    break
                task = _of_older_job(task, self._offer(self.in_place[place.index]))
            if task is None:
                return
            self._start(task, worker)

    def woken(self, token: object) -> None:
        demand = cast(Demand, token)
        if demand.alarm <= self.core.now:
            demand.alarm = NEVER
        self._relax(demand)

    def withdrawn(self, task: Task) -> None:
        if task.mark:
            demand = self.demands[task.job]
            demand.waiting -= 1
            if demand.waiting == 0:
                del self.demands[task.job]
                # Claims and their demand refer to each other; this spares the cycle collector.
                demand.claims.clear()
                demand.shelved.clear()

    def moved(self, task: Task, worker: Worker) -> None:
        if task.mark:
            self._claim(self.demands[task.job], self.at_worker[worker.index], task)

    def why_waiting(self, task: Task) -> Reason:
        demand = self.demands.get(task.job)
        if demand is None or demand.level == REMOTE or not task.homes:
            return super().why_waiting(task)
        level = LEVEL_NAMES[demand.level]
        left = demand.since + self.waits[demand.level] - self.core.now
        text = f"Its job takes no slot beyond the {level} level for another {left:.3g} s."
        return Reason(self.core.now, "nearer-slot", text, {"level": level, "opens_in": left})

    def _start(self, task: Task, worker: Worker) -> None:
        self.core.start(task, worker, "delay", _WHY)
        self.withdrawn(task)
        demand = self.demands.get(task.job)
        if demand is not None and task.homes:
            # Spark goes back to the level of the task that it launched, and restarts the clock.
            demand.level = min(demand.level, task.level)
            demand.since = self.core.now
            self._advance_level(demand)

    def _advance_level(self, demand: Demand) -> None:
        while demand.since + self.waits[demand.level] <= self.core.now:
            demand.since += self.waits[demand.level]
            demand.level += 1
        opens = demand.since + self.waits[demand.level]
        if opens < demand.alarm:
            demand.alarm = opens
            self.core.wake_at(opens, demand)

    def _relax(self, demand: Demand) -> None:
        """Widen the job's level if it has waited enough, and take the idle slots that opens."""
        if demand.waiting == 0:
            return
        before = demand.level
        self._advance_level(demand)
        if demand.level == before:
            return
        while demand.filed_to < demand.level:
            demand.filed_to += 1
            for task in demand.tasks:
                if task.state == WAITING:
                    self._file(demand, task, demand.filed_to)
        shelved, demand.shelved = demand.shelved, []
        for claim in shelved:
            self._list(claim)
        if self.core.cluster.everywhere.idle:
            for level in range(before + 1, demand.level + 1):
                for claim in [one for one in demand.claims.values() if one.spot.level == level]:
                    self._take_idle(claim)

    def _take_idle(self, claim: Claim) -> None:
        place = cast(Place, claim.spot.place)
        while claim.demand.level >= place.level and first_waiting(claim.tasks) is not None:
            worker = any_idle(self.core, place)
            if worker is None:
                return
            self.freed(worker)

    def _file(self, demand: Demand, task: Task, level: int) -> None:
        for home in task.homes:
            if level == LOCAL:
                self._claim(demand, self.at_worker[home.index], task)
                continue
            place = place_around(self.core, home, level)
            if place is not None:
                self._claim(demand, self.in_place[place.index], task)

    def _claim(self, demand: Demand, spot: Spot, task: Task) -> None:
        claim = demand.claims.get(spot)
        if claim is None:
            claim = demand.claims[spot] = Claim(demand, spot)
            self._list(claim)
        if not claim.tasks or claim.tasks[-1] is not task:
            claim.tasks.append(task)

    def _list(self, claim: Claim) -> None:
        self.listed += 1
        heappush(claim.spot.claims, (claim.demand.job.arrived, self.listed, claim))

    def _offer(self, spot: Spot) -> Task | None:
        """The task of the oldest job that accepts a slot at the spot."""
        while spot.claims:
            claim = spot.claims[0][2]
            demand = claim.demand
            task = first_waiting(claim.tasks)
            if task is not None and spot.level <= demand.level:
                return task
            heappop(spot.claims)
            if task is None:
                demand.claims.pop(spot, None)
            else:
                demand.shelved.append(claim)
        return None


def _of_older_job(near: Task | None, far: Task | None) -> Task | None:
    if near is None or (far is not None and far.job.arrived < near.job.arrived):
        return far
    return near
