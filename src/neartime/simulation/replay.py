"""A trace, replayed to its end at its own pace or at another."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import Final

from msgspec.structs import replace

from neartime.formats.config.load import Config
from neartime.formats.config.scenario import Settings
from neartime.model.errors import InputError
from neartime.model.targets import Terms
from neartime.model.topology import Topology
from neartime.model.work import JobSpec, StageSpec, TaskSpec
from neartime.planning.mix import TaskType, mix_of
from neartime.simulation.engine import Engine
from neartime.simulation.rebalancing import Rebalancer
from neartime.simulation.retargeting import retarget
from neartime.simulation.source import Pace, Progress, Source
from neartime.simulation.stability import Trend

SHORT: Final = "short"
LONG: Final = "long"
# Fewer jobs are a batch, not a stream, and a batch is neither stable nor unstable.
_LEAST_STREAM: Final = 1_000
_JOBS_PER_CHUNK: Final = 2_000


class Replay(Source):
    is_endless = False

    def __init__(
        self,
        config: Config,
        jobs: list[JobSpec],
        topology: Topology | None = None,
        targets: Sequence[str] = (),
    ) -> None:
        """The jobs come in time order."""
        super().__init__(config, topology or config.topology)
        settings = self.tables.simulation
        if (
            self.tables.workload
            or self.tables.data
            or settings.tasks
            or settings.duration
            or settings.tick
        ):
            self.tables = self.tables.model_copy(
                update={"simulation": Settings(guess=settings.guess)}
            )
            config.notes.append(
                "The trace takes the place of the scenario's jobs, data, load and length."
            )
        if targets:
            becomes = retarget({job.terms for job in jobs}, targets)
            jobs = [replace(job, terms=becomes[job.terms]) for job in jobs]
        self._given = jobs
        self._check_rooms(jobs)

    @cached_property
    def _jobs(self) -> list[JobSpec]:
        return self._given

    @property
    def own_pace(self) -> Pace:
        return Pace(None, None)

    @property
    def own_rate(self) -> float | None:
        span = self._jobs[-1].at - self._jobs[0].at
        return (len(self._jobs) - 1) / span if span else None

    @property
    def terms(self) -> set[Terms]:
        return {job.terms for job in self._jobs}

    @property
    def data_placement(self) -> str:
        return Rebalancer.RULE if holders_in(self._jobs) else self.NO_DATA

    def check(self, pace: Pace) -> None:
        if pace.rate is not None and self.own_rate is None:
            raise InputError("all the trace's jobs arrive at once, so it has no rate to change")

    def mix(self, rate: float) -> list[TaskType]:
        mix, seconds = mix_of(self._jobs)
        scale = rate * (seconds or 1.0) / len(self._jobs)
        return [replace(kind, rate=kind.rate * scale) for kind in mix]

    def jobs(self, rate: float | None, seed: int) -> Iterator[JobSpec]:
        return iter(self._paced(rate))

    def on(self, topology: Topology) -> "Replay":
        balancer = Rebalancer(self.topology, topology)

        def moved_task(task: TaskSpec) -> TaskSpec:
            inputs = (
                replace(item, holders=balancer.holders(item.holders, item)) for item in task.inputs
            )
            return replace(task, inputs=tuple(inputs)) if task.inputs else task

        def moved_stage(stage: StageSpec) -> StageSpec:
            return replace(stage, tasks=tuple(map(moved_task, stage.tasks)))

        jobs = [replace(job, stages=tuple(map(moved_stage, job.stages))) for job in self._jobs]
        return Replay(self.config, jobs, topology)

    def _paced(self, rate: float | None) -> list[JobSpec]:
        if rate is None or self.own_rate is None:
            return self._jobs
        first, stretch = self._jobs[0].at, self.own_rate / rate
        return [replace(job, at=first + (job.at - first) * stretch) for job in self._jobs]

    def _check_rooms(self, jobs: list[JobSpec]) -> None:
        for needs in {stage.needs for job in jobs for stage in job.stages}:
            self._check_room(needs)

    def _chunks(self, pace: Pace) -> Iterator[tuple[list[JobSpec], float]]:
        """The jobs, some at a time, each time with the share that has been given so far."""
        jobs = self._paced(pace.rate)
        for first in range(0, len(jobs), _JOBS_PER_CHUNK):
            yield jobs[first : first + _JOBS_PER_CHUNK], first / len(jobs)

    def _play(
        self, engine: Engine, pace: Pace, seed: int, progress: Progress
    ) -> tuple[bool, float]:
        began = math.inf
        for jobs, share in self._chunks(pace):
            began = min(began, jobs[0].at)
            engine.feed(jobs)
            progress(share)
        is_stream = engine.log.job_count >= _LEAST_STREAM
        growing = is_stream and Trend(engine.log, began, engine.now).growing
        engine.finish()
        return not growing, self.tables.simulation.warmup or 0.0


def split_by_length(jobs: list[JobSpec], cutoff: float, classes: dict[str, Terms]) -> list[JobSpec]:
    """Class each job that has no class: short if its mean task time is at most the cutoff."""
    if all(job.terms.job_class for job in jobs):
        raise InputError("--cutoff sorts jobs that have no class, and all of these have one")
    terms = {name: classes.get(name, Terms(name)) for name in (SHORT, LONG)}

    def classed(job: JobSpec) -> JobSpec:
        works = [task.work for stage in job.stages for task in stage.tasks]
        name = SHORT if sum(works) <= cutoff * len(works) else LONG
        # Apart, each class's times are learned without the other's.
        stages = tuple(
            replace(stage, needs=replace(stage.needs, kind=f"{name}/{stage.needs.kind}"))
            for stage in job.stages
        )
        own = job.terms.targets
        return JobSpec(
            job.name, stages, job.at, replace(terms[name], targets=own) if own else terms[name]
        )

    return [job if job.terms.job_class else classed(job) for job in jobs]


def note_undeclared(config: Config, path: Path | str, terms: Iterable[Terms]) -> None:
    without_target = {each.job_class for each in terms if not each.targets}
    if undeclared := sorted(without_target - {"", *config.classes}):
        shown = shorten(", ".join(undeclared), 200, placeholder=" ...")
        config.notes.append(f"{path}: best effort, for want of a [class] table: {shown}")


def holders_in(jobs: list[JobSpec]) -> list[str]:
    tasks = (task for job in jobs for stage in job.stages for task in stage.tasks)
    return sorted({name for task in tasks for item in task.inputs for name in item.holders})
