"""Who has had their share of the slots."""

from typing import Final

from neartime.core.state import Job, Owner, Task

_SHORT_JOB_ROUNDS: Final = 3  # of the cluster's slots


def over_share(job: Job) -> int:
    """Its slots if it has its lane's average or more. Jobs below that count as equals."""
    return job.held if job.held * job.lane.jobs >= job.lane.held else 0


def note_share(job: Job, now: float, leaving: int) -> None:
    """Keep `fed_at` up to date, as a task starts or so many slots have just been given back."""
    if (job.held + leaving) * job.lane.jobs >= job.lane.held + leaving:
        job.fed_at = now


def is_short(job: Job, slots: int) -> bool:
    """Jobs of one task are left out, as they go in their order of arrival anyway."""
    return 1 < job.size <= _SHORT_JOB_ROUNDS * slots


def takes_turn_of(task: Task, other: Task) -> bool:
    """Whether two short jobs are alike, and on a slot each that of `task` would end first."""
    job, other_job = task.job, other.job
    return (
        task.kind is other.kind
        and job is not other_job
        and task.priority == other.priority
        and job.owner is other_job.owner
        and job.limit == other_job.limit
        and job.promised == other_job.promised
        and (_lone_end(task), job.id) < (_lone_end(other), other_job.id)
    )


def _lone_end(task: Task) -> float:
    return task.job.arrived + task.job.waiting * task.estimate()


def fair_order(waiting: list[Task]) -> list[Task]:
    """The most urgent first, and among equals as if each took a slot in its fair turn."""
    by_job: dict[Job, int] = {}
    turns: list[tuple[float, float, int, Task]] = []
    for task in waiting:
        by_job[task.job] = by_job.get(task.job, task.job.held) + task.slots
        turns.append((task.job.limit, float(by_job[task.job]), task.id, task))
    by_owner: dict[Owner, int] = {}
    turns.sort()
    for position, (limit, _, _, task) in enumerate(turns):
        owner = task.job.owner
        by_owner[owner] = by_owner.get(owner, owner.held) + task.slots
        turns[position] = (limit, by_owner[owner] / owner.share, position, task)
    return [turn[3] for turn in sorted(turns)]
