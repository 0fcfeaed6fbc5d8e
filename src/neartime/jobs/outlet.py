"""What the ledger asks of its driver."""

from mypy_extensions import mypyc_attr

from neartime.core.state import UNLIMITED, Task
from neartime.jobs.records import Attempt, JobRun, StageRun
from neartime.model.work import Input


@mypyc_attr(allow_interpreted_subclasses=True)
class Outlet:
    """Carries the ledger's requests to the core, which may be in another process.

    No method may call back into the ledger: queue that for later.
    """

    def open_job(self, job: JobRun) -> None:
        """Pass it to `Core.open_job` with its `outline`, and the verdict to `Ledger.judged`."""
        raise NotImplementedError

    def submit(self, attempts: list[Task]) -> None:
        """Pass them, each an `Attempt`, to `Core.submit`, and their ends to `Ledger.ended`.

        For those that are repeatable, also pass each start and resumption to `Ledger.running`.
        """
        raise NotImplementedError

    def cancel(self, attempt: Attempt) -> None:
        raise NotImplementedError

    def slots(self) -> int:
        """How many the cluster has, which tells in how many waves a stage runs."""
        return UNLIMITED

    def is_held(self, output: Input) -> bool:
        """Whether a task's output is still on one of its holders. If not, it is made again."""
        return True

    def task_settled(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        """A task has reached its final state."""

    def close_job(self, job: JobRun) -> None:
        """The job has its outcome. Pass it to `Core.close_job`."""
        raise NotImplementedError
