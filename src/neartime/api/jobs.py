"""A submitted job of functions, as its submitter holds it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar, overload

from neartime.api.futures import Calls, TaskFuture
from neartime.api.handles import Handle
from neartime.api.stages import Stage
from neartime.api.tasks import Tasks
from neartime.live.session import Session
from neartime.live.submission import Submission
from neartime.model.errors import InputError
from neartime.model.runlog import DONE

_T = TypeVar("_T")
_U = TypeVar("_U")


class Job(Handle, Sequence[TaskFuture[_T]]):
    """The futures of its last stage, in the order of their inputs."""

    def __init__(
        self,
        session: Session,
        submission: Submission,
        calls: Calls,
        stages: dict[Stage[Any], Tasks],
        shown: Stage[_T],
    ) -> None:
        super().__init__(session, submission)
        self._calls = calls
        self._stages = stages
        self._tasks = stages[shown]

    def results(self, timeout: float | None = None, return_exceptions: bool = False) -> list[_T]:
        """Wait for the results. Raises the exception of the first task, in order, that failed.

        With `return_exceptions`, each failed task's exception takes the place of its result.
        """
        tasks = self._tasks
        if not (self.wait(timeout) if return_exceptions else tasks.decided.wait(timeout)):
            raise TimeoutError(f"{self.submission.spec.name} is unfinished after {timeout} s")
        if not return_exceptions:
            return [tasks.result(index) for index in range(tasks.size)]
        return [
            tasks.result(index) if outcome == DONE else tasks.exception(index)  # type: ignore[misc]
            for index, outcome in enumerate(tasks.outcomes)
        ]

    def stage(self, stage: Stage[_U]) -> "Job[_U]":
        """The same job, showing the futures and results of another of its stages."""
        if stage not in self._stages:
            raise InputError(f"the stage {stage.name} is no part of this job")
        return Job(self._session, self.submission, self._calls, self._stages, stage)

    def __len__(self) -> int:
        return self._tasks.size

    @overload
    def __getitem__(self, index: int) -> TaskFuture[_T]: ...

    @overload
    def __getitem__(self, index: slice) -> list[TaskFuture[_T]]: ...

    def __getitem__(self, index: int | slice) -> TaskFuture[_T] | list[TaskFuture[_T]]:
        tasks = self._tasks
        chosen = range(tasks.size)[index]
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        stop = partial(self._session.cancel_task, self.submission, tasks.name, chosen)
        make = partial(TaskFuture[_T], tasks, chosen, stop, self.explain)
        return self._calls.future(tasks, chosen, make)

    def __repr__(self) -> str:
        done = self._tasks.outcomes.count(DONE)
        return f"<Job {self.submission.spec.name}: {done:,} of {len(self):,} tasks done>"
