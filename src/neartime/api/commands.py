"""Jobs of commands from Python: the jobs file's stages as objects, and their results."""

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict, Unpack

from neartime.api.handles import Handle
from neartime.api.sizes import check_tasks
from neartime.formats.config.jobs import JobRequest, JobTable
from neartime.live.commands.expand import plan_jobs
from neartime.live.commands.freshness import left_folder
from neartime.live.commands.holders import await_holders
from neartime.live.commands.job import CommandJob, Listener, Nodes, Printed, TaskEnd
from neartime.live.processes.launcher import guarded_folder
from neartime.live.session import Session
from neartime.model.errors import InputError
from neartime.model.limits import MAX_TASKS_PER_JOB
from neartime.model.runlog import DONE, FAILED, OUTCOME_NAMES
from neartime.model.targets import Terms
from neartime.model.work import ONLY_STAGE

_Name = str | os.PathLike[str]
_STDERR_SHOWN = 1000


class StageKeys(TypedDict, total=False):
    """The keys of a `[[job.stage]]` table."""

    name: str
    shell: str
    each: _Name | Sequence[_Name]
    items: Iterable[_Name]
    count: int
    after: str | Sequence[str]
    inputs: Mapping[str, _Name]
    outputs: Mapping[str, _Name]
    leave_in: _Name
    env: Mapping[str, str]
    slots: int
    memory: str | int
    timeout: str | float
    retries: int
    estimate: str | float
    pausable: bool
    repeatable: bool
    max_level: str


class Command:
    """A stage that runs an argument list, or else the script given as `shell`."""

    def __init__(
        self, command: Sequence[_Name] | None = None, /, **keys: Unpack[StageKeys]
    ) -> None:
        self.table: dict[str, Any] = _plain({"name": ONLY_STAGE, "command": command, **keys})


def _plain(value: Any) -> Any:
    """As TOML would give it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = list(islice(value, MAX_TASKS_PER_JOB + 1))
        check_tasks(len(items))
        return [_plain(item) for item in items]
    return value


class _Spool(Listener):
    """What the tasks printed, kept for as long as anything refers to it."""

    def __init__(self) -> None:
        keeping = ExitStack()
        self.folder = keeping.enter_context(guarded_folder("neartime-output-"))
        self.ends: dict[tuple[str, int], TaskEnd] = {}
        weakref.finalize(self, keeping.close)

    def task_ended(self, end: TaskEnd) -> None:
        self.ends[end.stage, end.index] = end


@dataclass(frozen=True)
class CommandResult:
    stage: str
    index: int
    input: str  # the one that its chain began with, if any
    state: str  # "done", "up to date", "failed", "skipped" or "cancelled"
    cause: str  # why it is not done
    node: str
    outputs: dict[str, Path]
    _spool: _Spool = field(repr=False, compare=False)

    @property
    def stdout(self) -> bytes:
        return _read(self._spool.ends[self.stage, self.index].stdout)

    @property
    def stderr(self) -> bytes:
        return _read(self._spool.ends[self.stage, self.index].stderr)


def _read(printed: Printed) -> bytes:
    return printed if isinstance(printed, bytes) else printed.read_bytes()


class CommandError(Exception):
    """A task did not succeed. `results` has every task's result."""

    def __init__(self, message: str, results: list[CommandResult]) -> None:
        super().__init__(message)
        self.results = results


class Pipeline(Handle):
    """A submitted job of commands."""

    def __init__(
        self,
        session: Session,
        stages: Sequence[Command],
        name: str,
        terms: Terms,
        folder: Path,
        force: bool,
    ) -> None:
        # Otherwise its tasks would run in an empty folder, and might well succeed.
        if not os.path.isdir(folder):  # noqa: PTH112 (Path's raises on a name that is too long)
            raise InputError(f"job {name!r}: there is no folder {str(folder)!r}")
        table = JobTable.from_data({"stage": [stage.table for stage in stages]}, f"job {name!r}")
        request = JobRequest(name, table, terms, folder.absolute())
        await_holders(session, [request])
        (self._plan,) = plan_jobs([request], Nodes(session), list(session.nodes.values()))
        self._spool = _Spool()
        job = CommandJob(session, self._plan, self._spool.folder, self._spool, force)
        super().__init__(session, job.submit())

    def results(self, timeout: float | None = None, check: bool = True) -> list[CommandResult]:
        """Wait for the job, and give its tasks in order. With `check`, raises `CommandError`."""
        self.submission.ended.result(timeout)
        ends = [self._spool.ends[stage.name, index] for stage, index in self._plan.tasks()]
        results = [self._result(end) for end in ends]
        unfinished = [
            result for result, end in zip(results, ends, strict=True) if end.outcome != DONE
        ]
        if check and unfinished:
            first = min(unfinished, key=lambda result: result.state != OUTCOME_NAMES[FAILED])
            task = f"{self._plan.name}/{first.stage}/{first.index} {first.state}"
            stderr = first.stderr[-_STDERR_SHOWN:].decode(errors="replace")
            raise CommandError(f"{task}: {first.cause}\n{stderr}".rstrip(": \n"), results)
        return results

    def _result(self, end: TaskEnd) -> CommandResult:
        stage = self._plan.by_dependency[end.stage]
        names = stage.outputs(end.index) if end.outcome == DONE else {}
        is_left = stage.table.leave_in
        folder = left_folder(self._plan, stage, end.node) if is_left else self._plan.folder
        state = OUTCOME_NAMES[end.outcome] if end.ran else "up to date"
        cause = "" if end.outcome == DONE else end.cause
        outputs = {key: folder / name for key, name in names.items()}
        label = stage.label(end.index)
        return CommandResult(
            end.stage, end.index, label, state, cause, end.node, outputs, self._spool
        )
