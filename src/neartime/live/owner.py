"""What a session asks of whoever submits a job, and tells them."""

from collections.abc import Awaitable
from typing import Any

from msgspec import Struct

from neartime.jobs.records import JobRun, StageRun
from neartime.live.work import Result, Work
from neartime.model.runlog import DONE
from neartime.model.work import Input


class Receipt(Struct, frozen=True, gc=False):
    """What the ledger records of an attempt, once its owner has taken in the result."""

    outcome: int = DONE
    cause: str = ""
    outputs: tuple[Input, ...] = ()  # where the task left its outputs, to draw later stages there


class Owner:
    """Every method runs on the session's event loop, so none may block.

    If one raises, the job is cancelled and its `Submission.ended` holds the exception.
    """

    def work(self, stage: StageRun) -> Work:
        """What the stage's tasks do. Asked once, when its first task is ready."""
        raise NotImplementedError

    def item(self, stage: StageRun, index: int) -> Any:
        """What `Work.run` gets for this task. Asked for each attempt, once the task is ready."""
        raise NotImplementedError

    def judged(self, job: JobRun) -> None:
        """`job.verdict` has arrived."""

    def started(self, stage: StageRun, index: int, node: str) -> None:
        """An attempt has a slot. A very short one may end without this call."""

    def take(
        self, stage: StageRun, index: int, node: str, result: Result
    ) -> Receipt | Awaitable[Receipt]:
        """Take in the result of an attempt that ran, however it ended, before that is recorded.

        Return an awaitable to pull output with `Session.call` first; the slot is free meanwhile.
        An attempt that vanished with its node has no result, and doesn't come here.
        """
        return Receipt(result.outcome, result.cause)

    def settled(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        """A task has reached its final state. Called exactly once for each."""

    def ended(self, job: JobRun) -> None:
        """The job has its outcome."""
