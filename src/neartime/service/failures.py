"""A job's first few failures, each with the end of its standard error."""

from typing import Final

from neartime.service.views import Failure
from neartime.store.printed import tail
from neartime.store.tasks import TaskRow, Tasks

_FAILURES_TOLD: Final = 20
_STDERR_TOLD_BYTES: Final = 2_000


def first_failures(tasks: Tasks, id: int) -> list[Failure]:
    """Blocks."""
    return [
        Failure(row.stage, row.task, row.node, row.cause, _last_words(row))
        for row in tasks.failed(id, _FAILURES_TOLD)
    ]


def _last_words(row: TaskRow) -> str:
    try:
        return tail(row.stderr, _STDERR_TOLD_BYTES).decode(errors="replace")
    except FileNotFoundError:  # the cause is worth telling without them
        return ""
