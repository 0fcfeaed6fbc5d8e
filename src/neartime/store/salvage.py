"""Making a sound state from all that can still be read of a damaged one."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

from neartime.model.errors import InputError
from neartime.store.database import empty_database, log_of
from neartime.store.disk import sync, write_private
from neartime.store.folder import StateFolder
from neartime.store.jobs import job_row
from neartime.store.tasks import read_reasons

_PAGE_BYTES: Final = 8192
_PAGE_COUNT: Final = slice(28, 32)  # in the header; zero has SQLite go by the file's size
# More rows than a page holds. Past so many misses in a row, the search takes growing strides.
_SINGLE_STEPS: Final = 2_000
_LAST_ROW: Final = 1 << 40
# If the newest jobs are lost, so are their ids, which clients may still hold.
_IDS_SKIPPED: Final = 1_000_000
# Each table, and what raises `ValueError` on a row that makes no sense.
_TABLES: Final[dict[str, Callable[[Any], object]]] = {
    "jobs": job_row,
    "tasks": lambda row: read_reasons(row[8]),
    "tokens": tuple,
    "learned": tuple,
    "drained": tuple,
}


class Salvaged(NamedTuple):
    original: Path  # the folder in which the damaged files are kept
    rows: dict[str, int]  # by table
    incomplete: list[str]  # tables that have lost rows


def salvage(folder: StateFolder) -> Salvaged:
    database = folder.database
    originals = [path for path in (database, log_of(database)) if path.exists()]
    if not originals:
        raise InputError(f"there is no state in {folder.path} to salvage")
    with folder.held(), tempfile.TemporaryDirectory(dir=folder.path) as work:
        kept = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=folder.path))
        for path in originals:
            sync(Path(shutil.copy2(path, kept)))
            shutil.copy(path, work)
        sound = Path(work, "sound.db")
        write_private(sound, empty_database())
        with (
            closing(_open_leniently(Path(work, database.name))) as source,
            closing(sqlite3.connect(sound)) as target,
            target,
        ):
            incomplete = [table for table in _TABLES if not _copy(table, source, target)]
            _tidy(source, target, lost_jobs="jobs" in incomplete)
            rows = {table: _one(target, f"SELECT count(*) FROM {table}") for table in _TABLES}
            known = {str(id) for (id,) in target.execute("SELECT id FROM jobs")}
        for output in folder.output.glob("*"):
            if output.name not in known:
                output.rename(kept / f"output-of-job-{output.name}")
        for stale in (log_of(database), database.with_name(f"{database.name}-shm")):
            stale.unlink(missing_ok=True)
        sound.replace(database)
        sync(folder.path)
    return Salvaged(kept, rows, incomplete)


def _open_leniently(copy: Path) -> sqlite3.Connection:
    """Every state has the same first page, so a new one mends a lost header or schema."""
    first_page = bytearray(empty_database()[:_PAGE_BYTES])
    first_page[_PAGE_COUNT] = bytes(4)
    copy.touch()
    with copy.open("r+b") as file:
        file.write(first_page)
        # SQLite refuses a schema whose tables would begin past the end of the file.
        file.truncate(max(file.seek(0, 2), len(empty_database())))
    connection = sqlite3.connect(copy)
    connection.execute("PRAGMA writable_schema = ON")  # which also forgives a file cut short
    return connection


def _copy(table: str, source: sqlite3.Connection, target: sqlite3.Connection) -> bool:
    """Returns whether no row was lost."""
    is_whole = True
    for row in _readable_rows(source, table):
        try:
            if row is None:
                raise ValueError("an unreadable row")
            _TABLES[table](row)
            target.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        except (ValueError, sqlite3.IntegrityError):
            is_whole = False
    return is_whole


def _readable_rows(source: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...] | None]:
    """A scan would stop at the first bad page, so each row is sought by itself. None is a miss."""
    query = f"SELECT rowid, * FROM {table} NOT INDEXED WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    wanted, misses = 1, 0
    while wanted < _LAST_ROW:
        try:
            found = source.execute(query, [wanted]).fetchone()
        except (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError):
            misses += 1
            wanted += 1 + misses // _SINGLE_STEPS * (misses // _SINGLE_STEPS + wanted // 1000)
            yield None
            continue
        if found is None:
            return
        wanted, misses = max(wanted, min(found[0], _LAST_ROW)) + 1, 0
        yield found[1:]


def _tidy(source: sqlite3.Connection, target: sqlite3.Connection, lost_jobs: bool) -> None:
    """Drop the tasks of lost jobs, and see that no id is given out twice."""
    last_id = _one(target, "SELECT coalesce(max(id), 0) FROM jobs")
    recorded = None
    with suppress(sqlite3.DatabaseError):
        recorded = _one(source, "SELECT max(seq) FROM sqlite_sequence")
    if isinstance(recorded, int) and last_id <= recorded < _LAST_ROW:
        last_id = recorded
    elif lost_jobs:
        last_id += _IDS_SKIPPED
    target.execute("DELETE FROM tasks WHERE job NOT IN (SELECT id FROM jobs)")
    target.execute("DELETE FROM sqlite_sequence")
    target.execute("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", [last_id])


def _one(connection: sqlite3.Connection, query: str) -> Any:
    return connection.execute(query).fetchone()[0]
