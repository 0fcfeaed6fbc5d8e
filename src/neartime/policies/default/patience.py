"""How long a task waits for a nearer slot before it takes a farther one.

It weighs what distance costs, to this task and to those that it keeps off the farther worker,
against what waiting costs, to this task and to those that will queue behind it. Times are in
mean task times. The constants come from a search over random clusters and loads.
"""

import math
from typing import Final

from neartime.core.scheduler import Core
from neartime.core.state import NEVER, RUNNING, Task, Worker
from neartime.model.levels import RACK
from neartime.policies.default.queues import Ticket

_LEAST_COST: Final = 1.4  # per unit of time lost to distance
_FULL_CLUSTER_COST: Final = 6.0  # on top, as the last slots fill
_SMALLEST_POOL: Final = 10
_BUSY_WORKER_COST: Final = 0.125
_FOLLOWERS_WEIGHT: Final = 0.4
_SHORT_QUEUE: Final = 2.0  # times the time lost to distance
_HASTE: Final = 0.6
_LULL: Final = 3.0  # with no arrival, after which the waiting tasks count as a batch
_OVERDUE: Final = 4.0  # times the expected run of a task that is fetching
# An unknown kind is taken to last at least its age so far over this, so cheap levels still open.
_DOUBT: Final = 4.0


def opening_time(core: Core, ticket: Ticket, level: int, duty: float) -> float:
    """When the task will take a worker at that level, given how busy its own tasks keep it."""
    task = ticket.task
    queues = ticket.group.queues
    slowdown = _slowdown_from_home(task, level)
    lost = (slowdown - 1.0) * queues.shadows.size(task)
    cost = lost * (_LEAST_COST + _cost_to_others(core, ticket, slowdown, duty))

    # A queue at busy homes outlives this task, and more so the more workers share it.
    crowd = ticket.crowd if level == RACK else ticket.rack_crowd
    burden = 1.0 + _FOLLOWERS_WEIGHT * ticket.duty / (1.0 - ticket.duty + 2.0 / crowd)

    since, wait = task.arrived, cost
    if _is_in_no_hurry(core, ticket, level, lost, burden):
        # The homes will get to it sooner, unless they have stalled.
        since = max(since, queues.last_start(ticket))
    elif max(ticket.backlog, ticket.ahead * burden) >= _SHORT_QUEUE * lost:
        wait = _HASTE * (cost / math.sqrt(ticket.price) - ticket.ahead * burden)
    opens = min(since + wait * _unit(core, ticket), task.arrived + task.patience)

    if task.job.limit < NEVER:
        spare = task.due - task.arrived - task.estimate() * slowdown
        if spare > 0.0:
            return min(opens, task.arrived + spare / 2.0)
    return opens


def import_awaited_until(core: Core, task: Task, worker: Worker) -> float:
    """A file comes into a rack once: a second fetch would only share the link with the first."""
    importer = core.replicas.importer_beside(task, worker)
    if importer is None or importer.state != RUNNING:
        return 0.0
    expected = importer.estimate() * importer.kind.slowdowns[importer.level]
    return importer.since + _OVERDUE * expected


def _is_in_no_hurry(core: Core, ticket: Ticket, level: int, lost: float, burden: float) -> bool:
    """Whether nearer workers will get to the task before a farther one could end it."""
    queues = ticket.group.queues
    ahead = queues.ahead(ticket)
    if core.now - queues.arrived_at < _LULL * queues.shadows.unit:
        return max(queues.shadows.lowest_backlog(ticket.homes), ahead * burden) < lost
    # Nothing is coming in behind it, so all that counts is what waits now.
    if level > RACK:
        ahead = min(ahead, queues.ahead_in_racks(ticket) * _slowdown_from_home(ticket.task, RACK))
    return ahead < lost + 0.5  # the task running there is half done


def _cost_to_others(core: Core, ticket: Ticket, slowdown: float, duty: float) -> float:
    # Less urgent work doesn't count, as it can be paused or made to wait.
    full = min(1.0, core.shares.held_up_to(ticket.task.job.lane) / core.cluster.slots)
    home, homes = ticket.homes[0], len(ticket.homes)
    rack_slots = home.slots * (len(home.places[0].workers) if home.rack >= 0 else 1)
    pool = max(_SMALLEST_POOL, min(rack_slots * homes, core.cluster.slots))
    none_idle = math.pow(full, float(pool))  # the chance that a task finds its racks full
    # The worker's own tasks pile up for as long as it is away, unless they have other holders.
    pile_up = duty * duty / (1.06 - duty) * slowdown * math.sqrt(slowdown) / (homes * homes)
    return _FULL_CLUSTER_COST * none_idle + _BUSY_WORKER_COST * pile_up


def _slowdown_from_home(task: Task, level: int) -> float:
    slowdown = task.kind.slowdowns[level]
    if task.parts is None:
        return slowdown
    return max(1.0, slowdown / task.slowdown_at(task.homes[0]))


def _unit(core: Core, ticket: Ticket) -> float:
    task = ticket.task
    unit = ticket.group.queues.shadows.unit
    if not task.is_guess():
        return unit
    # Nothing of its kind has finished, so it takes longer than those that are still running.
    for other in ticket.homes[0].running:
        if other.kind is task.kind:
            unit = max(unit, other.seconds_run(core.now) / _DOUBT)
    return unit
