"""What the core keeps track of. Policies read these objects; only the core changes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from neartime.model.levels import LOCAL, RACK, REMOTE, ZONE
from neartime.model.outline import Step
from neartime.model.reasons import Reason
from neartime.model.targets import Terms
from neartime.model.topology import Node
from neartime.model.work import Input, Needs

if TYPE_CHECKING:
    from neartime.core.backlog import Claim

NEVER: Final = float("inf")
UNLIMITED: Final = 1 << 60
TOKEN_SLACK_SECONDS: Final = 1e-3

# A task's states. It moves down this list, and back and forth between running and paused.
NEW: Final = 0
STRANDED: Final = 1  # no worker can run it yet, so no policy has seen it
WAITING: Final = 2
RUNNING: Final = 3
SUSPENDED: Final = 4
ENDED: Final = 5


class Place:
    """A rack, a zone or the whole cluster."""

    def __init__(self, name: str, level: int, index: int) -> None:
        self.name = name
        self.level = level
        self.index = index
        self.workers: list[Worker] = []
        self.slots = 0
        self.idle: list[Worker] = []  # those with a free slot, in no order


class Worker:
    """A node and its slots."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.name = node.name
        self.slots = node.slots or 1
        self.free = self.slots
        self.memory = node.memory or UNLIMITED
        self.free_memory = self.memory  # less what running and paused tasks declared
        self.short_of_memory = False  # as measured on the machine
        self.running: list[Task] = []
        self.paused: list[Task] = []
        self.draining = False  # it still serves its files, but takes no work
        self.index = -1  # in `Cluster.workers`; -1 while it takes no work
        self.rack = -1  # the index of its place; -1 if it has none
        self.zone = -1
        self.places: list[Place] = []  # nearest first
        self.idle_positions: list[int] = []  # in each place's `idle`, while it has a free slot

    def distance(self, holders: list[Worker]) -> int:
        """The level of the nearest of `holders`."""
        level = REMOTE
        for holder in holders:
            if holder is self:
                return LOCAL
            if holder.rack == self.rack and self.rack >= 0:
                level = RACK
            elif level == REMOTE and holder.zone == self.zone and self.zone >= 0:
                level = ZONE
        return level


class Lane:
    """Jobs whose targets are within a factor of two. Best effort is the last lane."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.jobs = 0
        self.held = 0  # slots of running and paused tasks
        self.pausable: list[Task] = []  # running tasks that allow a pause, in no order


class Owner:
    """A person or client whose jobs share the cluster as one."""

    def __init__(self, index: int, share: float) -> None:
        self.index = index
        self.share = share
        self.jobs = 0
        self.held = 0

    def usage(self) -> float:
        return self.held / self.share


class Kind:
    """What has been learned about one kind of task."""

    def __init__(self, seconds: float, slowdowns: list[float]) -> None:
        self.seconds = seconds  # at local speed; a guess until `finished` is above zero
        self.slowdowns = slowdowns  # by level
        self.finished = 0
        self.finished_at = [0, 0, 0, 0]
        self.fetching = [0.0, 0.0, 0.0, 0.0]  # mean seconds by level
        self.working = [0.0, 0.0, 0.0, 0.0]


# What a job or task refers to before the core has taken it in.
_NO_LANE: Final = Lane(0)
_NO_OWNER: Final = Owner(0, 1.0)
_NO_KIND: Final = Kind(1.0, [1.0, 1.0, 1.0, 1.0])
_NO_WORKERS: Final[list[Worker]] = []


class Job:
    def __init__(self, id: int, name: str, terms: Terms, size: int, arrived: float) -> None:
        self.id = id
        self.name = name
        self.terms = terms
        self.has_targets = bool(terms.targets)
        self.size = size  # tasks in all its stages
        self.arrived = arrived
        self.limit = NEVER  # seconds of its tightest target; never if it runs as best effort
        # Whoever opens a job with a target sets this first. Admission works out the rest.
        self.outline: tuple[Step, ...] = ()
        self.claim: Claim | None = None
        self.promised = False
        self.refused = False
        self.lane = _NO_LANE
        self.owner = _NO_OWNER
        self.waiting = 0
        self.held = 0  # slots of running and paused tasks
        # The policy's own notes: when it last had its fair share, and last started a task.
        self.fed_at = arrived
        self.served_at = arrived


class Part:
    """One of a task's several inputs, and its share of the bytes."""

    def __init__(self, holders: list[Worker], size: int, weight: float) -> None:
        self.holders = holders
        self.size = size
        self.weight = weight


