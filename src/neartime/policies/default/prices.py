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
_GLANCES: Final = 16


class Shadow:
    def __init__(self) -> None:
        self.drained_at = 0.0
        self.charged_at = 0.0
        self.duty = 0.0  # as of then


class Shadows:
    """Times here are in units of the mean task time, so they survive a poor first guess of it."""

    def __init__(self, cluster: Cluster, now: float) -> None:
        self.cluster = cluster
        self.unit = 1.0  # seconds
        self._clock = 0.0
        self._shadows = [Shadow() for _ in cluster.workers]
        self._ticked = now
        self._unit_tasks = 0
        self._cursors = [0] * len(cluster.places)  # where the freest worker was last found
        self._heaps: dict[int, list[tuple[float, int]]] = {}  # by place; entries may be too low

    def observe(self, task: Task) -> None:
        if not task.is_guess():
            self._unit_tasks = min(self._unit_tasks + 1, _UNIT_MEMORY_TASKS)
            self.unit += (task.estimate() - self.unit) / self._unit_tasks

    def drain(self, now: float) -> None:
        self._clock += (now - self._ticked) / self.unit
        self._ticked = now

    def size(self, task: Task) -> float:
        return 1.0 if task.is_guess() else task.estimate() / self.unit

    def backlog(self, worker: Worker) -> float:
        return max(0.0, self._shadows[worker.index].drained_at - self._clock)

    def lowest_backlog(self, workers: list[Worker]) -> float:
        lowest = NEVER
        for worker in workers:
            lowest = min(lowest, self.backlog(worker))
        return lowest

    def duty(self, worker: Worker) -> float:
        """The share of recent time in which the worker had a backlog."""
        shadow = self._shadows[worker.index]
        elapsed = self._clock - shadow.charged_at
        busy = min(elapsed, shadow.drained_at - shadow.charged_at)
        return shadow.duty + (busy - shadow.duty * elapsed) / (elapsed + _DUTY_MEMORY)

    def charge(self, task: Task) -> float:
        """Add the task to the shadow of its cheapest worker, and return its price."""
        cheapest = task.homes[0]
        cost = NEVER
        for home in task.homes:
            strain = self._strain(home)
            if strain < cost:
                cheapest, cost = home, strain
        base = slowdown = task.slowdown_at(cheapest)
        cost *= base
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
        self._add(cheapest, _PADDING * self.size(task) * slowdown * task.slots / cheapest.slots)
        return max(1.0, cost / base / least_strain)

    def _add(self, worker: Worker, work: float) -> None:
        shadow = self._shadows[worker.index]
        shadow.duty = self.duty(worker)
        shadow.charged_at = self._clock
        shadow.drained_at = max(shadow.drained_at, self._clock) + work

    def _strain(self, worker: Worker) -> float:
        return 1.0 + self.backlog(worker) / DOUBLING_BACKLOG

    def _freest(self, place: Place) -> Worker:
        # Below capacity some worker has no backlog at all, and looking round beats a heap.
        workers = place.workers
        position = self._cursors[place.index]
        for _ in range(min(_GLANCES, len(workers))):
            if self.backlog(workers[position]) == 0.0:
                self._cursors[place.index] = position
                return workers[position]
            position = position + 1 if position + 1 < len(workers) else 0
        self._cursors[place.index] = position
        heap = self._heaps.get(place.index)
        if heap is None:
            heap = self._heaps[place.index] = [(0.0, worker.index) for worker in workers]
        while True:
            drained_at, index = heap[0]
            if drained_at == self._shadows[index].drained_at:
                return self.cluster.workers[index]
            heapreplace(heap, (self._shadows[index].drained_at, index))
