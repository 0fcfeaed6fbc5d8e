"""Jobs put straight into a store."""

from msgspec.structs import replace

from neartime.store.jobs import JobRow, Jobs
from neartime.store.tasks import TaskRow, Tasks


def add_job(database, ended=None, printed=b"out"):
    row = JobRow(0, "job", "owner", None, "", "", (), {"main": 1}, 0.0, 0.0)
    (row,) = Jobs(database).add([(row, b"recipe")]).result()
    Tasks(database).add(TaskRow(row.id, 0, "main", 0, "done", "", "n", 0, (), printed, b""))
    if ended is not None:
        size = len(printed if isinstance(printed, bytes) else printed.read_bytes())
        Jobs(database).end(replace(row, state="done", ended=ended, printed=size))
    database.write(lambda _: None).result()
    return row.id


def ids(database):
    return sorted(row.id for row in Jobs(database).latest(10**6))
