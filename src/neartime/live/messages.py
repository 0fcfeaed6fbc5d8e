"""What sessions, the scheduler and workers tell each other. Messages travel in batches.

Between a session and the scheduler, ids and times are the session's own.
"""

from msgspec import Struct

from neartime.live.policy_text import PolicyText
from neartime.model.outline import Step
from neartime.model.reasons import Reason, Verdict
from neartime.model.targets import Terms
from neartime.model.topology import Node, Topology
from neartime.model.work import Input, Needs


class _Message(Struct, array_like=True, tag=True, gc=False):
    pass


# From a session to the scheduler.


class Join(_Message):
    """No policy, or an empty topology, accepts the one in force."""

    policy: PolicyText | None
    topology: Topology
    reserves: dict[str, int]


class OpenJob(_Message):
    job: int
    name: str
    terms: Terms
    size: int
    arrived: float
    outline: tuple[Step, ...]


class OpenStage(_Message):
    job: int
    stage: str
    needs: Needs
    work: bytes


class Ready(Struct, array_like=True, gc=False):
    attempt: int
    job: int
    stage: str
    index: int
    inputs: tuple[Input, ...]
    arrived: float
    due: float
    avoid: str
    alone: bool  # never bundle it
    item: bytes


class Submit(_Message):
    attempts: list[Ready]


class Cancel(_Message):
    attempt: int


class CloseJob(_Message):
    job: int


class Ask(_Message):
    """Run one of `scheduler.requests`, and send an `Answer`."""

    id: int
    call: bytes


class Leave(_Message):
    """The scheduler closes the link once it has let go of the session, and maybe the cluster."""


ToScheduler = OpenJob | OpenStage | Submit | Cancel | CloseJob | Ask | Leave


# From the scheduler to a session.


class Members(_Message):
    """The first message to a session that is let in, and then sent on every change."""

    policy: str
    topology: Topology
    nodes: list[Node]
    warnings: list[str]


class Dismissed(_Message):
    why: str


class Judged(_Message):
    job: int
    verdict: Verdict


class Started(_Message):
    """Or resumed."""

    attempt: int
    node: str
    level: int
    at: float


class Stretch(_Message):
    """A row of the runs table."""

    attempt: int
    node: str
    level: int
    outcome: int
    start: float
    end: float
    fetch: float


class Ended(_Message):
    attempt: int
    outcome: int
    cause: str
    last: Stretch | None  # none if it never started
    value: bytes | None  # none if no result came from the node
    story: list[Reason] | None


class Used(_Message):
    job: int
    stage: str
    fetched: list[int]  # bytes by level
    peak_memory: int


class Answer(_Message):
    id: int
    packed: bytes


class News(_Message):
    """Of an attached client's jobs; see `steering.news`."""

    packed: bytes


ToSession = News | Members | Dismissed | Judged | Started | Stretch | Ended | Used | Answer


# From the scheduler to a worker. A trip is one Dask task, which carries one task or a bundle.


class Peers(_Message):
    own_name: str
    joined: list[tuple[Node, str]]  # with their addresses
    left: list[str]


class Learn(_Message):
    stage: int
    work: bytes


class Forget(_Message):
    stage: int


class Expect(_Message):
    """Comes just ahead of the Dask task, so that a pause can't arrive before its trip."""

    trip: int
    stage: int
    slots: int
    seconds: float  # after which a bundle gives back the tasks that it has not begun


class Pause(_Message):
    trip: int


class Resume(_Message):
    trip: int


class Stop(_Message):
    trip: int


class Cut(_Message):
    """Begin no more of a bundle's tasks."""

    trip: int


ToWorker = Peers | Learn | Forget | Expect | Pause | Resume | Stop | Cut


# From a worker to the scheduler.


class Hello(_Message):
    version: str
    host: str
    location: str
    memory: int
    can_pause: bool


class Goodbye(_Message):
    """Its tasks are stopped, and its files removed."""


class Finished(Struct, array_like=True, gc=False):
    outcome: int
    cause: str
    value: bytes
    seconds: float
    fetch: float


class Report(_Message):
    """A trip's tasks that have finished since the last report, in order.

    With `running_for`, the next one is still running. Any others are given back.
    """

    trip: int
    finished: list[Finished]
    running_for: float | None
    fetched: list[int]
    peak_memory: int


class Copied(_Message):
    name: str
    held: bool


class Pressure(_Message):
    short_of_memory: bool


FromWorker = Hello | Goodbye | Report | Copied | Pressure
