"""Keeping the scheduler's learned times in the store."""

from msgspec import DecodeError, json

from neartime.core.estimates import MAX_KINDS
from neartime.live.scheduler import lessons
from neartime.live.session import Session
from neartime.model.work import Needs
from neartime.store.cluster import ClusterNotes


async def restore_lessons(session: Session, notes: ClusterNotes) -> None:
    known = []
    for text in notes.lessons():
        try:
            known.append(json.decode(text, type=lessons.Lesson))
        except DecodeError:
            continue  # it will be learned again
    await session.ask(lessons.teach, known)


async def save_lessons(session: Session, notes: ClusterNotes, stages: list[Needs]) -> None:
    by_kind = {
        lesson.kind + (" in estimates" if lesson.estimated else ""): json.encode(lesson).decode()
        for lesson in await session.ask(lessons.recite, stages)
    }
    notes.save_lessons(by_kind, MAX_KINDS)
