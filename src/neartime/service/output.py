"""A job's output a page at a time, in the order of its tasks, the running ones included."""

import time
from base64 import b64encode
from contextlib import suppress
from http import HTTPStatus
from typing import Final, Literal, NamedTuple

from neartime.live.commands.job import Printed
from neartime.live.commands.plan import TaskKey
from neartime.service.active import ActiveJob
from neartime.service.errors import Refusal
from neartime.service.service import Service
from neartime.service.views import Output, OutputPage
from neartime.store.jobs import PRUNED, JobRow
from neartime.store.printed import excerpt
from neartime.store.tasks import Tasks

PAGE_BYTES: Final = 2 << 20
CURSOR: Final = r"^[0-9]{1,15}(\.[0-9]{1,15}){3}$"
_PAGE_TASKS: Final = 5_000
_POLL_SECONDS: Final = 0.2


class Cursor(NamedTuple):
    """The first task that is not yet told whole, and how far one of its attempts has been."""

    position: int = 0
    attempt: int = 0
    stdout: int = 0
    stderr: int = 0

    def __str__(self) -> str:
        return ".".join(map(str, self))


class Piece(NamedTuple):
    task: TaskKey
    stream: Literal["stdout", "stderr"]
    data: bytes


async def output_page(service: Service, id: int, text: str, wait: float | None) -> OutputPage:
    """With `wait`, no task is passed over, and the reply waits so long for something new."""
    cursor: Cursor | None = Cursor(*map(int, text.split(".")))
    deadline = time.monotonic() + (wait or 0.0)
    pieces: list[Piece] = []
    while cursor is not None and not pieces:
        pieces, cursor = await read_output(service, id, cursor, wait is not None, PAGE_BYTES)
        if time.monotonic() >= deadline or service.is_stopping:
            break
        if not pieces:
            await service.wait(id, _POLL_SECONDS)
    outputs = [Output(*p.task, p.stream, b64encode(p.data).decode()) for p in pieces]
    return OutputPage(outputs, cursor and str(cursor))


async def read_output(
    service: Service, id: int, cursor: Cursor, in_order: bool, room: int
) -> tuple[list[Piece], Cursor | None]:
    """About `room` bytes, and where to go on from, unless that was all."""
    job, active = service.find(id), service.active.get(id)
    if job.printed == PRUNED:
        raise Refusal(HTTPStatus.GONE, f"the output of job {id} has been pruned")
    started = {active.journal.positions.of(task): task for task in active.nodes} if active else {}
    running = sorted(position for position in started if position >= cursor.position)
    if active:
        await service.flush()  # so every task that had ended by now is in the store
    is_gapless = in_order and active is not None
    until = running[0] + 1 if running else job.size
    pieces, cursor, is_full = await service.in_thread(
        _stored, service.tasks, job, cursor, until, is_gapless, room
    )
    if is_full:
        return pieces, cursor
    if active and running and cursor.position <= running[0]:
        if cursor.position < running[0] and is_gapless:
            return pieces, cursor
        cursor = cursor if cursor.position == running[0] else Cursor(running[0])
        latest, cursor = await _live(active, started[running[0]], cursor, room)
        is_cut = any(len(piece.data) == room for piece in latest)
        has_more = in_order or is_cut or started[running[0]] not in active.nodes
        return pieces + latest, cursor if has_more else Cursor(cursor.position + 1)
    return pieces, cursor if is_gapless or until < job.size else None


def _stored(
    tasks: Tasks, job: JobRow, cursor: Cursor, until: int, is_gapless: bool, room: int
) -> tuple[list[Piece], Cursor, bool]:
    """With whether the page is full."""
    pieces: list[Piece] = []
    for number, row in enumerate(tasks.onwards(job.id, cursor.position)):
        if row.position >= until or (is_gapless and row.position > cursor.position):
            break
        if (row.position, row.attempt) != cursor[:2]:
            cursor = Cursor(row.position, row.attempt)
        stdout = _kept(row.stdout, cursor.stdout, room)
        stderr = _kept(row.stderr, cursor.stderr, room - len(stdout))
        room -= len(stdout) + len(stderr)
        told, cursor = _advance((row.stage, row.task), cursor, stdout, stderr)
        pieces += told
        if room == 0 or number == _PAGE_TASKS:
            return pieces, cursor, True
        cursor = Cursor(row.position + 1)
    return pieces, cursor, False


async def _live(
    job: ActiveJob, task: TaskKey, cursor: Cursor, room: int
) -> tuple[list[Piece], Cursor]:
    node = job.nodes.get(task)
    if node is not None and job.commands is not None:
        with suppress(ConnectionError):
            attempt, stdout, stderr = await job.commands.printed_so_far(
                task, node, cursor.attempt, (cursor.stdout, cursor.stderr), room
            )
            cursor = cursor if attempt == cursor.attempt else Cursor(cursor.position, attempt)
            return _advance(task, cursor, stdout, stderr)
    return [], cursor


def _advance(
    task: TaskKey, cursor: Cursor, stdout: bytes, stderr: bytes
) -> tuple[list[Piece], Cursor]:
    pieces = [Piece(task, "stdout", stdout), Piece(task, "stderr", stderr)]
    moved = cursor._replace(stdout=cursor.stdout + len(stdout), stderr=cursor.stderr + len(stderr))
    return [piece for piece in pieces if piece.data], moved


def _kept(printed: Printed, offset: int, size: int) -> bytes:
    try:
        return excerpt(printed, offset, size)
    except FileNotFoundError:
        raise Refusal(HTTPStatus.GONE, "some of the job's output has been removed") from None
