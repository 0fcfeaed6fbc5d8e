"""Stored jobs, each with what it takes to run it again until it has ended."""

import json
import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any, Final

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from neartime.model.reasons import NO_TARGET, Verdict
from neartime.model.targets import Target
from neartime.store.database import Database

# The states of a job that has not ended.
UNFINISHED: Final = "unfinished"
CANCELLING: Final = "cancelling"
PRUNED: Final = -1
LAST_ID: Final = 2**62
# Owns the jobs of `neartime run --state`. No token has this name, and a service never sees them.
RUN_OWNER: Final = ""

_SERVED: Final = f"owner != '{RUN_OWNER}'"
_COLUMNS: Final = (
    "name, owner, key, digest, job_class, targets, stages, submitted, starts, state, ended,"
    " ending, printed"
)


class Ending(Struct, frozen=True, omit_defaults=True):
    tasks: dict[str, int] = {}  # how many ended in each state
    verdict: Verdict = NO_TARGET
    cause: str = ""  # what ended it, if its tasks did not
    time_went: dict[str, dict[str, float]] = {}  # by stage and activity; only if it was late


class JobRow(Struct, frozen=True):
    id: int
    name: str
    owner: str
    key: str | None
    digest: str  # of the submission, to tell a repeat from a key that is used again by mistake
    job_class: str
    targets: tuple[Target, ...]
    stages: dict[str, int]  # their numbers of tasks, in the order written
    submitted: float
    starts: float  # its targets count from here
    state: str = UNFINISHED
    ended: float | None = None
    ending: Ending = Ending()
    printed: int = 0  # bytes, or PRUNED

    @property
    def size(self) -> int:
        return sum(self.stages.values())


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, jobs: Sequence[tuple[JobRow, bytes]]) -> Future[list[JobRow]]:
        """Store all with their recipes, or none. They come back with their ids."""
        insert = f"INSERT INTO jobs ({_COLUMNS}, recipe) VALUES ({', '.join('?' * 14)})"
        rows = [(job, (*_values(job), recipe)) for job, recipe in jobs]
        return self._database.write(
            lambda connection: [
                replace(job, id=connection.execute(insert, values).lastrowid)
                for job, values in rows
            ]
        )

    def mark_cancelling(self, job: int) -> Future[int]:
        update = "UPDATE jobs SET state = ? WHERE id = ? AND ended IS NULL"
        return self._database.change(update, (CANCELLING, job))

    def end(self, job: JobRow) -> Future[int]:
        """Only a job's first end counts. Its recipe goes, and so do any secrets in it."""
        return self._database.change(
            "UPDATE jobs SET state = ?, ended = ?, ending = ?, printed = ?, recipe = NULL"
            " WHERE id = ? AND ended IS NULL",
            (job.state, job.ended, _json(job.ending), job.printed, job.id),
        )

    def forget(self, ids: Iterable[int]) -> Future[None]:
        return self._database.write(lambda connection: self._erase(connection, ids))

    def forget_output(self, ids: Iterable[int]) -> Future[None]:
        def erase(connection: sqlite3.Connection) -> None:
            for id in ids:
                self._remove_files(id)
                connection.execute(
                    "UPDATE tasks SET stdout = x'', stderr = x'' WHERE job = ?", [id]
                )
                connection.execute("UPDATE jobs SET printed = ? WHERE id = ?", [PRUNED, id])

        return self._database.write(erase)

    def get(self, id: int) -> JobRow | None:
        return next(iter(self._select(f"{_SERVED} AND id = ?", id)), None)

    def with_key(self, owner: str, key: str) -> list[JobRow]:
        return self._select("key = ? AND owner = ? ORDER BY id", key, owner)

    def unfinished(self) -> list[JobRow]:
        return sorted(self._select(f"{_SERVED} AND ended IS NULL"), key=lambda job: job.id)

    def latest(self, limit: int, before: int = LAST_ID) -> list[JobRow]:
        return self._select(f"{_SERVED} AND id < ? ORDER BY id DESC LIMIT ?", before, limit)

    def latest_with_targets(self, limit: int) -> list[JobRow]:
        return self._select(f"{_SERVED} AND targets != '[]' ORDER BY id DESC LIMIT ?", limit)

    def recipe(self, id: int) -> bytes:
        rows = self._database.read("SELECT recipe FROM jobs WHERE id = ?", [id])
        return (rows[0][0] if rows else None) or b""

    def _select(self, condition: str, *values: object) -> list[JobRow]:
        rows = self._database.read(f"SELECT id, {_COLUMNS} FROM jobs WHERE {condition}", values)
        try:
            return [job_row(row) for row in rows]
        except ValueError as error:
            raise self._database.damaged(f"a job's record: {error}") from None

    def _erase(self, connection: sqlite3.Connection, ids: Iterable[int]) -> None:
        for id in ids:
            self._remove_files(id)  # first, so that a crash leaves no file that nothing names
            connection.execute("DELETE FROM tasks WHERE job = ?", [id])
            connection.execute("DELETE FROM jobs WHERE id = ?", [id])

    def _remove_files(self, id: int) -> None:
        shutil.rmtree(self._database.folder.output / str(id), ignore_errors=True)


def job_row(values: Sequence[Any]) -> JobRow:
    """From the table's columns. Raises `ValueError` if they make no sense."""
    fields = dict(zip(JobRow.__struct_fields__, values, strict=False))
    for name in ("targets", "stages", "ending"):
        fields[name] = json.loads(str(fields[name]))
    return convert(fields, JobRow)


def _values(job: JobRow) -> tuple[object, ...]:
    return (
        job.name, job.owner, job.key, job.digest, job.job_class, _json(job.targets),
        _json(job.stages), job.submitted, job.starts, job.state, job.ended, _json(job.ending),
        job.printed,
    )  # fmt: skip


def _json(value: object) -> str:
    return json.dumps(to_builtins(value))
