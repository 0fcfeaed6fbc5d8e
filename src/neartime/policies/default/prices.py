"""Shadow backlogs, from which a task's price says how hard it is to place.

The shadows route every task on arrival to its cheapest worker, as if it could never move again.
No real task follows that routing. It only shows which workers the load is pressing on.
"""

from heapq import heapreplace
from typing import Final

from neartime.core.cluster import Cluster
from neartime.core.state import NEVER, Place, Task, Worker

# A backlog of this many task times doubles a worker's cost.
DOUBLING_BACKLOG: Final = 8.0
# Real tasks can't be packed as tightly as shadows, so a shadow counts a little extra.
_PADDING: Final = 1.04
_DUTY_MEMORY: Final = 25.0
_UNIT_MEMORY_TASKS: Final = 200


class Shadows:
    """Times here are in units of the mean task time, so they survive a poor first guess of it."""

    def __init__(self, cluster: Cluster, now: float) -> None:
        self.cluster = cluster
        self.unit = 1.0  # seconds
        self.clock = 0.0
        self.drained_at = [0.0] * len(cluster.workers)  # on `clock`, by worker
        self._duties = [0.0] * len(cluster.workers)
        self._charged_at = [0.0] * len(cluster.workers)
        self._ticked = now
        self._unit_tasks = 0
        self._heaps: dict[int, list[tuple[float, int]]] = {}  # by place; entries may be too low

    def observe(self, task: Task) -> None:
        if not task.is_guess():
            self._unit_tasks = min(self._unit_tasks + 1, _UNIT_MEMORY_TASKS)
            self.unit += (task.estimate() - self.unit) / self._unit_tasks

    def drain(self, now: float) -> None:
        self.clock += (now - self._ticked) / self.unit
        self._ticked = now

    def backlog(self, worker: Worker) -> float:
        return max(0.0, self.drained_at[worker.index] - self.clock)

    def lowest_backlog(self, workers: list[Worker]) -> float:
        lowest = NEVER
        for worker in workers:
            lowest = min(lowest, self.backlog(worker))
        return lowest

    def duty(self, worker: Worker) -> float:
        """The share of recent time in which the worker had a backlog."""
        duty = self._duties[worker.index]
        since = self._charged_at[worker.index]
        elapsed = self.clock - since
        busy = min(elapsed, max(0.0, self.drained_at[worker.index] - since))
        return duty + (busy - duty * elapsed) / (elapsed + _DUTY_MEMORY)

    def charge(self, task: Task) -> float:
        """Add the task to the shadow of its cheapest worker, and return its price."""
        cheapest = task.homes[0]
        for home in task.homes:
            if self.backlog(home) < self.backlog(cheapest):
                cheapest = home
        base = task.slowdown_at(cheapest)
        slowdown = base
        cost = slowdown * self._strain(cheapest)
        least_strain = self._strain(self._freest(self.cluster.everywhere))
        slowdowns = task.kind.slowdowns
        for home in task.homes:
            for place in home.places:
                if place.level > task.reach or slowdowns[place.level] * least_strain >= cost:
                    break
                worker = self._freest(place)
                there = task.slowdown_at(worker)
                if there * self._strain(worker) < cost:
                    cheapest, slowdown, cost = worker, there, there * self._strain(worker)
        size = 1.0 if task.is_guess() else task.estimate() / self.unit
        added = _PADDING * size * slowdown * task.slots / cheapest.slots
        self._duties[cheapest.index] = self.duty(cheapest)
        self._charged_at[cheapest.index] = self.clock
        self.drained_at[cheapest.index] = self.clock + self.backlog(cheapest) + added
        return max(1.0, cost / base / least_strain)

    def _strain(self, worker: Worker) -> float:
        return 1.0 + self.backlog(worker) / DOUBLING_BACKLOG

    def _freest(self, place: Place) -> Worker:
        heap = self._heaps.get(place.index)
        if heap is None:
            heap = self._heaps[place.index] = [(0.0, worker.index) for worker in place.workers]
        while True:
            drained_at, index = heap[0]
            if drained_at == self.drained_at[index]:
                return self.cluster.workers[index]
            heapreplace(heap, (self.drained_at[index], index))
