"""What the scheduler tells an attached client of its jobs, and the log that it makes of that."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Final

from msgspec import Struct, msgpack
from msgspec.structs import replace

from neartime.live import messages
from neartime.model.reasons import Verdict
from neartime.model.runlog import RunLog
from neartime.model.targets import Terms
from neartime.report.explain import JobStory

if TYPE_CHECKING:
    from neartime.live.scheduler.records import Guest

MAX_JOBS_EXPLAINED: Final = 1_000
_BATCH_SECONDS: Final = 0.1


class _Item(Struct, array_like=True, tag=True, gc=False):
    """Its times are the scheduler's own."""


class Opened(_Item):
    job: int
    name: str
    terms: Terms
    arrived: float


class Ran(_Item):
    job: int
    stage: str
    index: int
    node: str
    level: int
    outcome: int
    arrived: float
    start: float
    end: float
    fetch: float
    fetched: list[int]  # bytes by level


class Closed(_Item):
    job: int
    verdict: Verdict
    outcome: int
    end: float
    story: JobStory


_decoder: Final = msgpack.Decoder(tuple[float, list[Opened | Ran | Closed]])


class Subscriber:
    """An attached client, on the scheduler."""

    def __init__(self, guest: Guest, classes: dict[str, Terms], lends: bool) -> None:
        self.guest = guest
        self.classes = classes
        self.lends = lends
        self.gone = False
        self._unsent: list[_Item] = []

    def tell(self, item: _Item) -> None:
        if self.gone:
            return
        if not self._unsent:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)
        self._unsent.append(item)

    def flush(self) -> None:
        if self._unsent:
            self.guest.send(messages.News(msgpack.encode((self.guest.origin, self._unsent))))
            self._unsent = []


class Journal:
    """The client's side."""

    def __init__(self, log: RunLog) -> None:
        self.log = log
        self.unfinished: dict[int, tuple[int, Opened]] = {}  # with the row in the log
        self.stories: dict[int, JobStory] = {}  # of the latest finished jobs
        self._origin = 0.0

    def hear(self, packed: bytes) -> None:
        self._origin, items = _decoder.decode(packed)
        for item in items:
            match item:
                case Opened():
                    row = self.log.add_job(item.name, item.terms, item.arrived - self._origin)
                    self.unfinished[item.job] = (row, item)
                case Ran():
                    self._add_stretch(item)
                case Closed():
                    self._close(item)

    def latest(self, name: str | None) -> int | None:
        """The last job to have arrived, of those with that name if one is given."""
        names = {job: story.job for job, story in self.stories.copy().items()}
        names |= {job: opened.name for job, (_, opened) in self.unfinished.copy().items()}
        return max((job for job in names if name in (None, names[job])), default=None)

    def on_own_clock(self, story: JobStory) -> JobStory:
        tasks = (
            replace(task, reasons=tuple(replace(r, at=r.at - self._origin) for r in task.reasons))
            for task in story.tasks
        )
        return replace(story, tasks=tuple(tasks))

    def _add_stretch(self, ran: Ran) -> None:
        origin = self._origin
        self.log.add_stretch(
            self.unfinished[ran.job][0], ran.stage, ran.index, ran.node, ran.level, ran.outcome,
            ran.arrived - origin, ran.start - origin, ran.end - origin, ran.fetch,
        )  # fmt: skip
        for level, size in enumerate(ran.fetched):
            self.log.fetched_bytes[level] += size

    def _close(self, closed: Closed) -> None:
        self.stories[closed.job] = closed.story
        if len(self.stories) > MAX_JOBS_EXPLAINED:
            del self.stories[next(iter(self.stories))]
        row, _ = self.unfinished.pop(closed.job)
        self.log.end_job(row, closed.verdict, closed.outcome, closed.end - self._origin)
