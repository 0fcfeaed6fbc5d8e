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
FLAT_TOLL: Final = 2.0  # for any distance
WASTE_TOLL: Final = 9.0  # times the share of the task's time that would go on distance
_FAIR_PATIENCE: Final = 2.0  # times the seconds that distance would add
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
        self._best_slowdown = 1.0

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
        self._compare(queues, queues.at_worker(worker), worker)
        for place in worker.places:
            self._compare(queues, queues.at_place(place), worker)
        best, self._best = self._best, None
        return best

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
                self._consider(ticket, worker, queues.shadows.unit)
            position -= 1
        if position >= 0:
            lines[:] = lines[position + 1 :] + lines[: position + 1]

    def _has_room(self, task: Task, worker: Worker) -> bool:
        if self.may_start(task, worker):
            return True
        if task.slots == 1 or self.holds.bars(task, worker):
            return False
        return eviction_on(self.core, task, worker) is not None

    def _consider(self, ticket: Ticket, worker: Worker, unit: float) -> None:
        task = ticket.task
        job = task.job
        slowdown = task.slowdown_at(worker)
        age = self.core.now - ticket.key + (0.0 if job.limit == NEVER else job.limit)
        if job.held == 0 and job.served_at > task.arrived:
            # There are more jobs than slots, so they go round in turn.
            age -= job.served_at - task.arrived
        score = (age / unit + PRICE_WORTH) / slowdown - _toll(slowdown)
        best = self._best
        if best is None:
            first = True
        elif job is best.task.job:
            first = score > self._best_score
        elif job.limit != best.task.job.limit:
            first = urgency(task, self.core.now) < urgency(best.task, self.core.now)
        elif self._owed(job, best.task.job, (slowdown - self._best_slowdown) * unit):
            first = True
        elif self._owed(best.task.job, job, (self._best_slowdown - slowdown) * unit):
            first = False
        else:
            first = score > self._best_score
        if first:
            self._best, self._best_score, self._best_slowdown = ticket, score, slowdown

    def _owed(self, job: Job, other: Job, extra_seconds: float) -> bool:
        """Whether fairness gives the slot to `job`, whose task would take so much longer here."""
        used, other_used = job.owner.usage(), other.owner.usage()
        behind = over_share(job) < over_share(other) if used == other_used else used < other_used
        # A job that has only just lost a slot may well get a nearer one.
        return behind and self.core.now - job.fed_at >= _FAIR_PATIENCE * extra_seconds


def _toll(slowdown: float) -> float:
    return 0.0 if slowdown <= 1.0 else FLAT_TOLL + WASTE_TOLL * (1.0 - 1.0 / slowdown)


def over_share(job: Job) -> int:
    """Its slots if it has its lane's average or more. Jobs below that count as equals."""
    return job.held if job.held * job.lane.jobs >= job.lane.held else 0


def note_share(job: Job, now: float, leaving: int) -> None:
    """Keep `fed_at` up to date, as a task starts or so many slots have just been given back."""
    if (job.held + leaving) * job.lane.jobs >= job.lane.held + leaving:
        job.fed_at = now
