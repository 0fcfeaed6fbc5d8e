"""`balanced-pandas`: route to the least workload over rate; serve the nearest tasks first."""

from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Task, Worker
from neartime.model.levels import LEVEL_NAMES, RACK, REMOTE
from neartime.policies.nearby import place_around
from neartime.policies.routed import Routed


class BalancedPandas(Routed):
    def __init__(self, core: Core) -> None:
        why = "This worker had the least workload, weighted by its distance from the data."
        super().__init__(core, why, tiers=len(LEVEL_NAMES))

    def tier(self, task: Task, worker: Worker) -> int:
        return task.level_at(worker)

    def rank(self, worker: Worker) -> float:
        """W = Q_local/α + Q_rack/β + Q_remote/γ for each slot, counting the tasks in service."""
        if worker.free > 0:
            return 0.0  # each slot is one of the paper's servers, and this one is idle
        workload = float(worker.slots)
        for task in worker.running:
            workload += self.slowdowns[task.level] - 1.0
        for level in range(self.tiers):
            workload += self.line(worker, level).length * self.slowdowns[level]
        return workload / worker.slots

    def route(self, task: Task) -> Worker:
        # argmin of W/α, W/β and W/γ. Ties go to the nearer level, and within one at random.
        homes = task.homes
        workloads = self.ranking.keys
        best, least = self.lowest_in(self.core.cluster.everywhere), NEVER
        first = self.core.pick(len(homes))
        for level in range(REMOTE + 1):
            for step in range(len(homes)):
                worker = homes[(first + step) % len(homes)]
                if level >= RACK:
                    place = place_around(self.core, worker, level)
                    if place is None:
                        continue
                    worker = self.lowest_in(place)
                weighted = workloads[worker.index] * self.slowdowns[level]
                if weighted < least:
                    best, least = worker, weighted
            if least == 0.0:
                break
        return best
