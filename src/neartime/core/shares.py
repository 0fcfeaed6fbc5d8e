"""Lanes and owners: the accounts from which a policy reads who has had their share."""

import math
from typing import Final

from neartime.core.state import NEVER, Job, Lane, Owner, Task
from neartime.model.targets import Terms

BEST_EFFORT_RANK: Final = 1 << 20
_OWNERS_PER_SWEEP: Final = 1_000  # every Dask client is one, and they come and go


def lane_rank(limit: float) -> int:
    """Targets within a factor of two share a lane."""
    return math.frexp(limit)[1]


class Shares:
    def __init__(self, reserves: dict[str, int]) -> None:
        self.best_effort = Lane(BEST_EFFORT_RANK)
        self.lanes = [self.best_effort]  # the most urgent first
        self.owners: dict[str, Owner] = {}
        self.reserves = reserves.copy()  # slots kept free, by class
        self._held_by_class: dict[str, int] = {}
        self._owners_seen = 0
        self._latest_terms: Terms | None = None
        self._latest_owner = Owner(0, 1.0)

    def open(self, job: Job) -> None:
        job.lane = self._lane(job.limit)
        job.lane.jobs += 1
        if job.terms is not self._latest_terms:
            self._latest_terms, self._latest_owner = job.terms, self._adopt(job.terms)
        job.owner = self._latest_owner
        job.owner.jobs += 1

    def close(self, job: Job) -> None:
        job.lane.jobs -= 1
        job.owner.jobs -= 1

    def hold(self, job: Job, slots: int) -> None:
        """Charge slots to a job, or with a negative count give them back."""
        job.held += slots
        job.lane.held += slots
        job.owner.held += slots
        if self.reserves:
            name = job.terms.job_class
            self._held_by_class[name] = max(0, self._held_by_class.get(name, 0) + slots)

    def held_up_to(self, last: Lane) -> int:
        """Slots held by a lane and by the more urgent ones."""
        held = 0
        for lane in self.lanes:
            if lane.rank <= last.rank:
                held += lane.held
        return held

    def kept_from(self, job: Job) -> int:
        """Free slots that the job must leave for other classes."""
        kept = 0
        for name, reserve in self.reserves.items():
            if name != job.terms.job_class:
                kept += max(0, reserve - self._held_by_class.get(name, 0))
        return kept

    def running(self, task: Task) -> None:
        if task.pausable:
            pausable = task.job.lane.pausable
            task.lane_position = len(pausable)
            pausable.append(task)

    def halted(self, task: Task) -> None:
        if task.lane_position < 0:
            return
        pausable = task.job.lane.pausable
        last = pausable.pop()
        if last is not task:
            pausable[task.lane_position] = last
            last.lane_position = task.lane_position
        task.lane_position = -1

    def _adopt(self, terms: Terms) -> Owner:
        owner = self.owners.get(terms.owner)
        if owner is None:
            self._owners_seen += 1
            if self._owners_seen % _OWNERS_PER_SWEEP == 0:
                self.owners = {name: kept for name, kept in self.owners.items() if kept.jobs}
            owner = self.owners[terms.owner] = Owner(self._owners_seen, terms.share)
        owner.share = terms.share
        if terms.reserve:
            self.reserves[terms.job_class] = terms.reserve
        return owner

    def _lane(self, limit: float) -> Lane:
        if limit == NEVER:
            return self.best_effort
        rank = lane_rank(limit)
        position = 0
        while self.lanes[position].rank < rank:
            position += 1
        if self.lanes[position].rank != rank:
            self.lanes.insert(position, Lane(rank))
        return self.lanes[position]
