"""A workload as the capacity program sees it: types of task, each with its rate."""

from collections.abc import Iterable

from msgspec import Struct

from neartime.model.levels import REMOTE
from neartime.model.work import Input, JobSpec


class TaskType(Struct, frozen=True, gc=False):
    """Tasks that read from the same holders and need the same room."""

    holders: tuple[str, ...]  # none: local everywhere
    rate: float = 1.0  # tasks per second
    work: float = 1.0  # mean seconds at local speed
    slots: int = 1
    max_level: int = REMOTE
    name: str = ""  # the file that they read, if it has a name


def mix_of(jobs: Iterable[JobSpec]) -> tuple[list[TaskType], float]:
    """The jobs' task types, and the seconds over which they arrive.

    Where all arrive at once that is zero, and the rates are plain counts. A task with several
    inputs counts as a reader of its largest.
    """
    totals: dict[tuple[tuple[str, ...], int, int, str], list[float]] = {}
    first, last, count = float("inf"), float("-inf"), 0
    for job in jobs:
        first, last, count = min(first, job.at), max(last, job.at), count + 1
        for stage in job.stages:
            max_level = min(stage.needs.max_level, job.terms.max_level)
            for task in stage.tasks:
                read = _largest(task.inputs)
                key = (tuple(sorted(read.holders)), stage.needs.slots, max_level, read.name)
                total = totals.setdefault(key, [0.0, 0.0])
                total[0] += 1
                total[1] += task.work
    # n arrivals enclose only n - 1 gaps.
    seconds = (last - first) * count / (count - 1) if count > 1 else 0.0
    mix = [
        TaskType(holders, tasks / (seconds or 1.0), work / tasks, slots, max_level, name)
        for (holders, slots, max_level, name), (tasks, work) in totals.items()
    ]
    return mix, seconds


_NOTHING = Input((), 0)


def _largest(inputs: tuple[Input, ...]) -> Input:
    if len(inputs) == 1:
        return inputs[0]
    held = (item for item in inputs if item.holders)
    return max(held, key=lambda item: item.size, default=_NOTHING)
