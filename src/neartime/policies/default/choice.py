"""Which of a lane's waiting tasks a free slot takes."""

from typing import Final

from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Job, Task, Worker
from neartime.model.levels import LOCAL, RACK
from neartime.policies.default.fairness import is_short, over_share, takes_turn_of
from neartime.policies.default.holds import Holds
from neartime.policies.default.patience import import_awaited_until, opening_time
from neartime.policies.default.pausing import eviction_on
from neartime.policies.default.queues import LaneQueues, Spot, Ticket
from neartime.policies.default.urgency import go_by_urgency, urgency

# All in mean task times. A unit of price counts as this much waiting.
PRICE_WORTH: Final = 40.0
TOLL: Final = 2.0  # times the share of the task's time that would go on distance
_FAIR_PATIENCE: Final = 2.0  # times the seconds that distance would add
_SOON: Final = 0.02  # not worth another wake-up
# The jobs compared at one spot. With more than this waiting there, they take turns.
_LINES_TRIED: Final = 32


def queue_key(task: Task, price: float, unit: float) -> float:
    """When the task counts as having arrived, or with a target, as being due."""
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
        self._short: list[Ticket] = []  # those compared that are of short jobs
        self._looks_again = [0.0] * len(core.cluster.workers)  # when each worker is to be woken

    def may_start(self, task: Task, worker: Worker) -> bool:
        if not task.fits(worker) or self.holds.bars(task, worker):
            return False
        return not self.core.shares.reserves or self.leaves_reserves(task)

    def leaves_reserves(self, task: Task) -> bool:
        cluster = self.core.cluster
        # Reserves that cover the whole cluster must not shut the task out for ever.
        kept = min(self.core.shares.kept_from(task.job), cluster.slots - task.slots)
        return cluster.free - task.slots >= kept or kept == 0

    def worth_it_at(self, ticket: Ticket, worker: Worker, level: int) -> float:
        """From when this worker should go that far for the task."""
        now = self.core.now
        if level == LOCAL or not ticket.homes or worker.distance(ticket.task.homes) == LOCAL:
            return now
        shadows = ticket.group.queues.shadows
        opens = opening_time(self.core, ticket, level, shadows.duty(worker))
        if level > RACK:
            opens = max(opens, import_awaited_until(self.core, ticket.task, worker))
        if opens <= now + _SOON * shadows.unit:
            return now
        ticket.opens_at = opens
        return opens

    def choose(self, queues: LaneQueues, worker: Worker) -> Ticket | None:
        queues.shadows.drain(self.core.now)
        self._compare(queues.workers[worker.index], worker)
        for place in worker.places:
            self._compare(queues.places[place.index], worker)
        best, self._best = self._best, None
        if self._short:
            best = self._first_of_its_like(best, worker) if best is not None else None
            self._short.clear()
        return best

    def _first_of_its_like(self, chosen: Ticket, worker: Worker) -> Ticket:
        """Short jobs that are alike pool their turns, so that they end one by one, not all last."""
        best = chosen
        for ticket in self._short if chosen in self._short else []:
            task = ticket.task
            if (
                takes_turn_of(task, best.task)
                and task.slowdown_at(worker) <= best.task.slowdown_at(worker)
                and self.worth_it_at(ticket, worker, task.level_at(worker)) <= self.core.now
            ):
                best = ticket
        if best is not chosen:
            chosen.task.job.served_at = self.core.now
        return best

    def _compare(self, spot: Spot, worker: Worker) -> None:
        lines = spot.lines
        # From the end, where new jobs join: they have had no share yet.
        position = len(lines) - 1
        tried = 0
        while position >= 0 and tried < _LINES_TRIED:
            ticket = lines[position].head()
            if ticket is None:
                spot.drop_empty_line(position)
            elif self._has_room(ticket.task, worker):
                tried += 1
                if is_short(ticket.task.job, self.core.cluster.slots):
                    self._short.append(ticket)
                self._consider(ticket, worker, spot.level)
            position -= 1
        if position >= 0:
            lines[:] = lines[position + 1 :] + lines[: position + 1]

    def _has_room(self, task: Task, worker: Worker) -> bool:
        if self.may_start(task, worker):
            return True
        if task.slots == 1 or self.holds.bars(task, worker):
            return False
        return eviction_on(self.core, task, worker) is not None

    def _consider(self, ticket: Ticket, worker: Worker, level: int) -> None:
        unit = ticket.group.queues.shadows.unit
        task = ticket.task
        job = task.job
        slowdown = task.slowdown_at(worker)
        age = self.core.now - ticket.stamp + (0.0 if job.limit == NEVER else job.limit)
        if job.held == 0 and job.served_at > task.arrived:
            # There are more jobs than slots, so they go round in turn.
            age -= job.served_at - task.arrived
        score = (age / unit + PRICE_WORTH) / slowdown - TOLL * (1.0 - 1.0 / slowdown)
        best = self._best
        if best is None:
            first = True
        elif task.priority != best.task.priority and _are_rivals(job, best.task.job):
            first = task.priority > best.task.priority
        elif job is best.task.job:
            ordered = task.order >= 0
            first = _precedes(task, best.task, worker) if ordered else score > self._best_score
        elif go_by_urgency(task, best.task, self.core.now):
            first = urgency(task, self.core.now) < urgency(best.task, self.core.now)
        elif self._owed(job, best.task.job, (slowdown - self._best_slowdown) * unit):
            first = True
        elif self._owed(best.task.job, job, (self._best_slowdown - slowdown) * unit):
            first = False
        else:
            first = score > self._best_score
        if not first:
            return
        opens = self.worth_it_at(ticket, worker, min(level, task.level_at(worker)))
        if opens <= self.core.now:
            self._best, self._best_score, self._best_slowdown = ticket, score, slowdown
        elif not self.core.now < self._looks_again[worker.index] <= opens:
            self._looks_again[worker.index] = opens
            self.core.wake_at(opens, worker)

    def _owed(self, job: Job, other: Job, extra_seconds: float) -> bool:
        """Whether fairness gives the slot to `job`, whose task would take so much longer here."""
        used, other_used = job.owner.usage(), other.owner.usage()
        behind = over_share(job) < over_share(other) if used == other_used else used < other_used
        # A job that has only just lost a slot may well get a nearer one.
        return behind and self.core.now - job.fed_at >= _FAIR_PATIENCE * extra_seconds


def _are_rivals(job: Job, other: Job) -> bool:
    """Priorities count only among one owner's equally urgent jobs, or anyone could claim more."""
    return job.owner is other.owner and job.limit == other.limit


def _precedes(task: Task, other: Task, worker: Worker) -> bool:
    if task.order < other.order:
        return not _is_left_to_homes(task, other, worker)
    return _is_left_to_homes(other, task, worker)


def _is_left_to_homes(earlier: Task, later: Task, worker: Worker) -> bool:
    """Whether the worker breaks a job's own order, because it is nearer to the later task.

    A task with no inputs is never the nearer: taking those first would only pile up outputs.
    """
    if not later.holders or worker in earlier.homes:
        return False
    return later.slowdown_at(worker) < earlier.slowdown_at(worker)
