"""Which tiny tasks share a Dask task, and how their time on the slot is told apart afterwards."""

from collections import deque
from collections.abc import Iterator
from typing import Final

from neartime.core.scheduler import Core
from neartime.core.state import NEW, WAITING
from neartime.live.scheduler.records import Errand, Stage, Trip
from neartime.model.levels import LOCAL

# A bundle is filled to last about this long, and gives back what it has not begun after twice that.
_SECONDS: Final = 0.1
_SHARE_OF_TARGET: Final = 0.02
_UNPAUSABLE_SECONDS: Final = 0.004  # urgent work may have to wait it out
_MAX_TASKS: Final = 1_000
_MAX_BYTES: Final = 4 << 20
_TRUST: Final = 4  # tasks in a bundle for each of the stage's that has been timed
_MEMORY_TASKS: Final = 50


def line_up(errand: Errand, by_locality: bool, first: bool = False) -> None:
    """Let a waiting errand be taken along. Without `by_locality`, only if any node will do."""
    if errand.ready.alone:
        return
    inputs = errand.ready.inputs
    holders = next((item.holders for item in inputs if item.holders), ()) if inputs else ()
    if holders and not by_locality:
        return
    lines = errand.stage.lines
    for holder in holders or ("",):
        if holder not in lines:
            lines[holder] = deque()
        line = lines[holder]
        while line and line[0].task.state != WAITING and line[0].task.state != NEW:
            line.popleft()
        if first:
            line.appendleft(errand)
        else:
            line.append(errand)


def learn(stage: Stage, seconds: float) -> None:
    stage.finished += 1
    stage.seconds += (seconds - stage.seconds) / min(stage.finished, _MEMORY_TASKS)


def fill(trip: Trip, core: Core) -> float:
    """Add waiting errands that are at home on the trip's node. Returns its time limit."""
    seat, stage = trip.seat, trip.stage
    pausable = seat.pausable and core.pauses and core.policy.honours_targets()
    seconds = min(_SECONDS if pausable else _UNPAUSABLE_SECONDS, seat.job.limit * _SHARE_OF_TARGET)
    worker = seat.worker
    if trip.errands[0].ready.alone or seat.level != LOCAL or worker is None:
        return seconds
    wanted = min(
        _MAX_TASKS,
        _TRUST * stage.finished,
        seconds / max(stage.seconds, 1e-6),
        # Bundles shrink towards the job's end, so that all slots finish together.
        seat.job.waiting * seat.slots / (2 * max(core.cluster.slots, 1)),
    )
    room = _MAX_BYTES
    for line in (stage.lines.get(worker.name), stage.lines.get("")):
        while line and len(trip.errands) + 1 <= wanted and room > 0:
            errand = line.popleft()
            if errand.task.state == WAITING and errand.task.level_at(worker) == LOCAL:
                core.withdraw(core.now, errand.task)
                errand.trip = trip
                trip.errands.append(errand)
                room -= len(errand.ready.item)
    return 2 * seconds


def share_out(
    rows: list[tuple[float, float]], seconds: list[float]
) -> Iterator[list[tuple[float, float]]]:
    """Cut a slot's rows among the tasks that ran in turn, in proportion to their seconds."""
    scale = sum(end - start for start, end in rows) / max(sum(seconds), 1e-9)
    position = 0
    start, end = rows[0]
    for own in seconds:
        left = own * scale
        pieces = []
        while left > end - start and position + 1 < len(rows):
            pieces.append((start, end))
            left -= end - start
            position += 1
            start, end = rows[position]
        stop = min(start + left, end)
        pieces.append((start, stop))
        start = stop
        yield pieces
