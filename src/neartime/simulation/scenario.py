"""A scenario: an endless stream of random jobs, run for long enough to judge it."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Final, Self

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from neartime.formats.config.load import Config
from neartime.formats.config.scenario import Data, Workload
from neartime.model.columns import Array
from neartime.model.errors import InputError
from neartime.model.limits import MAX_SIMULATED_TASKS
from neartime.model.targets import Terms
from neartime.model.topology import Topology
from neartime.model.units import format_duration
from neartime.model.work import Input, JobSpec
from neartime.planning.mix import TaskType
from neartime.simulation.draws import Arrivals
from neartime.simulation.engine import Engine
from neartime.simulation.placement import DataSet, Holders
from neartime.simulation.rebalancing import Rebalancer
from neartime.simulation.retargeting import retarget
from neartime.simulation.source import Pace, Progress, Source
from neartime.simulation.stability import Trend
from neartime.simulation.workload import job_model

DEFAULT_LOAD: Final = 0.8
DEFAULT_WARMUP: Final = 0.2
# A run of no given length has, within these bounds on its tasks, this many jobs of each class past
# its highest percentile, and this many spans of the longest job or cycle of bursts.
USUAL_TASKS: Final = (200_000, 2_000_000)
BRIEF_TASKS: Final = (30_000, 1_000_000)
LEAST_JOBS: Final = 10
USUAL_TAIL_JOBS: Final = 50
USUAL_SPANS: Final = 200
# While its backlog may be growing it is doubled, up to this many times its length or tasks.
LONGEST: Final = 8
MOST_TASKS: Final = 4_000_000

_TASKS_PER_CHUNK: Final = 250  # few enough to stay in the processor's cache
_MOST_CHANGES_PER_JOB: Final = 10


class Scenario(Source):
    is_endless = True

    def __init__(
        self,
        config: Config,
        topology: Topology | None = None,
        locations: Sequence[Holders] = (),
        targets: Sequence[str] = (),
    ) -> None:
        """`locations` are the blocks of every data set that doesn't list its own."""
        super().__init__(config, topology or config.topology)
        self._locations = locations
        self._targets = targets
        if not self.tables.data and (locations or not self.tables.workload):
            self.tables = self.tables.model_copy(update={"data": {"blocks": Data()}})
        if not self.tables.workload:
            self.tables = self.tables.model_copy(update={"workload": [Workload.model_validate({})]})
        self.data = {name: self._data_set(n, name) for n, name in enumerate(self.tables.data)}
        self.models = [job_model(config, self.tables, n) for n in range(len(self.tables.workload))]
        becomes = retarget(self.terms, targets)
        self.models = [replace(model, terms=becomes[model.terms]) for model in self.models]
        for number, model in enumerate(self.models):
            try:
                for stage in model.stages:
                    self._check_room(stage.needs)
            except InputError as error:
                raise config.error(("workload", number), error) from None

        workloads = self.tables.workload
        weights = []
        for number, (workload, model) in enumerate(zip(workloads, self.models, strict=True)):
            if self.own_rate and not workload.rate:
                raise config.error(("workload", number), "it needs a 'rate', as another has one")
            weights.append(workload.rate or workload.share / model.slot_seconds)
        self.shares = [weight / sum(weights) for weight in weights]  # of all jobs
        self.tasks_per_job = sum(s * m.tasks for s, m in zip(self.shares, self.models, strict=True))

    @property
    def own_pace(self) -> Pace:
        return self.pace(rate=self.own_rate) if self.own_rate else self.pace(DEFAULT_LOAD)

    @property
    def own_rate(self) -> float | None:
        return sum(workload.rate or 0.0 for workload in self.tables.workload) or None

    @property
    def terms(self) -> set[Terms]:
        return {model.terms for model in self.models}

    @property
    def data_placement(self) -> str:
        if not self.data:
            return self.NO_DATA
        listed = [bool(table.holders or self._locations) for table in self.tables.data.values()]
        drawn = "Data is placed afresh at each size, by the scenario's rule."
        rules = [Rebalancer.RULE if is_listed else drawn for is_listed in listed]
        return " ".join(dict.fromkeys(rules))

    def on(self, topology: Topology) -> Self:
        return type(self)(self.config, topology, self._locations, self._targets)

    def mix(self, rate: float) -> list[TaskType]:
        # Stages that differ only in their times are one type, which keeps the program small.
        streams: dict[tuple[str, int, int], Array] = {}
        for share, model in zip(self.shares, self.models, strict=True):
            for stage in model.stages:
                key = (stage.data, stage.needs.slots, model.terms.max_level)
                tasks = rate * share * stage.tasks
                streams[key] = streams.get(key, 0) + np.array([tasks, tasks * stage.work.mean])
        mix = []
        for (name, slots, max_level), totals in streams.items():
            tasks, seconds = totals.tolist()
            reads = self.data[name].reads_by_holders() if name else {(): 1.0}
            mix += [
                TaskType(holders, tasks * share, seconds / tasks, slots, max_level)
                for holders, share in reads.items()
            ]
        return mix

    def jobs(self, rate: float | None, seed: int) -> Iterator[JobSpec]:
        rate = rate or self.pace().rate
        assert rate is not None
        stream = _Stream(self, rate, seed)
        while True:
            yield from stream.next_chunk()

    def duration(self, rate: float, brief: bool = False) -> float:
        """Seconds of arrivals in a run, before any doubling."""
        settings, task_rate = self.tables.simulation, rate * self.tasks_per_job
        if settings.tasks or settings.duration:
            seconds = settings.duration or (settings.tasks or 0) / task_rate
            if seconds * task_rate > MAX_SIMULATED_TASKS:
                problem = f"the run would pass the limit of {MAX_SIMULATED_TASKS:,} tasks"
                raise self.config.error(("simulation", "duration"), problem)
            return seconds
        spans = [sum(stage.work.mean for stage in model.stages) for model in self.models]
        spans += [m.bursts.length * m.bursts.peak / m.bursts.share for m in self.models if m.bursts]
        spans = [USUAL_SPANS * span for span in spans]
        for share, model in zip(self.shares, self.models, strict=True):
            tails = [1 - t.percentile / 100 for t in model.terms.targets if t.percentile < 100]
            spans.append(USUAL_TAIL_JOBS / min(tails, default=0.1) / (rate * share))
        least, most = BRIEF_TASKS if brief else USUAL_TASKS
        wanted = max(spans) * task_rate
        return max(min(max(wanted, least), most) / task_rate, LEAST_JOBS / rate)

    def check(self, pace: Pace) -> None:
        assert pace.rate is not None
        duration = self.duration(pace.rate, pace.brief)
        periods: dict[tuple[str | int, ...], float] = {}
        for number, fault in enumerate(self.tables.fault):
            periods["fault", number, "every"] = fault.every or math.inf
            if fault.at is not None and fault.at >= duration:
                ends = f"the run ends at {format_duration(duration)}, before that"
                raise self.config.error(("fault", number, "at"), f"{ends}; set simulation.duration")
        for name, table in self.tables.data.items():
            periods["data", name, "moves"] = table.moves.every if table.moves else math.inf
        for number, model in enumerate(self.models):
            periods["workload", number, "bursts"] = (
                model.bursts.length if model.bursts else math.inf
            )
        shortest = 1 / (_MOST_CHANGES_PER_JOB * pace.rate)
        for key, period in periods.items():
            if period < shortest:
                problem = f"at this rate of jobs, expected at least {format_duration(shortest)}"
                raise self.config.error(key, problem)

    def _play(
        self, engine: Engine, pace: Pace, seed: int, progress: Progress
    ) -> tuple[bool, float]:
        assert pace.rate is not None
        settings = self.tables.simulation
        stream = _Stream(self, pace.rate, seed)
        end = self.duration(pace.rate, pace.brief)
        tasks = end * pace.rate * self.tasks_per_job
        max_backlog = self._max_backlog(tasks, pace.rate)
        # Past capacity no policy can keep up, unless jobs are turned away.
        hopeless = (pace.load or 0) >= 1 and all(t.overload != "refuse" for t in self.terms)
        fixed = hopeless or pace.brief or settings.tasks or settings.duration
        latest = end if fixed else end * min(LONGEST, MOST_TASKS / tasks)
        while True:
            for jobs in stream.chunks_until(end):
                engine.feed(jobs, max_backlog)
                progress(engine.now / end)
                if engine.overloaded:
                    break
            trend = Trend(engine.log, 0.0, engine.now)
            if engine.overloaded or not trend.doubtful or 2 * end > latest:
                break
            end *= 2
        if not engine.overloaded:
            engine.finish()
        stable = not (hopeless or engine.overloaded or trend.growing)
        if settings.warmup is not None:
            return stable, settings.warmup
        # A fault at a given time is there to be seen.
        struck = [fault.at / end for fault in self.tables.fault if fault.at and fault.lasts]
        return stable, min([DEFAULT_WARMUP, *struck])

    def _max_backlog(self, tasks: float, rate: float) -> int:
        """Open tasks that no stable run comes near."""
        lumps = [
            sum(max(stage.fan_outs) for stage in model.stages)
            + (
                share * rate * model.tasks * model.bursts.length * model.bursts.peak
                if model.bursts
                else 0
            )
            for share, model in zip(self.shares, self.models, strict=True)
        ]
        return int(max(10_000, min(tasks / 4, 200_000), 100 * self.slots, 50 * max(lumps)))

    def _data_set(self, number: int, name: str) -> DataSet:
        table = self.tables.data[name]
        self._check_places(("data", name, "on"), table.on)
        self._check_places(("data", name, "hot", "on"), table.hot.on if table.hot else None)
        try:
            listed = self._locations
            if table.holders:
                listed = [tuple(n.name for n in self._atlas.find(each)) for each in table.holders]
            elif listed and (placing := table.model_fields_set - {"zipf", "size"}):
                raise InputError(f"--locations places the blocks, so remove {min(placing)!r}")
            if listed and self.topology is not self.config.topology:
                balancer = Rebalancer(self.config.topology, self.topology)
                listed = [balancer.holders(holders, block) for block, holders in enumerate(listed)]
            return DataSet(table, self.topology, listed or None, number)
        except InputError as error:
            raise self.config.error(("data", name), error) from None


