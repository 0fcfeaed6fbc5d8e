"""One job's tasks on record: each end as it comes, and the successes from before a restart."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from neartime.live.commands.job import Printed, TaskEnd
from neartime.live.commands.plan import Positions, TaskKey
from neartime.model.reasons import Reason
from neartime.model.runlog import OUTCOME_NAMES
from neartime.report.words import printable
from neartime.store.jobs import JobRow
from neartime.store.printed import size_of
from neartime.store.tasks import TaskRow, Tasks


class Journal(Mapping[TaskKey, Printed]):
    """As a mapping, the tasks that had succeeded before, with their standard output."""

    def __init__(self, tasks: Tasks, job: JobRow) -> None:
        self.positions = Positions(job.stages)
        self.printed = 0  # bytes
        self._tasks = tasks
        self._job = job.id
        self._succeeded: dict[TaskKey, None] = {}

    def recall(self) -> None:
        """Blocks. Tasks that had not succeeded will run again, so their ends are struck out."""
        self._tasks.forget_unsuccessful(self._job).result()
        for row in self._tasks.onwards(self._job):
            if all(each.exists() for each in (row.stdout, row.stderr) if isinstance(each, Path)):
                self._succeeded[row.stage, row.task] = None
                self.printed += size_of(row.stdout) + size_of(row.stderr)

    def record(self, end: TaskEnd, reasons: tuple[Reason, ...] = ()) -> None:
        task = (end.stage, end.index)
        if not end.ran and task in self._succeeded:
            return
        self.printed += size_of(end.stdout) + size_of(end.stderr)
        cause = printable(end.cause) if end.ran else "its outputs were up to date"
        row = TaskRow(
            self._job, self.positions.of(task), *task, OUTCOME_NAMES[end.outcome], cause, end.node,
            end.attempt, reasons, end.stdout, end.stderr,
        )  # fmt: skip
        self._tasks.add(row)

    def earlier(self, task: TaskKey) -> TaskRow:
        row = self._tasks.get(self._job, self.positions.of(task)) if task in self else None
        if row is None:
            raise KeyError(task)
        return row

    def __getitem__(self, task: TaskKey) -> Printed:
        return self.earlier(task).stdout

    def __contains__(self, task: object) -> bool:
        return task in self._succeeded

    def __iter__(self) -> Iterator[TaskKey]:
        return iter(self._succeeded)

    def __len__(self) -> int:
        return len(self._succeeded)
