"""Which ended jobs and logs are let go, so that the state stops growing."""

from collections.abc import Iterator
from itertools import islice
from typing import Final, NamedTuple

from neartime.store.database import Database
from neartime.store.jobs import Jobs

# Whatever the rule, those who wait for a job get this long to see how it ended.
GRACE_SECONDS: Final = 60.0
# Submissions share the writer, and must not wait behind one long deletion.
_JOBS_AT_ONCE: Final = 100


class Keep(NamedTuple):
    seconds: float  # since a job ended
    jobs: int  # that have ended
    output_bytes: int  # of those jobs


def prune(database: Database, keep: Keep, now: float) -> int:
    """Those that ended first go first. Blocks, and returns the number of jobs removed."""
    jobs = Jobs(database)
    cutoff = now - keep.seconds
    newest_first = "FROM jobs WHERE ended IS NOT NULL ORDER BY ended DESC"
    for (ended,) in database.read(f"SELECT ended {newest_first} LIMIT 1 OFFSET ?", [keep.jobs]):
        cutoff = max(cutoff, ended)
    cutoff = min(cutoff, now - GRACE_SECONDS)
    old = [id for (id,) in database.read("SELECT id FROM jobs WHERE ended <= ?", [cutoff])]
    for batch in _batches(old):
        jobs.forget(batch).result()

    with_output = "FROM jobs WHERE ended IS NOT NULL AND printed > 0"
    ((total,),) = database.read(f"SELECT total(printed) {with_output}")
    emptied = []
    if total > keep.output_bytes:
        oldest_first = f"SELECT id, printed {with_output} AND ended <= ? ORDER BY ended"
        for id, printed in database.read(oldest_first, [now - GRACE_SECONDS]):
            if total > keep.output_bytes:
                emptied.append(id)
                total -= printed
    for batch in _batches(emptied):
        jobs.forget_output(batch).result()
    return len(old)


def _batches(ids: list[int]) -> Iterator[list[int]]:
    rest = iter(ids)
    return iter(lambda: list(islice(rest, _JOBS_AT_ONCE)), [])
