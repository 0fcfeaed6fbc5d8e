"""What the scheduler keeps of a session, its jobs, and the Dask tasks that carry their work."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from neartime.core.state import Job, Task
from neartime.live.messages import Ready, ToSession
from neartime.live.scheduler.roster import Member
from neartime.model.work import Needs


class Guest:
    """A session. Its ids are the keys here, and its clock starts at `origin`."""

    def __init__(self, send: Callable[[ToSession], None], origin: float) -> None:
        self.send = send
        self.origin = origin
        self.jobs: dict[int, GuestJob] = {}
        self.errands: dict[int, Errand] = {}


class GuestJob:
    def __init__(self, guest: Guest, id: int, job: Job) -> None:
        self.guest = guest
        self.id = id
        self.job = job
        self.stages: dict[str, Stage] = {}
        self.errands = 0
        self.closing = False  # it closes with its last errand


class Stage:
    def __init__(self, id: int, job: GuestJob, name: str, needs: Needs, work: bytes) -> None:
        self.id = id
        self.job = job
        self.name = name
        self.needs = needs
        self.work = work
        self.known_to: set[Member] = set()
        # For bundling: recent seconds per task, and errands by holder ("" for none), oldest first.
        self.seconds = 0.0
        self.finished = 0
        self.lines: dict[str, deque[Errand]] = {}


class Errand:
    """One attempt of a session's."""

    __slots__ = ("cancelled", "ready", "stage", "task", "trip")

    def __init__(self, stage: Stage, ready: Ready, task: Task) -> None:
        self.stage = stage
        self.ready = ready
        self.task = task
        self.trip: Trip | None = None
        self.cancelled = False


class Trip:
    """One Dask task. To the core it is `seat`, which stands for each of its errands in turn."""

    def __init__(self, id: int, member: Member, first: Errand) -> None:
        self.id = id
        self.key = ""  # once it is in Dask
        self.member = member
        self.seat = first.task
        self.stage = first.stage
        self.errands = [first]
        self.paused_rows: list[tuple[float, float]] = []  # not yet known to be whose
        self.shared_out_to = 0.0  # slot time before this has gone to errands that have ended
        self.last_row = (0.0, 0.0, 0.0)  # start, end and seconds of fetching
        self.value: bytes | None = None
