"""The state of a submitted job, of its stages, and of each attempt at a task."""

from __future__ import annotations

from typing import Final

from neartime.core.state import Job, Task
from neartime.model.reasons import NO_TARGET, Verdict
from neartime.model.runlog import UNFINISHED
from neartime.model.work import Input, JobSpec, StageSpec, TaskSpec

# A task's state is one of these two, or else its outcome from `model.runlog`.
BLOCKED: Final = 16
READY: Final = 17


class JobRun(Job):
    def __init__(self, id: int, spec: JobSpec, size: int, arrived: float) -> None:
        super().__init__(id, spec.name, spec.terms, size, arrived)
        self.spec = spec
        self.stages: list[StageRun] = []  # in the spec's order
        self.verdict: Verdict = NO_TARGET
        self.unsettled = size
        self.failures = 0
        self.cancelled = False
        self.outcome = UNFINISHED
        self.end = arrived


class StageRun:
    def __init__(self, job: JobRun, spec: StageSpec) -> None:
        self.job = job
        self.spec = spec
        self.name = spec.name
        self.size = len(spec.tasks)
        self.states = bytearray([BLOCKED]) * self.size
        self.unsettled = self.size
        self.succeeded = 0
        self.opened_at = -1.0  # when every stage in `after` had succeeded
        self.released = 0  # tasks before this one have been looked at for release
        self.attempts: dict[int, Attempt] = {}  # those that the core has, by their id
        self.links: Links | None = None  # only in a job of several stages
        self.setbacks: dict[int, Setbacks] | None = None  # by task


class Links:
    """How a stage hangs together with the others, and what its tasks left for them."""

    def __init__(self) -> None:
        self.after: list[StageRun] = []
        self.follows: StageRun | None = None
        self.dependants: list[StageRun] = []
        self.followers: list[StageRun] = []
        self.awaited = 0  # stages in `after` that have not succeeded yet
        self.outputs: dict[int, tuple[Input, ...]] = {}
        self.gathered: tuple[Input, ...] = ()  # the outputs of `after`, which every task reads


class Setbacks:
    """What has gone wrong with one task so far."""

    def __init__(self) -> None:
        self.failures = 0
        self.losses = 0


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
        super().__init__(id, run.job, run.name, index, run.spec.needs, inputs, arrived, due)
        self.run = run
        self.spec = spec