class Task:
    """One attempt at a piece of work that is ready to run."""

    def __init__(
        self,
        id: int,
        job: Job,
        stage: str,
        index: int,
        needs: Needs,
        inputs: tuple[Input, ...],
        arrived: float,
        due: float,
    ) -> None:
        self.id = id
        self.job = job
        self.stage = stage
        self.index = index
        self.needs = needs
        self.inputs = inputs
        self.arrived = arrived
        self.due = due  # when its budget runs out; never for best effort
        self.longest = 0.0  # if its job is promised: the seconds that it must be allowed
        self.avoid = ""  # the name of a worker that must not run it
        self.only: frozenset[str] | None = None  # the names of the only workers that may
        self.patience = NEVER  # the longest that a nearer slot can be worth waiting for
        # A unique place in its job's own order, in place of its age; -1 if the job has none.
        self.order = -1
        self.priority = 0.0  # with an order: among its owner's tasks, the highest goes first
        # It gives way by lending its slot while it runs on, as a thread must, not by pausing.
        self.lends = False
        self.slots = needs.slots
        self.memory = needs.memory
        self.pausable = needs.pausable
        self.given_estimate = needs.estimate
        self.max_level = needs.max_level
        self.kind = _NO_KIND
        self.state = NEW

        self.holders = _NO_WORKERS  # of its heaviest input; empty if it is local everywhere
        self.parts: list[Part] | None = None  # only with several inputs
        self.homes = _NO_WORKERS  # where it runs fastest; empty if no worker is better than another
        self.reach = REMOTE  # the widest place around its homes in which any worker may run it

        self.worker: Worker | None = None
        self.level = LOCAL
        self.since = 0.0  # when it last started, paused or resumed
        self.ran = 0.0  # seconds on a slot before that
        self.stopping = False
        self.turn_ends = 0.0  # nothing may pause it before then
        self.owed_turn = False
        self.lane_position = -1
        self.story: list[Reason] | None = None

        # The policy's own notes.
        self.mark = 0

    def estimate(self) -> float:
        """Expected seconds at local speed."""
        return self.given_estimate or self.kind.seconds

    def is_guess(self) -> bool:
        """Whether the estimate rests on nothing yet."""
        return not self.given_estimate and not self.kind.finished

    def level_at(self, worker: Worker) -> int:
        """The level of the farthest input."""
        parts = self.parts
        if parts is None:
            return worker.distance(self.holders) if self.holders else LOCAL
        level = LOCAL
        for part in parts:
            level = max(level, worker.distance(part.holders))
        return level

    def slowdown_at(self, worker: Worker) -> float:
        """How many times longer it should take there than with all its inputs at hand."""
        slowdowns = self.kind.slowdowns
        parts = self.parts
        if parts is None:
            return slowdowns[self.level_at(worker)]
        slowdown = 0.0
        for part in parts:
            slowdown += part.weight * slowdowns[worker.distance(part.holders)]
        return slowdown

    def allowed_on(self, worker: Worker) -> bool:
        """Whether it could run there, were the worker empty."""
        return (
            worker.index >= 0
            and self.slots <= worker.slots
            and self.memory <= worker.memory
            and (self.max_level == REMOTE or self.level_at(worker) <= self.max_level)
            and (not self.avoid or self.avoid != worker.name)
            and (self.only is None or worker.name in self.only)
        )

    def fits(self, worker: Worker) -> bool:
        """Whether it could start there now."""
        return (
            self.slots <= worker.free
            and self.memory <= worker.free_memory
            and self.allowed_on(worker)
        )

    def seconds_run(self, now: float) -> float:
        running = self.state == RUNNING or (self.lends and self.state == SUSPENDED)
        return self.ran + now - self.since if running else self.ran

    def slack(self, now: float) -> float:
        """How long it can still wait, or stay paused, and end within its budget."""
        if self.job.limit == NEVER:
            return NEVER
        expected = self.estimate() * self.kind.slowdowns[self.level]
        ran = self.seconds_run(now)
        slack = self.due - now - max(expected - ran, 0.0)
        if not self.job.promised or slack <= 0.0:
            return slack
        # A promise must hold for a slow task too. But one that will probably still end in time
        # keeps a token of slack, or it would count as late.
        cautious = self.due - now - max(max(expected, self.longest) - ran, 0.0)
        return max(cautious, TOKEN_SLACK_SECONDS * slack / self.job.limit)

    def label(self) -> str:
        return f"{self.job.name}/{self.stage}/{self.index}"
