"""Which of two tasks with different targets goes first."""

from neartime.core.state import TOKEN_SLACK_SECONDS, Task


def urgency(task: Task, now: float) -> float:
    """Seconds of slack; the lower, the more urgent.

    A task that is late already counts as freshly arrived. Otherwise a backlog of late work would
    make everything else late too.
    """
    slack = task.slack(now)
    return slack if slack >= 0.0 else task.job.limit


def go_by_urgency(task: Task, other: Task, now: float) -> bool:
    """Jobs of one target share alike, unless only one has a promise and it can wait no longer."""
    if task.job.limit != other.job.limit:
        return True
    if task.job.promised == other.job.promised:
        return False
    return urgency(task if task.job.promised else other, now) <= TOKEN_SLACK_SECONDS


def outranks(task: Task, other: Task, now: float) -> bool:
    """Whether `task` may take the slot of `other`, which has started.

    Asking for a tighter target as well as less slack keeps two tasks from pausing each other.
    """
    return task.job.limit < other.job.limit and urgency(task, now) < urgency(other, now)
