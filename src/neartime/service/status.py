"""A job as clients see it, from its row and, while it lasts, from what is under way."""

import time
from typing import cast

from neartime.report.explain import verdict_text
from neartime.service.active import ActiveJob
from neartime.service.views import Job, JobState
from neartime.store.jobs import JobRow

_TASK_STATES = ("running", "done", "failed", "skipped", "cancelled")


def job_status(row: JobRow, active: ActiveJob | None) -> Job:
    now = time.time()
    state, counts, verdict = row.state, row.ending.tasks, row.ending.verdict
    if row.ended is None:
        state = "scheduled" if row.starts > now else "waiting"
    if row.ended is None and active is not None:
        running = active.submission.running if active.submission else 0
        counts, verdict = {**active.counts, "running": running}, active.verdict
        state = "running" if any(counts.values()) else state
    seconds = round(max(0.0, (row.ended or now) - row.starts), 6)
    return Job(
        id=row.id,
        name=row.name,
        owner=row.owner,
        state=cast(JobState, state),
        job_class=row.job_class,
        targets=[str(target) for target in row.targets],
        promise=verdict.promise,
        verdict=verdict_text(verdict),
        size=row.size,
        tasks={name: counts.get(name, 0) for name in _TASK_STATES},
        submitted=row.submitted,
        ended=row.ended,
        seconds=seconds,
        late=any(seconds > target.seconds for target in row.targets),
        cause=row.ending.cause,
    )
