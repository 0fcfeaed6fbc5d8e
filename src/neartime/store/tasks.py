"""How each task ended, why it ran where it did, and what it printed."""

import json
import sqlite3
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Final, NamedTuple

from msgspec import convert, to_builtins

from neartime.model.reasons import Reason
from neartime.store.database import Database
from neartime.store.disk import sync

STREAMS: Final = ("stdout", "stderr")


class TaskRow(NamedTuple):
    job: int
    position: int  # among all the job's tasks, stage after stage
    stage: str
    task: int
    state: str
    cause: str
    node: str
    attempt: int  # tells its last attempt from others, for those who followed their output
    reasons: tuple[Reason, ...]
    stdout: bytes | Path
    stderr: bytes | Path


class Tasks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, task: TaskRow) -> Future[None]:
        """Files must lie in the state's scratch folder. The caller may remove them at once."""
        printed = (task.stdout, task.stderr)
        links: dict[Path, Path] = {}
        for stream, source in zip(STREAMS, printed, strict=True):
            if isinstance(source, Path):
                link = source.with_name(f"{source.name}.kept")
                link.hardlink_to(source)
                links[link] = self._file(task.job, task.position, stream)
        inline = [None if isinstance(each, Path) else each for each in printed]
        values = (*task[:8], json.dumps(to_builtins(task.reasons)), *inline)

        def store(connection: sqlite3.Connection) -> None:
            # Before the row, so that no success is ever on record without its output.
            for link, path in links.items():
                path.parent.mkdir(exist_ok=True)
                link.replace(path)
                for written in (path, path.parent, path.parent.parent):
                    sync(written)
            connection.execute(f"REPLACE INTO tasks VALUES ({', '.join('?' * 11)})", values)

        return self._database.write(store)

    def forget_unsuccessful(self, job: int) -> Future[int]:
        return self._database.change("DELETE FROM tasks WHERE job = ? AND state != 'done'", [job])

    def get(self, job: int, position: int) -> TaskRow | None:
        return next(iter([*self._select("*", "job = ? AND position = ?", job, position)]), None)

    def onwards(self, job: int, position: int = 0) -> Iterator[TaskRow]:
        return self._select("*", "job = ? AND position >= ? ORDER BY position", job, position)

    def without_output(self, job: int) -> Iterator[TaskRow]:
        columns = f"{', '.join(TaskRow._fields[:9])}, x'', x''"
        return self._select(columns, "job = ? ORDER BY position", job)

    def failed(self, job: int, limit: int) -> list[TaskRow]:
        condition = "job = ? AND state = 'failed' ORDER BY position LIMIT ?"
        return list(self._select("*", condition, job, limit))

    def _select(self, columns: str, condition: str, *values: object) -> Iterator[TaskRow]:
        for row in self._database.scan(f"SELECT {columns} FROM tasks WHERE {condition}", values):
            printed = [
                self._file(row[0], row[1], stream) if inline is None else inline
                for stream, inline in zip(STREAMS, row[9:], strict=True)
            ]
            try:
                yield TaskRow._make([*row[:8], read_reasons(row[8]), *printed])
            except ValueError as error:
                raise self._database.damaged(f"a task's record: {error}") from None

    def _file(self, job: int, position: int, stream: str) -> Path:
        return self._database.folder.output / str(job) / f"{position}.{stream}"


def read_reasons(column: Any) -> tuple[Reason, ...]:
    return convert(json.loads(str(column)), tuple[Reason, ...])
