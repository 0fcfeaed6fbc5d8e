"""Tasks as `concurrent.futures.Future`s. Each is made only when it is asked for."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

from neartime.api.tasks import TaskError, Tasks
from neartime.jobs.records import JobRun, StageRun
from neartime.live.functions.work import Item
from neartime.live.owner import Owner, Receipt
from neartime.live.session import Session
from neartime.live.submission import Submission
from neartime.live.work import Result, Work
from neartime.model.runlog import CANCELLED, UNFINISHED
from neartime.model.work import JobSpec
from neartime.report.explain import JobStory

_T = TypeVar("_T")


class TaskFuture(Future[_T]):
    """Unlike most futures, it can be cancelled while it runs."""

    def __init__(
        self, tasks: Tasks, index: int, stop: Callable[[], None], explain: Callable[[], JobStory]
    ) -> None:
        super().__init__()
        self.explain = explain
        self._tasks = tasks
        self._index = index
        self._stop = stop
        self._notified = threading.Lock()

    def running(self) -> bool:
        return not self.done() and self._index in self._tasks.running

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        if self._notified.acquire(blocking=False):
            self.set_running_or_notify_cancel()
            if self._tasks.outcomes[self._index] == UNFINISHED:
                self._stop()
        return True

    def deliver(self) -> None:
        """Its task has settled."""
        tasks, index = self._tasks, self._index
        if tasks.outcomes[index] == CANCELLED and tasks.error is None:
            self.cancel()
            return
        with suppress(InvalidStateError):  # it was cancelled meanwhile
            try:
                value = tasks.result(index)
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(value)


class Calls(Owner):
    """The owner of a job of functions. `courier` keeps users' callbacks off the session's loop."""

    def __init__(self, stages: list[Tasks], courier: Executor) -> None:
        self.stages = {tasks.name: tasks for tasks in stages}
        self._courier = courier
        self._futures: dict[tuple[str, int], TaskFuture[Any]] = {}
        self._lock = threading.Lock()

    def submit(self, session: Session, spec: JobSpec) -> Submission:
        with self._lock:
            self._submission = session.submit(spec, self)
            return self._submission

    def future(
        self, tasks: Tasks, index: int, make: Callable[[], TaskFuture[_T]]
    ) -> TaskFuture[_T]:
        with self._lock:
            future = self._futures.get((tasks.name, index))
            if future is None:
                future = self._futures[tasks.name, index] = make()
                if tasks.outcomes[index] != UNFINISHED:
                    future.deliver()
            return future

    def work(self, stage: StageRun) -> Work:
        return self.stages[stage.name].work

    def item(self, stage: StageRun, index: int) -> Item:
        return self.stages[stage.name].item(index)

    def started(self, stage: StageRun, index: int, node: str) -> None:
        self.stages[stage.name].running.add(index)

    def take(self, stage: StageRun, index: int, node: str, result: Result) -> Receipt:
        self.stages[stage.name].values[index] = result.value
        return Receipt(result.outcome, result.cause)

    def settled(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        tasks = self.stages[stage.name]
        with self._lock:
            if outcome == CANCELLED and tasks.error is None:
                tasks.error = self._why_ended(stage.job)
            tasks.settle(index, outcome, cause)
            future = self._futures.get((stage.name, index))
        if future is not None:
            self._courier.submit(future.deliver)

    def _why_ended(self, job: JobRun) -> BaseException | None:
        if job.verdict.treatment == "refused":
            return TaskError(f"the job {job.name} was refused. {job.verdict.why}")
        return self._submission.error
