"""What ran lately. The session's log would grow for ever, so its rows are taken out of it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Final, NamedTuple

from neartime.live.scheduler import requests
from neartime.live.session import Session
from neartime.model.runlog import STRETCH, UNFINISHED, RunLog
from neartime.model.targets import Terms
from neartime.report.summary import Summary, summarize
from neartime.report.timeline import MAX_STRETCHES
from neartime.service.metrics import Metrics

if TYPE_CHECKING:
    from neartime.service.active import ActiveJob

TIMELINE_SECONDS: Final = 600.0


class _Stretch(NamedTuple):
    job: int
    name: str
    terms: Terms
    stage: str
    task: int
    node: str
    level: int
    outcome: int
    start: float
    end: float


class History:
    def __init__(self, session: Session, metrics: Metrics) -> None:
        self._session = session
        self._metrics = metrics
        self._jobs: dict[int, ActiveJob] = {}  # by their numbers in the session
        self._recent: deque[_Stretch] = deque(maxlen=MAX_STRETCHES)

    @contextmanager
    def following(self, job: ActiveJob) -> Iterator[None]:
        assert job.submission is not None
        number = job.submission.job.id if job.submission.job else -1
        self._jobs[number] = job
        try:
            yield
        finally:
            self.collect()
            self._jobs.pop(number, None)

    def collect(self) -> None:
        log = self._session.log
        stages, nodes, rows = list(log.stages), list(log.workers), log.stretches
        log.forget()
        for number, stage, task, node, level, outcome, *times in STRETCH.iter_unpack(rows):
            if job := self._jobs.get(number):
                where = (stages[stage], task, nodes[node], level, outcome)
                self._recent.append(_Stretch._make([*_label(job), *where, *times[1:3]]))
                self._metrics.stretch_ended(level, outcome)
                if job.log is not None:
                    job.log.add_stretch(0, *where, *times)

    async def timeline(self) -> Summary:
        """Of the latest stretches and those under way, with the first of them at time zero."""
        seated = await self._session.ask(requests.seated)
        self.collect()
        now = self._session.now()
        running = [
            _Stretch(
                *_label(job), s.stage, s.index, s.node, s.level, UNFINISHED, now - s.seconds, now
            )
            for s in seated
            if (job := self._jobs.get(s.job))
        ]
        latest = [*self._recent, *running][-MAX_STRETCHES:]
        earliest = max((each.end for each in latest), default=0.0) - TIMELINE_SECONDS
        if len(latest) == MAX_STRETCHES:  # before this, some are missing
            earliest = max(earliest, min(latest[0].end, now - 1.0))
        shown = [each for each in latest if each.end >= earliest]
        zero = max(earliest, min((each.start for each in shown), default=0.0))
        log = RunLog()
        numbers: dict[int, int] = {}
        for job_id, name, terms, stage, task, node, level, outcome, start, end in shown:
            if job_id not in numbers:
                numbers[job_id] = log.add_job(name, terms, 0.0)
            log.add_stretch(
                numbers[job_id], stage, task, node, level, outcome, 0.0, max(start - zero, 0.0),
                end - zero, 0.0,
            )  # fmt: skip
        return summarize(log, nodes=self._session.nodes.values(), now=0.0)


def _label(job: ActiveJob) -> tuple[int, str, Terms]:
    return job.row.id, job.row.name, job.terms
