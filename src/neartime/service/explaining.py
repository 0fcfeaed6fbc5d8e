"""A job's explanation: stored reasons for the tasks that have ended, and live ones for the rest."""

from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from msgspec.structs import replace

from neartime.live.commands.plan import Positions, TaskKey
from neartime.live.scheduler import requests
from neartime.model.errors import suggest
from neartime.model.reasons import Reason
from neartime.model.runlog import OUTCOME_NAMES, PAUSED
from neartime.model.units import format_duration
from neartime.report.explain import TaskStory, explain_job
from neartime.report.words import printable
from neartime.service.active import ActiveJob
from neartime.service.errors import Refusal
from neartime.service.service import Service
from neartime.service.views import Job
from neartime.store.jobs import JobRow
from neartime.store.tasks import Tasks

_FINAL = frozenset(OUTCOME_NAMES) - {OUTCOME_NAMES[PAUSED]}


async def explain(service: Service, id: int, task: str | None = None) -> dict[str, Any]:
    """The fields of a `JobStory`, with why its target was missed and all of it as `text`."""
    row = service.find(id)
    only = None if task is None else _task_key(row, task)
    active = service.active.get(id)
    live, states = await _unfinished_tasks(service, active, only) if active else ([], None)
    status = service.status(active.row if active else row)
    row = active.row if active else row
    if active:
        await service.flush()

    def tasks() -> Iterator[TaskStory]:
        yield from live
        ended = _ended_tasks(service.tasks, row, only)
        # Some may have ended since the live ones were looked at.
        ended = (t for t in ended if states is None or states[t.stage][t.task] < len(OUTCOME_NAMES))
        told: Counter[str] = Counter()
        for story in live:
            told[story.stage] += story.count
        for story in ended:
            told[story.stage] += 1
            yield story
        yield from _untold_tasks(row, status, told, only)

    verdict = active.verdict if active else row.ending.verdict
    story = await service.in_thread(explain_job, row.name, status.state, verdict, tasks())
    first, *rest = story.lines()
    lines = [first, *filter(None, [status.cause]), *rest, *_miss(row, status)]
    return story.as_dict() | {
        "id": id,
        "cause": status.cause,
        "seconds": status.seconds,
        "late": status.late,
        "time_went": row.ending.time_went,
        "text": "\n".join(map(printable, lines)),
    }


def _task_key(job: JobRow, text: str) -> TaskKey:
    stage, _, index = text.rpartition("/")
    stage = stage or next(iter(job.stages))
    if stage not in job.stages:
        problem = f"job {job.id} has no stage {stage!r}. {suggest(stage, job.stages)}"
    elif not (index.isdecimal() and len(index) < 10 and int(index) < job.stages[stage]):
        problem = f"expected one from {stage}/0 to {stage}/{job.stages[stage] - 1}, not {text!r}"
    else:
        return stage, int(index)
    raise Refusal(HTTPStatus.NOT_FOUND, f"task: {problem}")


async def _unfinished_tasks(
    service: Service, job: ActiveJob, only: TaskKey | None
) -> tuple[list[TaskStory], dict[str, bytes] | None]:
    """Their stories, and every task's state at that moment."""
    submission = job.submission
    if submission is None or submission.job is None:
        return [], None
    under_way = await service.session.ask(requests.stories, submission.job.id)
    stories = [
        replace(story, reasons=job.since_start(story.reasons))
        for story in submission.task_stories(submission.job, under_way, only)
        if story.state not in _FINAL
    ]
    return stories, {stage.name: bytes(stage.states) for stage in submission.job.stages}


def _ended_tasks(tasks: Tasks, job: JobRow, only: TaskKey | None) -> Iterator[TaskStory]:
    positions = Positions(job.stages)
    rows = [tasks.get(job.id, positions.of(only))] if only else tasks.without_output(job.id)
    for row in filter(None, rows):
        yield TaskStory(row.stage, row.task, row.state, row.reasons, row.cause)


def _untold_tasks(
    job: JobRow, status: Job, told: Counter[str], only: TaskKey | None
) -> Iterator[TaskStory]:
    """Those that never came before the scheduler, or never left its queue."""
    state = "cancelled" if job.ended or status.state == "running" else "not yet released"
    reasons: tuple[Reason, ...] = ()
    if status.state == "scheduled":
        delay = format_duration(job.starts - job.submitted)
        reasons = (Reason(0.0, "scheduled", f"Its job starts {delay} after its submission."),)
    for stage, size in ({only[0]: 1} if only else job.stages).items():
        if size > told[stage]:
            first = only[1] if only else told[stage]
            yield TaskStory(stage, first, state, reasons, count=size - told[stage])


def _miss(job: JobRow, status: Job) -> Iterator[str]:
    if not status.late:
        return
    target = min(job.targets, key=lambda target: target.seconds)
    took = "has taken" if job.ended is None else "took"
    yield f"It {took} {format_duration(status.seconds)}, which is past its target of {target}."
    if job.ending.time_went:
        yield "Where the time went, for the task that ended each stage:"
    for stage, parts in job.ending.time_went.items():
        spent = (f"{format_duration(seconds)} {part}" for part, seconds in parts.items() if seconds)
        yield f"  {stage}: {', '.join(spent)}"
