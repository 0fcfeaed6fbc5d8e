"""Requests that carry what the core has learned from one life of a scheduler to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from neartime.live.scheduler.records import Guest
from neartime.model.work import Needs

if TYPE_CHECKING:
    from neartime.live.scheduler.plugin import Steering


class Lesson(Struct, frozen=True):
    """All that is known of one kind of task. It is stored, so its fields are part of the format."""

    kind: str
    estimated: bool  # whether `recent` is in multiples of the user's estimates, not in seconds
    recent: list[float]
    seconds: float
    finished: int
    # By level.
    slowdowns: list[float]
    finished_at: list[int]
    fetching: list[float]
    working: list[float]


async def recite(steering: Steering, guest: Guest, stages: list[Needs]) -> list[Lesson]:
    core = steering.host.core
    lessons = []
    for needs in stages:
        kind = core.estimates.kinds.get(needs.kind)
        if kind is not None and kind.finished:
            lesson = Lesson(
                needs.kind, needs.estimate > 0, core.admission.history.of(needs).recent,
                kind.seconds, kind.finished, kind.slowdowns, kind.finished_at, kind.fetching,
                kind.working,
            )  # fmt: skip
            lessons.append(lesson)
    return lessons


async def teach(steering: Steering, guest: Guest, lessons: list[Lesson]) -> None:
    """A scheduler that has lived on meanwhile keeps what it knows."""
    core = steering.host.core
    for lesson in lessons:
        kind = core.estimates.kind(lesson.kind)
        if kind.finished < lesson.finished:
            kind.seconds, kind.finished = lesson.seconds, lesson.finished
            kind.slowdowns, kind.finished_at = lesson.slowdowns, lesson.finished_at
            kind.fetching, kind.working = lesson.fetching, lesson.working
        durations = core.admission.history.of(Needs(lesson.kind, estimate=float(lesson.estimated)))
        for duration in lesson.recent if durations.count == 0 else ():
            durations.add(duration)
