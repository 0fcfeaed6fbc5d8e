"""A job between its acknowledgement and its recorded end. All of it runs on the session's loop."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Final

import numpy as np
from msgspec.structs import replace

from neartime.live.commands.job import CommandJob, Listener, TaskEnd, remove_printed
from neartime.live.commands.plan import JobPlan, TaskKey
from neartime.live.submission import Submission
from neartime.model.columns import Columns
from neartime.model.errors import InputError
from neartime.model.reasons import NO_TARGET, Reason, Verdict
from neartime.model.runlog import CANCELLED, DONE, OUTCOME_NAMES, RunLog
from neartime.model.targets import Terms
from neartime.report.time_went import time_went
from neartime.report.words import printable
from neartime.service.journal import Journal
from neartime.service.recipes import replan
from neartime.store.jobs import CANCELLING, Ending, JobRow

if TYPE_CHECKING:
    from neartime.service.service import Service

# After a restart, earlier outputs can't be given back to a cluster that has no node yet.
_NODES_POLL_SECONDS: Final = 1.0


class ActiveJob(Listener):
    def __init__(self, service: Service, row: JobRow) -> None:
        self.row = row
        self.journal = Journal(service.tasks, row)
        self.terms = Terms(row.job_class, row.targets)
        self.verdict = Verdict() if row.targets else NO_TARGET
        self.counts: Counter[str] = Counter()  # of the tasks that have ended, by state
        self.nodes: dict[TaskKey, str] = {}  # of the tasks that have started and not ended
        self.log: RunLog | None = None  # its own stretches, if it has a target to miss
        self.commands: CommandJob | None = None
        self.submission: Submission | None = None
        self.is_judged = asyncio.Event()
        self.is_over = asyncio.Event()  # on record, or the service is stopping
        self._service = service
        self._cancelled = asyncio.Event()
        if row.state == CANCELLING:
            self._cancelled.set()

    async def run(self, plan: JobPlan | None, force: bool) -> JobRow | None:
        """Without a plan, take the job up again. Returns its last row, unless it goes on later."""
        try:
            if plan is None:
                while not self._service.session.nodes and not self._cancelled.is_set():
                    await self._nap(_NODES_POLL_SECONDS)
                plan, force = await self._service.prepare(self._recall)
            if (delay := self.row.starts - time.time()) > 0:
                await self._nap(delay)
            if not self._cancelled.is_set():
                self.commands = await self._prepare(plan, force)
            if self.commands is None or self._cancelled.is_set():
                return self._ended("cancelled")
            outcome = await self._follow(self.commands)
        except Exception as error:
            if await self._service.is_failing():
                return None
            cause = str(error) if isinstance(error, InputError) else repr(error)
            return self._ended("cancelled" if self._cancelled.is_set() else "failed", cause)
        # Whatever stops the service may have killed its tasks too.
        if outcome != DONE and self._service.is_stopping and not self._cancelled.is_set():
            return None
        return self._ended(OUTCOME_NAMES[outcome])

    def cancel(self) -> None:
        self._cancelled.set()
        if self.submission is not None:
            self._service.session.cancel(self.submission)

    def since_start(self, reasons: tuple[Reason, ...]) -> tuple[Reason, ...]:
        """With times from the job's start, since the scheduler's clock begins anew with it."""
        shift = time.time() - self._service.session.now() - self._service.origin - self.row.starts
        return tuple(replace(each, at=round(max(0.0, each.at + shift), 6)) for each in reasons)

    def judged(self, verdict: Verdict) -> None:
        self.verdict = verdict
        self.is_judged.set()

    def task_started(self, task: TaskKey, node: str) -> None:
        self.nodes[task] = node

    def task_ended(self, end: TaskEnd) -> None:
        assert self.submission is not None
        task, state = (end.stage, end.index), OUTCOME_NAMES[end.outcome]
        self.nodes.pop(task, None)
        self.counts[state] += 1
        self.submission.causes.pop(task, None)
        reasons = self.since_start(tuple(self.submission.reasons.pop(task, ())))
        # Tasks that a shutdown cancels will run again, and millions may never have started.
        if end.outcome != CANCELLED or (self._cancelled.is_set() and end.node):
            self.journal.record(end, reasons)
        remove_printed(end)
        if end.ran:
            self._service.metrics.task_ended(state)
        if end.ran and end.outcome == DONE and self.commands is not None:
            self._service.unsaved_kinds.add(self.commands.plan.by_dependency[end.stage].needs)

    async def _nap(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._cancelled.wait(), seconds)

    def _recall(self) -> tuple[JobPlan, bool]:
        self.journal.recall()
        return replan(self.row, self._service.jobs.recipe(self.row.id), self._service.session)

    async def _prepare(self, plan: JobPlan, force: bool) -> CommandJob:
        service = self._service
        arguments = (service.session, plan, service.folder.scratch, self, force, self.journal)
        may_block = self.journal or any(stage.table.outputs for stage in plan.stages)
        return (
            await service.prepare(CommandJob, *arguments) if may_block else CommandJob(*arguments)
        )

    async def _follow(self, commands: CommandJob) -> int:
        if self.row.targets:
            self.log = RunLog()
            self.log.add_job(self.row.name, self.terms, self._service.session.now())
        self.submission = commands.submit()
        ended = asyncio.wrap_future(self.submission.ended)
        await asyncio.sleep(0)  # the session takes it in first, and gives it its number
        with self._service.history.following(self):
            return (await ended).outcome

    def _ended(self, state: str, cause: str = "") -> JobRow:
        now = time.time()
        counts = self.counts or Counter(done=len(self.journal))
        counts["cancelled"] += self.row.size - counts.total()
        is_late = now - self.row.starts > self.terms.limit
        ending = Ending(dict(+counts), self.verdict, printable(cause), self._time_went(is_late))
        return replace(
            self.row, state=state, ended=now, ending=ending, printed=self.journal.printed
        )

    def _time_went(self, is_late: bool) -> dict[str, dict[str, float]]:
        if not is_late or self.log is None or not self.log.stretches:
            return {}
        (stages,) = time_went(Columns(self.log), [np.array([0])])
        return {stage.stage: stage.parts for stage in stages}
