"""The state of a submitted job, of its stages, and of each attempt at a task."""

from __future__ import annotations

from typing import Final

from neartime.core.state import NEVER, Job, Task
from neartime.model.reasons import NO_TARGET, Verdict
from neartime.model.runlog import UNFINISHED
from neartime.model.work import Input, JobSpec, StageSpec, TaskSpec

# A task's state is one of these two, or else its outcome from `model.runlog`.
BLOCKED: Final = 16
READY: Final = 17
_ONE_BLOCKED: Final = bytearray([BLOCKED])


class JobRun(Job):
    def __init__(self, id: int, spec: JobSpec, size: int, arrived: float) -> None:
        super().__init__(id, spec.name, spec.terms, size, arrived)
        self.spec = spec
        self.stages: list[StageRun] = []  # in the spec's order
        self.verdict: Verdict = NO_TARGET
        self.deadline = NEVER  # of its tightest target
        self.remade = 0  # lost outputs that have been made again
        self.unsettled = size
        self.failures = 0
        self.cancelled = False
        self.outcome = UNFINISHED
        self.end = arrived
        # Tasks that one more loss would fail, with their arrivals. They run one at a time, so that
        # a task that kills its node doesn't take its neighbours' last chance too.
        self.suspects: list[tuple[StageRun, int, float]] | None = None
        self.on_trial: Attempt | None = None


class StageRun:
    def __init__(self, job: JobRun, spec: StageSpec) -> None:
        self.job = job
        self.spec = spec
        self.name = spec.name
        self.tasks = spec.tasks
        self.size = len(self.tasks)
        self.states = _ONE_BLOCKED * self.size
        self.unsettled = self.size
        self.succeeded = 0
        self.opened_at = -1.0  # when every stage in `after` had succeeded
        self.released = 0  # tasks before this one have been looked at for release
        self.attempts: dict[int, Attempt] = {}  # those that the core has, by their id
        self.links: Links | None = None  # only in a job of several stages
        self.needs = spec.needs
        self.repeatable = self.needs.repeatable
        self.timed = self.repeatable  # whether the ledger has a use for its tasks' times
        self.setbacks: dict[int, Setbacks] | None = None  # by task
        self._by_task: dict[int, list[Attempt]] | None = None  # only once it has been asked for

    def add(self, attempt: Attempt) -> None:
        self.attempts[attempt.id] = attempt
        if self._by_task is not None:
            self._by_task.setdefault(attempt.index, []).append(attempt)

    def remove(self, attempt: Attempt) -> bool:
        """Whether it was still there."""
        if self.attempts.pop(attempt.id, None) is None:
            return False
        if self._by_task is not None:
            self._by_task[attempt.index].remove(attempt)
            if not self._by_task[attempt.index]:
                del self._by_task[attempt.index]
        return True

    def attempts_at(self, index: int) -> list[Attempt]:
        if self._by_task is None:
            self._by_task = {}
            for attempt in list(self.attempts.values()):
                self.add(attempt)
        return self._by_task.get(index, [])

    def setbacks_of(self, index: int) -> Setbacks:
        if self.setbacks is None:
            self.setbacks = {}
        return self.setbacks.setdefault(index, Setbacks())


class Links:
    """How a stage hangs together with the others, and what its tasks left for them."""

    def __init__(self) -> None:
        self.after: list[StageRun] = []
        self.follows: StageRun | None = None
        self.dependants: list[StageRun] = []
        self.followers: list[StageRun] = []
        self.awaited = 0  # stages in `after` that have not succeeded yet
        self.outputs: dict[int, tuple[Input, ...]] = {}
        self.gone: set[int] = set()  # tasks whose outputs were on a node that has been replaced
        self.gathered: tuple[Input, ...] = ()  # the outputs of `after`, which every task reads
        self.gathered_after = 0  # the job's `remade` when they were gathered
        # On an idle cluster: this stage, and the longest path after it. Only with a target.
        self.seconds = 0.0
        self.seconds_after = 0.0
        self.repair: Repair | None = None  # of the outputs of `after`
        self.stalled: dict[int, Attempt] = {}  # lost attempts that wait for a repair, by task
        self.remaking: dict[int, list[Repair]] = {}  # by task that is running again for them


class Repair:
    """Earlier tasks whose outputs are gone, and the tasks of one stage that wait for them."""

    def __init__(self, stage: StageRun, sources: list[tuple[StageRun, int]]) -> None:
        self.stage = stage
        self.sources = sources
        self.pending = len(sources)
        self.waiting: list[int] = []


class Setbacks:
    """What has gone wrong with one task so far."""

    def __init__(self) -> None:
        self.failures = 0
        self.losses = 0
        self.remakes = 0


class Attempt(Task):
    def __init__(
        self,
        id: int,
        run: StageRun,
        index: int,
        spec: TaskSpec,
        inputs: tuple[Input, ...],
        arrived: float,
        due: float,
    ) -> None:
        super().__init__(id, run.job, run.name, index, run.needs, inputs, arrived, due)
        self.run = run
        self.spec = spec
        self.twin: Attempt | None = None  # the other copy of the task, while both are under way
        self.copied = False  # it has had a second copy, or is one
        self.discarded = False  # the ledger has no more use for it, whatever its outcome
        # The ledger's own notes, since the core may be in another process.
        self.node = ""
        self.running_since = NEVER  # never while it waits or is paused
        self.seconds_held = 0.0  # before that
