"""What the service tells its clients. Times are seconds since 1970."""

from dataclasses import dataclass
from typing import Literal

JobState = Literal["scheduled", "waiting", "running", "done", "failed", "cancelled", "refused"]


@dataclass(frozen=True)
class Job:
    id: int
    name: str
    owner: str
    state: JobState
    job_class: str
    targets: list[str]
    promise: str  # "none", "promised", "at risk" or "impossible"
    verdict: str  # the promise and its grounds, in words
    size: int  # tasks
    tasks: dict[str, int]  # how many are running, done, failed, skipped and cancelled
    submitted: float
    ended: float | None
    seconds: float  # from its start to its end, or to now
    late: bool  # it has overrun its tightest target
    cause: str  # what ended it, if its tasks did not


@dataclass(frozen=True)
class Submitted:
    jobs: list[Job]
    repeated: bool  # the key was known, so these are the jobs that it made before


@dataclass(frozen=True)
class JobPage:
    jobs: list[Job]  # newest first
    before: int | None  # gives the next page


@dataclass(frozen=True)
class Failure:
    stage: str
    task: int
    node: str
    cause: str
    stderr: str  # its end


@dataclass(frozen=True)
class Output:
    """A piece of what one task printed."""

    stage: str
    task: int
    stream: Literal["stdout", "stderr"]
    base64: str


@dataclass(frozen=True)
class OutputPage:
    pieces: list[Output]
    cursor: str | None  # gives the next page


@dataclass(frozen=True)
class NodeLoad:
    name: str
    rack: str
    slots: int
    busy: int  # slots
    paused: int  # tasks
    draining: bool
    short_of_memory: bool
