"""The service apart from HTTP: it takes jobs in, runs them, and keeps them on record.

Everything here runs on the session's event loop, and hands what may block to threads.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Final, TypeVar

from neartime.live.commands.digests import digest_of
from neartime.live.commands.plan import JobPlan
from neartime.live.scheduler import requests
from neartime.live.session import Session
from neartime.model.limits import MAX_UNFINISHED_JOBS
from neartime.model.targets import Terms
from neartime.model.work import Needs
from neartime.service.active import ActiveJob
from neartime.service.errors import Refusal
from neartime.service.events import log_event
from neartime.service.history import History
from neartime.service.intake import JobSubmission, plan_submission
from neartime.service.learning import restore_lessons, save_lessons
from neartime.service.metrics import Metrics
from neartime.service.recipes import stored_form
from neartime.service.status import job_status
from neartime.service.views import Job, NodeLoad, Submitted
from neartime.store.cluster import ClusterNotes
from neartime.store.database import Database
from neartime.store.jobs import JobRow, Jobs
from neartime.store.pruning import Keep, prune
from neartime.store.tasks import Tasks
from neartime.store.tokens import User

_T = TypeVar("_T")

_THREADS: Final = 4
_TICK_SECONDS: Final = 1.0
_PRUNE_SECONDS: Final = 15.0
_VERDICT_SECONDS: Final = 1.0


class Service:
    def __init__(
        self, session: Session, database: Database, classes: dict[str, Terms], keep: Keep
    ) -> None:
        self.session = session
        self.folder = database.folder
        self.jobs = Jobs(database)
        self.tasks = Tasks(database)
        self.metrics = Metrics(classes)
        self.history = History(session, self.metrics)
        self.active: dict[int, ActiveJob] = {}  # oldest first
        self.unsaved_kinds: set[Needs] = set()
        self.origin = 0.0  # of the session's clock, on the scheduler's
        self.is_stopping = False
        self.failure: Future[BaseException] = Future()  # after which it can't keep its promises
        self._database = database
        self._notes = ClusterNotes(database)
        self._classes = classes
        self._keep = keep
        # Apart, so that neither a restart's backlog nor slow listings hold up the other.
        self._preparers = ThreadPoolExecutor(_THREADS, "neartime-prepare")
        self._workers = ThreadPoolExecutor(_THREADS, "neartime-request")
        self._keys_in_hand: dict[tuple[str, str], asyncio.Task[Submitted]] = {}
        self._running: set[asyncio.Task[Any]] = set()
        self._warnings_told = 0
        database.failure.add_done_callback(lambda failure: self._fail(failure.result()))

    async def start(self) -> None:
        self.origin = await self.session.ask(requests.origin)
        await restore_lessons(self.session, self._notes)
        await self._drain_again()
        for row in self.jobs.unfinished():
            log_event("job resumed", job=row.id)
            self._activate(row, plan=None, force=False)
        self._spawn_vital(self._tend())
        self._spawn_vital(self._prune())

    def release_clients(self) -> None:
        """Answer those who wait."""
        self.is_stopping = True
        for job in self.active.values():
            job.is_over.set()

    async def stop(self) -> None:
        for task in self._running:
            task.cancel()
        for pool in (self._preparers, self._workers):
            pool.shutdown(wait=False, cancel_futures=True)
        with suppress(ConnectionError):
            await self._save_lessons()

    async def submit(self, submission: JobSubmission, user: User) -> Submitted:
        if submission.key is None:
            # Once it is being stored it must run, even if its client has gone.
            return await asyncio.shield(self._spawn(self._take_in(submission, user, "")))
        key = (user.name, submission.key)
        while key in self._keys_in_hand:
            await asyncio.wait([self._keys_in_hand[key]])
        digest = digest_of(submission.model_dump())
        if earlier := self.jobs.with_key(*key):
            if earlier[0].digest != digest:
                problem = f"key: {submission.key!r} was used for job {earlier[0].id}, which differs"
                raise Refusal(HTTPStatus.CONFLICT, problem)
            return Submitted([self.status(row) for row in earlier], repeated=True)
        taking = self._keys_in_hand[key] = self._spawn(self._take_in(submission, user, digest))
        taking.add_done_callback(lambda _: self._keys_in_hand.pop(key))
        return await asyncio.shield(taking)

    def find(self, id: int) -> JobRow:
        row = self.active[id].row if id in self.active else self.jobs.get(id)
        if row is None:
            raise Refusal(HTTPStatus.NOT_FOUND, f"there is no job {id}, or it has been pruned")
        return row

    def status(self, row: JobRow) -> Job:
        return job_status(row, self.active.get(row.id))

    async def wait(self, id: int, seconds: float) -> Job:
        if job := self.active.get(id):
            with suppress(TimeoutError):
                await asyncio.wait_for(job.is_over.wait(), seconds)
        return self.status(self.find(id))

    async def cancel(self, id: int, user: User) -> None:
        if job := self.active.get(id):
            await asyncio.wrap_future(self.jobs.mark_cancelling(id))
            log_event("job cancelling", job=id, by=user.name)
            job.cancel()

    async def drain(self, node: str, draining: bool) -> None:
        await self.session.drain(node, draining)
        await asyncio.wrap_future(self._notes.set_drained(node, draining))
        log_event("node draining" if draining else "node undrained", node=node)

    async def nodes(self) -> list[NodeLoad]:
        return [
            NodeLoad(
                load.node.name, load.node.rack, load.node.slots or 1, load.busy, load.paused,
                load.draining, load.short_of_memory,
            )
            for load in await self.session.loads()
        ]  # fmt: skip

    async def flush(self) -> None:
        """Wait until the store has all that has been recorded."""
        await asyncio.wrap_future(self._database.write(lambda _: None))

    async def in_thread(self, function: Callable[..., _T], *args: Any) -> _T:
        return await asyncio.wrap_future(self._workers.submit(function, *args))

    async def prepare(self, function: Callable[..., _T], *args: Any) -> _T:
        return await asyncio.wrap_future(self._preparers.submit(function, *args))

    async def is_failing(self) -> bool:
        """Whether the service is at fault, and not the job that met an error."""
        try:
            await self.session.loads()
        except ConnectionError as error:
            self._fail(error)
        return self.is_stopping or self.failure.done()

    async def _take_in(self, submission: JobSubmission, user: User, digest: str) -> Submitted:
        if len(self.active) >= MAX_UNFINISHED_JOBS:
            problem = f"the service has its limit of {MAX_UNFINISHED_JOBS:,} unfinished jobs"
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, problem)
        now = time.time()

        def plan_and_store() -> tuple[list[JobPlan], Future[list[JobRow]]]:
            plans = plan_submission(submission, user, self._classes, self.session)
            forms = [stored_form(p, submission.force, submission.key, digest, now) for p in plans]
            return plans, self.jobs.add(forms)

        plans, storing = await self.in_thread(plan_and_store)
        jobs = []
        for row, plan in zip(await asyncio.wrap_future(storing), plans, strict=True):
            log_event("job submitted", job=row.id, name=row.name, owner=row.owner, tasks=row.size)
            self.metrics.submitted.inc()
            jobs.append(self._activate(row, plan, submission.force))
        if awaited := [job for job in jobs if job.row.targets and job.row.starts <= now]:
            with suppress(TimeoutError):
                async with asyncio.timeout(_VERDICT_SECONDS):
                    for job in awaited:
                        await job.is_judged.wait()
        return Submitted([job_status(job.row, job) for job in jobs], repeated=False)

    def _activate(self, row: JobRow, plan: JobPlan | None, force: bool) -> ActiveJob:
        job = self.active[row.id] = ActiveJob(self, row)
        self._spawn_vital(self._see_through(job, plan, force))
        return job

    async def _see_through(self, job: ActiveJob, plan: JobPlan | None, force: bool) -> None:
        if last := await job.run(plan, force):
            # Nobody hears of the end before it is stored, so a crash can't bring a second one.
            await asyncio.wrap_future(self.jobs.end(last))
            job.row = last
            del self.active[last.id]
            job.is_over.set()
            # It and its tasks refer to each other, which would keep them until a full collection.
            job.commands = job.submission = None
            status = self.status(last)
            self.metrics.job_ended(status)
            log_event("job ended", job=last.id, state=last.state, seconds=status.seconds)

    async def _tend(self) -> None:
        known_nodes = self.session.nodes
        while not await self.is_failing():
            self.history.collect()
            await self._save_lessons()
            if known_nodes is not self.session.nodes:
                known_nodes = self.session.nodes
                await self._drain_again()
            for warning in self.session.warnings[self._warnings_told :]:
                log_event("cluster warning", warning=warning)
                self._warnings_told += 1
            await asyncio.sleep(_TICK_SECONDS)

    async def _prune(self) -> None:
        while True:
            if removed := await self.in_thread(prune, self._database, self._keep, time.time()):
                log_event("jobs pruned", count=removed)
            await asyncio.sleep(_PRUNE_SECONDS)

    async def _drain_again(self) -> None:
        for node in self._notes.drained() & self.session.nodes.keys():
            with suppress(ValueError):  # it has left again
                await self.session.drain(node)

    async def _save_lessons(self) -> None:
        if self.unsaved_kinds:
            stages, self.unsaved_kinds = list(self.unsaved_kinds), set()
            await save_lessons(self.session, self._notes, stages)

    def _spawn(self, coroutine: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = asyncio.create_task(coroutine)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    def _spawn_vital(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Its failure stops the service, which is better than a job that never ends."""

        def check(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._fail(error)

        self._spawn(coroutine).add_done_callback(check)

    def _fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.failure.set_result(error)
