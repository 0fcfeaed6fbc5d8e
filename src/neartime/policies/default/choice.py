"""Which of a lane's waiting tasks a free slot takes."""

from typing import Final

from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Job, Task, Worker
from neartime.policies.default.holds import Holds
from neartime.policies.default.pausing import eviction_on
from neartime.policies.default.queues import LaneQueues, Line, Ticket
from neartime.policies.default.urgency import urgency

# All in mean task times. A unit of price counts as this much waiting.
PRICE_WORTH: Final = 40.0
TOLLS: Final = (0.0, 4.0, 6.0, 8.0)  # by level
# The jobs compared at one spot. With more than this waiting there, they take turns.
_LINES_TRIED: Final = 32


def queue_key(task: Task, price: float, unit: float) -> float:
    head_start = PRICE_WORTH * (price - 1.0) * unit
    if task.job.limit == NEVER:
        return task.arrived - head_start
    return task.due - min(head_start, task.job.limit / 4.0)


class Chooser:
    def __init__(self, core: Core, holds: Holds) -> None:
        self.core = core
        self.holds = holds
        self._best: Ticket | None = None
        self._best_score = 0.0

    def may_start(self, task: Task, worker: Worker) -> bool:
        if not task.fits(worker) or self.holds.bars(task, worker):
            return False
        return not self.core.shares.reserves or self.leaves_reserves(task)

    def leaves_reserves(self, task: Task) -> bool:
        cluster = self.core.cluster
        # Reserves that cover the whole cluster must not shut the task out for ever.
        kept = min(self.core.shares.kept_from(task.job), cluster.slots - task.slots)
        return cluster.free - task.slots >= kept or kept == 0

    def choose(self, queues: LaneQueues, worker: Worker) -> Ticket | None:
        self._best = None
        self._compare(queues, queues.at_worker(worker), worker)
        for place in worker.places:
            self._compare(queues, queues.at_place(place), worker)
        return self._best

    def _compare(self, queues: LaneQueues, lines: list[Line], worker: Worker) -> None:
        # From the end, where new jobs join: they have had no share yet.
        position = len(lines) - 1
        tried = 0
        while position >= 0 and tried < _LINES_TRIED:
            line = lines[position]
            ticket = line.head()
            if ticket is None:
                del lines[position]
                del line.group.lines[line.spot]
            elif self._has_room(ticket.task, worker):
                tried += 1
                score = self._score(ticket, worker, queues.shadows.unit)
                if self._best is None or self._goes_first(ticket, score, self._best):
                    self._best, self._best_score = ticket, score
            position -= 1
        if position >= 0:
            lines[:] = lines[position + 1 :] + lines[: position + 1]

    def _has_room(self, task: Task, worker: Worker) -> bool:
        if self.may_start(task, worker):
            return True
        if task.slots == 1 or self.holds.bars(task, worker):
            return False
        return eviction_on(self.core, task, worker) is not None

    def _score(self, ticket: Ticket, worker: Worker, unit: float) -> float:
        task = ticket.task
        limit = task.job.limit
        age = self.core.now - ticket.key + (0.0 if limit == NEVER else limit)
        toll = TOLLS[task.level_at(worker)] if task.parts is None else 0.0
        return (age / unit + PRICE_WORTH) / task.slowdown_at(worker) - toll

    def _goes_first(self, ticket: Ticket, score: float, other: Ticket) -> bool:
        job, other_job = ticket.task.job, other.task.job
        if job is not other_job:
            if job.limit != other_job.limit:
                return urgency(ticket.task, self.core.now) < urgency(other.task, self.core.now)
            used, other_used = job.owner.usage(), other_job.owner.usage()
            if used != other_used:
                return used < other_used
            excess, other_excess = over_share(job), over_share(other_job)
            if excess != other_excess:
                return excess < other_excess
        return score > self._best_score


def over_share(job: Job) -> int:
    """Its slots if it has its lane's average or more. Jobs below that count as equals."""
    return job.held if job.held * job.lane.jobs >= job.lane.held else 0
