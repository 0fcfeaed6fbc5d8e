"""How long a task waits for a nearer slot before a farther level opens to it."""

from neartime.core.cluster import Cluster
from neartime.core.state import NEVER, Task
from neartime.policies.default.queues import Ticket


def opening_time(ticket: Ticket, level: int, cluster: Cluster) -> float:
    task = ticket.task
    if not ticket.homes:
        return task.arrived
    slowdown = slowdown_from_home(task, level)
    busy = 1.0 - cluster.free / cluster.slots
    # On a busy cluster, time lost to distance also delays other tasks.
    wait = (slowdown - 1.0) * (1.0 + 2.0 * busy * busy * busy * busy)
    if max(ticket.backlog, ticket.ahead) >= slowdown - 1.0:
        wait = wait / ticket.price - ticket.ahead
    seconds = wait * ticket.group.queues.shadows.unit
    if task.job.limit < NEVER:
        spare = task.due - task.arrived - task.estimate() * slowdown
        if spare > 0.0:
            seconds = min(seconds, spare / 2.0)
    return task.arrived + seconds


def slowdown_from_home(task: Task, level: int) -> float:
    """How many times longer the task takes at that distance from its homes than at one."""
    slowdown = task.kind.slowdowns[level]
    if task.parts is None:
        return slowdown
    return max(1.0, slowdown / task.slowdown_at(task.homes[0]))
