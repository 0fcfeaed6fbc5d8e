"""The ledger's outlet: it sends attempts to the scheduler, and brings their results to owners.

Everything here runs on the session's event loop.
"""

import asyncio
import pickle
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from neartime.core.state import NEVER, Task
from neartime.jobs.ledger import Ledger
from neartime.jobs.outlet import Outlet
from neartime.jobs.records import Attempt, JobRun, StageRun
from neartime.live import messages
from neartime.live.owner import Receipt
from neartime.live.submission import Submission
from neartime.live.work import Result
from neartime.model.runlog import CANCELLED, DONE, RunLog
from neartime.model.topology import Node
from neartime.model.work import Input

_T = TypeVar("_T")


class Clerk(Outlet):
    def __init__(
        self, log: RunLog, send: Callable[[messages.ToScheduler], None], now: Callable[[], float]
    ) -> None:
        self.ledger = Ledger(self, log)
        self.nodes: dict[str, Node] = {}
        self.submissions: dict[int, Submission] = {}  # by job, until it ends
        self._send = send
        self._now = now
        self._loop = asyncio.get_running_loop()
        self._opening: Submission | None = None
        self._attempts: dict[int, Attempt] = {}  # those that the scheduler has
        self._started: set[int] = set()
        self._open_rows: dict[int, messages.Stretch] = {}  # by attempt, should it be abandoned
        self._cancelled: set[int] = set()
        self._taking: dict[int, asyncio.Task[None]] = {}  # by attempt
        self._unsent: list[messages.Ready] = []
        self._wakes_at = NEVER
        self._gone = ""  # why the scheduler is

    def take_in(
        self, submission: Submission, at: float, done: dict[tuple[str, int], tuple[Input, ...]]
    ) -> None:
        self._opening = submission
        try:
            self.ledger.submit(at, submission.spec, done)
        except Exception as error:
            submission.ended.set_exception(error)
        self._opening = None
        self.flush()
        if self._gone:
            self.abandon(self._gone, ConnectionError(self._gone))

    def cancel_job(self, submission: Submission) -> None:
        if submission.job is not None:
            self.ledger.cancel(self._now(), submission.job)

    def cancel_task(self, submission: Submission, stage: str, index: int) -> None:
        for run in submission.job.stages if submission.job else ():
            if run.name == stage:
                self.ledger.cancel_task(self._now(), run, index)

    def abandon(self, why: str, error: BaseException | None) -> None:
        """End every job without the scheduler: as failed if there is an error, or as cancelled."""
        self._gone = why
        for taking in self._taking.values():
            taking.cancel()
        for submission in list(self.submissions.values()):
            job = cast(JobRun, submission.job)
            submission.error = submission.error or error
            submission.running = 0
            self.ledger.cancel(self._now(), job)
            for attempt in [a for stage in job.stages for a in stage.attempts.values()]:
                now = self._now()
                if row := self._open_rows.pop(attempt.id, None):
                    row.start, row.end = min(row.start, now), min(row.end, now)
                    self._record(attempt, row, CANCELLED)
                self.ledger.ended(now, attempt, CANCELLED, False, why)
        self._attempts.clear()

    def change_nodes(self, nodes: dict[str, Node]) -> None:
        # One that comes under an old name has none of the outputs that were made under it.
        if joined := nodes.keys() - self.nodes.keys():
            for submission in self.submissions.values():
                self.ledger.lose_outputs(cast(JobRun, submission.job), joined)
        self.nodes = nodes

    def hear(self, message: messages.ToSession) -> None:
        if isinstance(message, messages.Ended):
            self._ended(message)
        elif isinstance(message, messages.Started):
            self._open_rows[message.attempt] = messages.Stretch(
                message.attempt, message.node, message.level, CANCELLED, message.at, NEVER, 0.0
            )
            self._running(self._attempts[message.attempt], message.node)
        elif isinstance(message, messages.Stretch):
            if row := self._open_rows.get(message.attempt):
                row.start = NEVER  # it is paused, so its last row would take no time
            self._record(self._attempts[message.attempt], message, message.outcome)
        elif isinstance(message, messages.Used):
            log, key = self.ledger.log, (message.job, message.stage)
            for level, size in enumerate(message.fetched):
                log.fetched_bytes[level] += size
            if message.peak_memory > log.peak_memory.get(key, 0):
                log.peak_memory[key] = message.peak_memory
        elif isinstance(message, messages.Judged) and message.job in self.submissions:
            submission = self.submissions[message.job]
            job = cast(JobRun, submission.job)
            job.verdict = message.verdict
            self._tell(submission, submission.owner.judged, job)
            self.ledger.judged(self._now(), job, message.verdict)

    def flush(self) -> None:
        """Send the attempts that have gathered, and see to the ledger's next wake-up."""
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            self._send(messages.Submit(unsent))
        wakes_at = self.ledger.next_wake()
        if wakes_at < self._wakes_at:
            self._wakes_at = wakes_at
            self._loop.call_later(wakes_at - self._now(), self._wake)

    # What the ledger asks.

    def open_job(self, job: JobRun) -> None:
        submission = self.submissions[job.id] = cast(Submission, self._opening)
        submission.job = job
        name = submission.name = self.ledger.log.job_name(job.id)
        self._send(messages.OpenJob(job.id, name, job.terms, job.size, job.arrived, job.outline))

    def submit(self, attempts: list[Task]) -> None:
        for attempt in cast("list[Attempt]", attempts):
            submission = self.submissions[attempt.job.id]
            ready = self._tell(submission, self._pack, submission, attempt)
            if ready is None:
                self._loop.call_soon(self._settle, attempt, None, Receipt(CANCELLED))
            else:
                self._attempts[attempt.id] = attempt
                self._unsent.append(ready)

    def cancel(self, attempt: Attempt) -> None:
        if attempt.id in self._attempts or attempt.id in self._taking:
            self._cancelled.add(attempt.id)
            self.flush()
            self._send(messages.Cancel(attempt.id))

    def slots(self) -> int:
        return sum(node.slots or 1 for node in self.nodes.values() if node.in_service) or 1

    def is_held(self, output: Input) -> bool:
        return any(holder in self.nodes for holder in output.holders)

    def task_settled(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        submission = self.submissions[stage.job.id]
        if cause and outcome != CANCELLED:
            submission.causes[stage.name, index] = cause
        self._tell(submission, submission.owner.settled, stage, index, outcome, cause)

    def close_job(self, job: JobRun) -> None:
        submission = self.submissions.pop(job.id)
        self.flush()
        self._send(messages.CloseJob(job.id))
        self._tell(submission, submission.owner.ended, job)
        if submission.error is None:
            submission.ended.set_result(job)
        else:
            submission.ended.set_exception(submission.error)

    def _tell(self, submission: Submission, method: Callable[..., _T], *args: Any) -> _T | None:
        try:
            return method(*args)
        except Exception as error:
            self._give_up(submission, error)
            return None

    def _give_up(self, submission: Submission, error: Exception) -> None:
        if submission.error is None:
            submission.error = error
            self._loop.call_soon(self.cancel_job, submission)

    def _pack(self, submission: Submission, attempt: Attempt) -> messages.Ready:
        stage, job = attempt.run, attempt.job.id
        if stage.name not in submission.opened:
            work = pickle.dumps(submission.owner.work(stage))
            submission.opened.add(stage.name)
            self._send(messages.OpenStage(job, stage.name, attempt.needs, work))
        # A task that failed or was lost before must not take a bundle down with it.
        alone = attempt.copied or (stage.setbacks is not None and attempt.index in stage.setbacks)
        item = pickle.dumps(submission.owner.item(stage, attempt.index))
        return messages.Ready(
            attempt.id, job, stage.name, attempt.index, attempt.inputs, attempt.arrived,
            attempt.due, attempt.avoid, alone, item,
        )  # fmt: skip

    def _running(self, attempt: Attempt, node: str) -> None:
        self.ledger.running(self._now(), attempt, node)
        submission = self.submissions.get(attempt.job.id)
        if submission is not None and attempt.id not in self._started:
            self._started.add(attempt.id)
            submission.running += 1
            self._tell(submission, submission.owner.started, attempt.run, attempt.index, node)

    def _ended(self, message: messages.Ended) -> None:
        attempt = self._attempts.pop(message.attempt)
        submission = self.submissions.get(attempt.job.id)
        was_started = attempt.id in self._started
        self._started.discard(attempt.id)
        if submission is None:
            self._settle(attempt, message.last, Receipt(message.outcome))
            return
        submission.running -= was_started
        if message.story:
            key = (attempt.stage, attempt.index)
            submission.reasons[key] = submission.reasons.get(key, []) + message.story
        rival = self._taking.get(attempt.twin.id) if attempt.twin is not None else None
        receipt = self._hand_over(submission, attempt, message) if rival is None else None
        if isinstance(receipt, Receipt):
            self._settle(attempt, message.last, receipt)
        else:
            if message.last is not None:
                self._open_rows[attempt.id] = message.last
            waiting = self._settle_later(submission, attempt, message, receipt or rival)
            self._taking[attempt.id] = asyncio.create_task(waiting)

    def _hand_over(
        self, submission: Submission, attempt: Attempt, message: messages.Ended
    ) -> Receipt | Awaitable[Receipt]:
        if message.value is None or message.last is None or attempt.discarded:
            return Receipt(message.outcome, message.cause)
        try:
            result = Result(message.outcome, message.cause, pickle.loads(message.value))
            return submission.owner.take(attempt.run, attempt.index, message.last.node, result)
        except Exception as error:
            self._give_up(submission, error)
            return Receipt(CANCELLED)

    async def _settle_later(
        self, submission: Submission, attempt: Attempt, message: messages.Ended, awaited: Any
    ) -> None:
        """`awaited` gives the receipt, or nothing if it settles the task's other copy."""
        try:
            receipt = await awaited or self._hand_over(submission, attempt, message)
            if not isinstance(receipt, Receipt):
                receipt = await receipt
        except Exception as error:
            self._give_up(submission, error)
            receipt = Receipt(CANCELLED)
        finally:
            del self._taking[attempt.id]
        self._settle(attempt, message.last, receipt)
        self.flush()

    def _settle(self, attempt: Attempt, last: messages.Stretch | None, receipt: Receipt) -> None:
        outcome = receipt.outcome
        self._open_rows.pop(attempt.id, None)
        if attempt.id in self._cancelled:
            self._cancelled.remove(attempt.id)
            outcome = DONE if outcome == DONE else CANCELLED  # and so it is not tried again
        if last is not None:
            self._record(attempt, last, outcome)
        started = last is not None
        self.ledger.ended(self._now(), attempt, outcome, started, receipt.cause, receipt.outputs)

    def _record(self, attempt: Attempt, row: messages.Stretch, outcome: int) -> None:
        self.ledger.record(attempt, row.node, row.level, outcome, row.start, row.end, row.fetch)

    def _wake(self) -> None:
        self._wakes_at = NEVER
        if not self._gone:
            self.ledger.advance(self._now())
            self.flush()
