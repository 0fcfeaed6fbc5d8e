"""The driver of Dask's own graphs: ready tasks go to the core, and its starts go back to Dask.

Dask's hooks run in the middle of its transitions, so they only take notes. `catch_up` tells the
core, once Dask's state is whole again.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Final, cast

from distributed.scheduler import TaskState, WorkerState

from neartime.core.driver import Driver
from neartime.core.state import NEVER, Task, Worker
from neartime.jobs.budgets import budget_end
from neartime.live import dask_private
from neartime.live.scheduler.host import Host
from neartime.live.scheduler.roster import Roster
from neartime.live.steering.attempts import Attempt, story_so_far
from neartime.live.steering.book import Book
from neartime.live.steering.graphs import UNFINISHED_STATES
from neartime.live.steering.hogs import Hogs
from neartime.live.steering.metrics import Metrics
from neartime.live.steering.news import Ran
from neartime.live.steering.overlap import Overlap
from neartime.live.steering.seats import Seats
from neartime.live.steering.sources import Sources
from neartime.model.levels import LEVEL_NAMES, REMOTE
from neartime.model.runlog import CANCELLED, DONE, FAILED, SKIPPED
from neartime.report.explain import JobStory

_ROOTS_FROM: Final = 1 << 40
_ID_BITS: Final = 32  # at the low end of a task's order, to tell its attempts apart


class GraphDriver(Driver):
    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._core = host.core
        self._roster = roster
        self._metrics = Metrics(host.core)
        self.book = Book(host, self, self._metrics)
        self.sources = Sources(host, roster, self.note)
        self._seats = Seats(host, roster, self)
        self._overlap = Overlap(host.core)
        self._hogs = Hogs(self._seats, self.note)
        self.gate = dask_private.Gate(roster.scheduler, self)
        self._attempts: dict[TaskState, Attempt] = {}
        self._by_id: dict[int, Attempt] = {}  # those that the core has
        # The notes.
        self._calls: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self._stirred: list[TaskState] = []  # may belong to no job yet, or to none any more
        self._ready: list[Attempt] = []
        self._over: list[Attempt] = []
        self._catching_up: asyncio.Handle | None = None

    def take_over(self) -> None:
        """Steer what Dask has already."""
        for ts in self._roster.scheduler.tasks.values():
            if ts.state in UNFINISHED_STATES:
                self.transition(ts, "released", ts.state, {})
                if ts.processing_on is not None and ts in ts.processing_on.long_running:
                    self.seceded(ts)

    def close(self) -> None:
        """Hand every task back to Dask."""
        self.catch_up()
        self._hogs.close()
        for attempt in self._attempts.values():
            self._leave_slot(attempt, self._host.now())
        self._attempts.clear()
        self.sources.forget_all()
        self.book.abandon()
        self.catch_up()
        self._metrics.close()
        self.gate.remove()

    def explain(self, job_id: int) -> JobStory | None:
        job = self.book.jobs.get(job_id)
        if job is None:
            return None
        with self._host.event():
            under_way = [
                story_so_far(self._core, ts, entry, self._attempts.get(ts))
                for ts, entry in job.entries.items()
            ]
        return job.story("running", under_way)

    # What Dask tells and asks.

    def note(self, action: Callable[..., None], *args: Any) -> None:
        self._calls.append((action, args))
        self._catch_up_soon()

    def holds(self, ts: TaskState) -> bool:
        if ts.resource_restrictions or ts.actor:
            return False
        allowed = self.sources.allowed(ts)
        return allowed is None or bool(allowed) or ts.loose_restrictions

    def transition(self, ts: TaskState, start: str, finish: str, facts: dict[str, Any]) -> None:
        if dask_private.is_ours(ts):
            return
        self._catch_up_soon()
        if start == "memory":
            self.sources.forget(ts)
        elif finish != "processing" and (attempt := self._attempts.pop(ts, None)):
            self._end(attempt, facts.get("startstops", []))
        if finish == "memory":
            self.book.settle(ts, DONE)
        elif finish == "erred" and ts.exception_blame is ts:
            self.book.settle(ts, FAILED, ts.exception_text or "")
        elif finish == "erred":
            self.book.settle(ts, SKIPPED, "a task that it depends on failed")
        elif ts not in self._attempts and (ts in self.book.entries or finish in UNFINISHED_STATES):
            self._stirred.append(ts)
            if finish == "queued" or finish == "processing":
                self._begin(ts)

    def seceded(self, ts: TaskState) -> None:
        """It has left its thread to another task, and runs on."""
        if ts in self._attempts:
            self._leave_slot(self._attempts[ts], self._host.now())
            self._catch_up_soon()

    def copied(self, ts: TaskState, worker: WorkerState, held: bool) -> None:
        self.sources.copied(ts, worker, held)

    def fell_quiet(self, worker: WorkerState, seconds: float) -> None:
        for attempt in filter(None, map(self._attempts.get, worker.processing)):
            if attempt.task is not None and attempt.started <= self._host.now() - seconds:
                self._hogs.blame(attempt.task)

    def widen_restrictions(self) -> None:
        """A worker has joined or resumed, which waiting tasks' restrictions may allow."""
        unsent = [(ts, a.task) for ts, a in self._attempts.items() if a.task and a.worker is None]
        self.resubmit([ts for ts, task in unsent if self.sources.allows_more(ts, task)])

    def resubmit(self, tasks: list[TaskState]) -> None:
        """What the core knows of these waiting tasks, such as their job, is out of date."""
        for attempt in filter(None, map(self._attempts.get, tasks)):
            if attempt.task is not None:
                self._over.append(attempt)
                self._begin(attempt.ts)

    def catch_up(self) -> None:
        if self._catching_up is not None:
            self._catching_up.cancel()
            self._catching_up = None
        with self._host.event() as now:
            calls, self._calls = self._calls, []
            for action, args in calls:
                action(*args)
            stirred, self._stirred = self._stirred, []
            self.book.add_strays(stirred)
            for ts in stirred:
                if ts.state not in UNFINISHED_STATES:
                    self.book.settle(ts, CANCELLED)
            over = [attempt for attempt in self._over if attempt.task is not None]
            ready, self._ready, self._over = self._ready, [], []
            for attempt in over:
                if attempt.worker is None:
                    self._core.cancel(now, cast(Task, attempt.task))
            # Before their slots free, so that what follows from a finished task can have its slot.
            self._submit([a for a in ready if self._attempts.get(a.ts) is a])
            for attempt in over:
                self._finish(attempt, cast(Task, attempt.task))
            self._seats.update()
            self._host.later(self._overlap.hand_on)
            self.book.close_finished()

    # What the core asks. Its tasks lend their slots, so none is ever paused or resumed.

    def start(self, task: Task) -> None:
        self._host.later(self._dispatch, self._by_id[task.id], task)

    def stop(self, task: Task) -> None:
        """Dask has stopped it, or never had it. `catch_up` is about to say so."""

    def record(self, task: Task, outcome: int, start: float, end: float, fetch: float) -> None:
        """A row is written as Dask reports it, since it covers any time that the slot was lent."""

    def ended(self, task: Task, outcome: int, cause: str) -> None:
        attempt = self._by_id.pop(task.id, None)
        if attempt is not None and attempt.worker is None:
            self._host.later(self._turn_away, attempt, outcome, cause)

    def _catch_up_soon(self) -> None:
        if self._catching_up is None:
            self._catching_up = asyncio.get_running_loop().call_soon(self.catch_up)

    def _begin(self, ts: TaskState) -> None:
        attempt = self._attempts[ts] = Attempt(ts, self._host.now())
        self._ready.append(attempt)
        if ts.processing_on is not None:
            self._place(attempt, ts.processing_on)

    def _place(self, attempt: Attempt, worker: WorkerState) -> None:
        member = self._roster.by_address.get(worker.address)
        attempt.worker, attempt.node = worker, member.node.name if member else str(worker.name)
        attempt.route = self.sources.route(attempt.ts, worker)
        attempt.started = self._host.now()

    def _submit(self, attempts: list[Attempt]) -> None:
        tasks = []
        for attempt in attempts:
            ts, now = attempt.ts, self._core.now
            entry = self.book.entries[ts]
            job, id = entry.job.job, next(self._host.ids)
            if attempt.worker is not None:  # Dask has placed it
                if ts not in attempt.worker.long_running:
                    attempt.seat_lends = entry.job.lends
                    self._seats.count(attempt.worker.address, ts, entry.job.lends, 1)
                continue
            if entry.job.refusal is not None:
                self._host.later(self._fail, attempt, entry.job.refusal)
                continue
            deadline = job.arrived + job.terms.limit
            due = budget_end(now, deadline, entry.seconds, entry.seconds_after)
            needs = entry.job.needs(entry.stage)
            task = attempt.task = Task(id, job, entry.stage, entry.index, needs, (), now, due)
            task.lends = True
            # As in Dask, tasks that use up results go before those that start on new data.
            place = entry.position + _ROOTS_FROM * self.gate.is_root(ts)
            task.order = place << _ID_BITS | id % (1 << _ID_BITS)
            task.priority = -float(ts.priority[0]) if ts.priority else 0.0
            self.sources.locate(ts, task)
            self._by_id[id] = attempt
            tasks.append(task)
        # The first to be offered take the idle slots.
        tasks.sort(key=lambda task: (task.job.limit, -task.priority, task.order))
        self._core.submit(self._core.now, tasks)

    def _finish(self, attempt: Attempt, task: Task) -> None:
        core, outcome = self._core, attempt.outcome
        if attempt.worker is not None:
            self._hogs.leaving(attempt, task, core.now)
        if outcome == DONE and task.job.claim is None:
            # Its time on the slot may have been cut short, or begun behind another task.
            core.estimates.learn(task.kind, task.level, core.now - attempt.started, attempt.fetch)
            outcome = CANCELLED
        core.finish(core.now, task, outcome, attempt.fetch)

    def _dispatch(self, attempt: Attempt, task: Task) -> None:
        member = self._roster.by_name.get(cast(Worker, task.worker).name)
        if self._attempts.get(attempt.ts) is not attempt or member is None:
            return
        worker = self._roster.scheduler.workers[member.address]
        self._place(attempt, worker)
        self._hogs.sent(task)
        self._overlap.sent(attempt, task, cast(Worker, task.worker))
        # First even on a free slot, since a cancelled task keeps its thread until it returns.
        self.gate.send(attempt.ts, worker, attempt.route.nearest, first=task.job.limit < NEVER)

    def _turn_away(self, attempt: Attempt, outcome: int, cause: str) -> None:
        task = cast(Task, attempt.task)
        if outcome == FAILED and task.max_level < REMOTE:
            bound = f"max_level = {LEVEL_NAMES[task.max_level]!r}"
            self._fail(attempt, RuntimeError(f"{task.label()} can't run under {bound}: {cause}"))
        elif self._attempts.get(attempt.ts) is attempt:
            self.gate.start_over(attempt.ts)  # a worker that it counted on has left

    def _fail(self, attempt: Attempt, error: Exception) -> None:
        if self._attempts.get(attempt.ts) is attempt:
            self.gate.fail(attempt.ts, error)

    def _end(self, attempt: Attempt, startstops: list[dict[str, Any]]) -> None:
        now, route = self._host.now(), attempt.route
        self._leave_slot(attempt, now)
        worker, entry = attempt.worker, self.book.entries.get(attempt.ts)
        if worker is None or entry is None:
            return
        attempt.conclude(now, worker.address not in self._roster.scheduler.workers, startstops)
        self._metrics.count_attempt(route.level, attempt.outcome, route.fetched)
        if entry.job.subscriber is not None:
            entry.reasons += attempt.reasons()
            row = Ran(
                entry.job.job.id, entry.stage, entry.index, attempt.node, route.level,
                attempt.outcome, attempt.arrived, attempt.started, now, attempt.fetch,
                route.fetched,
            )  # fmt: skip
            entry.job.subscriber.tell(row)

    def _leave_slot(self, attempt: Attempt, now: float) -> None:
        self._over.append(attempt)
        self._overlap.left(attempt, now)
        if attempt.worker is not None and attempt.seat_lends is not None:
            self._seats.count(attempt.worker.address, attempt.ts, attempt.seat_lends, -1)
            attempt.seat_lends = None
