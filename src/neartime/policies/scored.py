"""Runs a strategy of `scoring` on the core's workers, each of which serves its own queue."""

from neartime.core.scheduler import Core
from neartime.core.state import Task, Worker
from neartime.model.levels import LOCAL
from neartime.policies.routed import Routed
from neartime.policies.scoring import Board


class Scored(Routed):
    def __init__(self, core: Core, why: str) -> None:
        super().__init__(core, why)
        self.board = Board(self.ranking, [worker.rack for worker in self.workers])

    def choose(self, holders: list[int], partial: list[int]) -> int:
        raise NotImplementedError

    def tie(self, worker: Worker) -> float:
        return float(worker.index)

    def route(self, task: Task) -> Worker:
        homes = [home.index for home in task.homes]
        if task.parts is None:
            return self.workers[self.choose(homes, homes)]
        holders = [home.index for home in task.homes if task.level_at(home) == LOCAL]
        return self.workers[self.choose(holders, homes)]
