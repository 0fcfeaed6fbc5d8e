"""What the ledger asks of its driver."""

from mypy_extensions import mypyc_attr

from neartime.core.state import Task
from neartime.jobs.records import Attempt, JobRun, StageRun


@mypyc_attr(allow_interpreted_subclasses=True)
class Outlet:
    """Carries the ledger's requests to the core, which may be in another process.

    No method may call back into the ledger: queue that for later.
    """

    def open_job(self, job: JobRun) -> None:
        """Pass it to `Core.open_job`, and the verdict to `Ledger.judged`."""
        raise NotImplementedError

    def submit(self, attempts: list[Task]) -> None:
        """Pass them, each an `Attempt`, to `Core.submit`, and their ends to `Ledger.ended`."""
        raise NotImplementedError

    def cancel(self, attempt: Attempt) -> None:
        raise NotImplementedError

    def task_settled(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        """A task has reached its final state."""

    def close_job(self, job: JobRun) -> None:
        """The job has its outcome. Pass it to `Core.close_job`."""
        raise NotImplementedError
