"""When each stage of a job with a target must end."""

from collections import Counter
from typing import Final

from neartime.core.durations import History, task_share
from neartime.core.estimates import FIRST_GUESS_SECONDS
from neartime.core.state import Job
from neartime.jobs.records import JobRun, StageRun
from neartime.model.outline import Step, longest_after

# The share of the job's spare time that a stage may use, however short it is.
_LEAST_SPARE: Final = 0.5


def outline(order: list[StageRun], done: list[str]) -> tuple[Step, ...]:
    """`done` names a stage once for each of its tasks that need not run."""
    if len(order) == 1:
        return (Step(order[0].spec.needs, order[0].size - len(done)),)
    skipped = Counter(done)
    positions = {stage.name: position for position, stage in enumerate(order)}
    return tuple(
        [
            Step(
                stage.spec.needs,
                stage.size - skipped[stage.name],
                tuple([positions[name] for name in stage.spec.parents]),
            )
            for stage in order
        ]
    )


def time_stages(job: JobRun, order: list[StageRun], history: History, slots: int) -> None:
    """Note how long each stage, and the longest path after it, would take on an idle cluster."""
    seconds, after = time_steps(job, job.outline, history, slots)
    for position, stage in enumerate(order):
        assert stage.links is not None
        stage.timed = True
        stage.links.seconds = seconds[position]
        stage.links.seconds_after = after[position]


def time_steps(
    job: Job, steps: tuple[Step, ...], history: History, slots: int
) -> tuple[list[float], list[float]]:
    """The seconds of each step, and of the longest path after it."""
    share = task_share(min(job.terms.targets, key=lambda target: target.seconds), job.size)
    seconds = [history.stage_seconds(step, slots, share) for step in steps]
    known = [time for time in seconds if time > 0.0]
    guess = sum(known) / len(known) if known else FIRST_GUESS_SECONDS
    for position, step in enumerate(steps):
        if step.tasks and seconds[position] == 0.0:
            seconds[position] = guess
    return seconds, longest_after([step.parents for step in steps], seconds)


def due(stage: StageRun, ready: float) -> float:
    links = stage.links
    if links is None:
        return stage.job.deadline
    return budget_end(ready, stage.job.deadline, links.seconds, links.seconds_after)


def budget_end(ready: float, deadline: float, seconds: float, seconds_after: float) -> float:
    """The time left when a task is ready, split between its stage and the path after it.

    So whatever earlier stages left unused is handed on.
    """
    if seconds_after == 0.0 or ready >= deadline:
        return deadline
    left = deadline - ready
    path = seconds + seconds_after
    budget = left * seconds / path
    if left > path:
        budget = max(budget, seconds + (left - path) * _LEAST_SPARE)
    return ready + budget