class _Stream:
    """The jobs of one run, drawn a slice of time at once. They are the same under any policy."""

    def __init__(self, scenario: Scenario, rate: float, seed: int) -> None:
        self.now = 0.0
        self._left: list[JobSpec] = []
        self._chunk_seconds = max(_TASKS_PER_CHUNK / scenario.tasks_per_job, 1) / rate
        self._scenario = scenario
        self._random: Generator = np.random.default_rng(seed)
        self._arrivals = [
            Arrivals(rate * share, model.bursts, self._random)
            for share, model in zip(scenario.shares, scenario.models, strict=True)
        ]
        self._inputs = {name: data.inputs() for name, data in scenario.data.items()}
        self._periods = {n: d.table.moves.every for n, d in scenario.data.items() if d.table.moves}
        self._moves = self._periods.copy()

    def chunks_until(self, time: float) -> Iterator[list[JobSpec]]:
        """Slices are drawn whole, so the jobs don't depend on where a run ends."""
        while True:
            jobs = self._left or self.next_chunk()
            due = bisect_right(jobs, time, key=attrgetter("at"))
            self._left = jobs[due:]
            yield jobs[:due]
            if self._left or self.now > time:
                return

    def next_chunk(self) -> list[JobSpec]:
        end = self.now + self._chunk_seconds
        jobs: list[JobSpec] = []
        while self.now < end:
            start, self.now = self.now, min([end, *self._moves.values()])
            jobs += self._between(start, self.now)
            for name, time in self._moves.items():
                if time == self.now:
                    self._scenario.data[name].move(self._inputs[name], self._random)
                    self._moves[name] += self._periods[name]
        return jobs

    def _between(self, start: float, end: float) -> list[JobSpec]:
        jobs: list[JobSpec] = []
        times = [arrivals.between(start, end) for arrivals in self._arrivals]
        tick = self._scenario.tables.simulation.tick
        for model, own in zip(self._scenario.models, times, strict=True):
            jobs += model.draw(
                np.ceil(own / tick) * tick if tick else own, self._read, self._random
            )
        if len(times) == 1:
            return jobs
        return [jobs[index] for index in np.argsort(np.concatenate(times), kind="stable").tolist()]

    def _read(self, name: str, tasks: int) -> list[tuple[Input, ...]]:
        blocks = self._scenario.data[name].choose(tasks, self._random)
        inputs: list[tuple[Input, ...]] = self._inputs[name][blocks].tolist()
        return inputs
