"""Which running tasks give way to an urgent one."""

from typing import Final

from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Place, Task, Worker
from neartime.model.levels import REMOTE
from neartime.policies.default.urgency import outranks, urgency

MAX_PAUSED_PER_SLOT: Final = 4  # each keeps its memory
_WORKERS_TRIED: Final = 16


class Eviction:
    """Tasks to pause on one worker."""

    def __init__(self, worker: Worker, victims: list[Task], slack: float) -> None:
        self.worker = worker
        self.victims = victims
        self.slack = slack  # the least among them
        self.slots = sum([victim.slots for victim in victims])


def eviction_on(core: Core, task: Task, worker: Worker) -> Eviction | None:
    """The least work to pause there so that the task fits, if pausing can make it fit."""
    if (
        task.job.limit == NEVER
        or worker.short_of_memory
        or task.memory > worker.free_memory
        or len(worker.paused) >= MAX_PAUSED_PER_SLOT * worker.slots
        or not task.allowed_on(worker)
    ):
        return None
    now = core.now
    yielding = [
        other for other in worker.running if core.can_pause(other) and outranks(task, other, now)
    ]
    victims: list[Task] = []
    lacking = task.slots - worker.free
    while lacking > 0:
        if not yielding:
            return None
        victim = _best_victim(yielding, lacking, now)
        yielding.remove(victim)
        victims.append(victim)
        lacking -= victim.slots
    slack = NEVER
    for victim in victims.copy():
        # A wide victim, taken last, may have made an earlier one needless.
        if victim.slots <= -lacking:
            victims.remove(victim)
            lacking += victim.slots
        else:
            slack = min(slack, urgency(victim, now))
    return Eviction(worker, victims, slack) if victims else None


def eviction_among(core: Core, task: Task, workers: list[Worker]) -> Eviction | None:
    best: Eviction | None = None
    for worker in workers:
        eviction = eviction_on(core, task, worker)
        if eviction is not None and (best is None or _gentler(eviction, best)):
            best = eviction
    return best


def eviction_in(core: Core, task: Task, place: Place) -> Eviction | None:
    """Looks at a bounded sample of a large place, drawn from the least urgent work first."""
    if len(place.workers) <= _WORKERS_TRIED:
        return eviction_among(core, task, place.workers)
    if place.level < REMOTE:
        first = core.pick(len(place.workers) - _WORKERS_TRIED + 1)
        return eviction_among(core, task, place.workers[first : first + _WORKERS_TRIED])
    for lane in reversed(core.shares.lanes):
        if lane.rank < task.job.lane.rank:
            break
        count = len(lane.pausable)
        first = core.pick(count)
        workers: list[Worker] = []
        for step in range(min(count, _WORKERS_TRIED)):
            other = lane.pausable[(first + step) % count]
            if other.worker is not None and other.job.limit > task.job.limit:
                workers.append(other.worker)
        eviction = eviction_among(core, task, workers)
        if eviction is not None:
            return eviction
    return None


def _best_victim(yielding: list[Task], lacking: int, now: float) -> Task:
    """The one with the most slack, and among equals the one that idles the fewest slots."""
    best = yielding[0]
    for other in yielding:
        slack, best_slack = urgency(other, now), urgency(best, now)
        excess, best_excess = max(0, other.slots - lacking), max(0, best.slots - lacking)
        if other.job.limit != best.job.limit or excess == best_excess:
            if slack > best_slack or (slack == best_slack and other.since < best.since):
                best = other
        elif excess < best_excess:
            best = other
    return best


def _gentler(eviction: Eviction, other: Eviction) -> bool:
    victim, other_victim = eviction.victims[0], other.victims[0]
    if eviction.slots != other.slots and victim.job.limit == other_victim.job.limit:
        return eviction.slots < other.slots
    if eviction.slack != other.slack:
        return eviction.slack > other.slack
    # Spread the pauses: take the one that has gone longest without.
    return victim.since < other_victim.since
