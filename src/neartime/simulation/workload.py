"""One kind of job in a scenario, from which any number of jobs can be drawn."""

from collections.abc import Callable, Iterable
from itertools import islice, repeat

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from neartime.formats.config.document import Key
from neartime.formats.config.load import Config, declared_class
from neartime.formats.config.scenario import Bursts, ScenarioTables, Stage, Tasks
from neartime.formats.samples import read_samples
from neartime.model.columns import Array
from neartime.model.errors import InputError, suggest
from neartime.model.limits import MAX_TASKS_PER_JOB, TOO_MANY_TASKS
from neartime.model.targets import Terms
from neartime.model.work import (
    ONLY_STAGE,
    Input,
    JobSpec,
    Needs,
    StageSpec,
    TaskSpec,
    dependency_order,
    parents_by_name,
)
from neartime.simulation.draws import Work

# Given a data set's name and a count, the inputs of that many tasks.
Reader = Callable[[str, int], Iterable[tuple[Input, ...]]]


class StageModel(Struct, frozen=True):
    name: str
    fan_outs: tuple[int, ...]  # equally likely
    work: Work
    data: str  # empty if it reads no data set
    output: int
    needs: Needs
    after: tuple[str, ...]
    follows: str

    @property
    def tasks(self) -> float:
        return sum(self.fan_outs) / len(self.fan_outs)

    def sizes(self, jobs: int, random: Generator) -> Array:
        if len(self.fan_outs) == 1:
            return np.full(jobs, self.fan_outs[0])
        return random.choice(self.fan_outs, jobs)


class JobModel(Struct, frozen=True):
    terms: Terms
    stages: tuple[StageModel, ...]  # each behind its parents
    bursts: Bursts | None

    @property
    def tasks(self) -> float:
        return sum(stage.tasks for stage in self.stages)

    @property
    def slot_seconds(self) -> float:
        return sum(stage.tasks * stage.work.mean * stage.needs.slots for stage in self.stages)

    def draw(self, times: Array, read: Reader, random: Generator) -> list[JobSpec]:
        sizes: dict[str, Array] = {}
        columns = []
        for stage in self.stages:
            counts = sizes[stage.follows] if stage.follows else stage.sizes(len(times), random)
            sizes[stage.name] = counts
            total = int(counts.sum())
            inputs = read(stage.data, total) if stage.data else repeat(())
            works = stage.work.draw(total, random).tolist()
            tasks = map(TaskSpec, works, inputs, repeat(stage.output))
            by_job: Iterable[tuple[TaskSpec, ...]] = (
                zip(tasks, strict=True)
                if total == len(times)
                else [tuple(islice(tasks, count)) for count in counts.tolist()]
            )
            rest = map(repeat, (stage.needs, stage.after, stage.follows))
            columns.append(map(StageSpec, repeat(stage.name), by_job, *rest))
        stages = zip(*columns, strict=True)
        return list(map(JobSpec, repeat(""), stages, times.tolist(), repeat(self.terms)))


def job_model(config: Config, tables: ScenarioTables, index: int) -> JobModel:
    key = ("workload", index)
    table = tables.workload[index]
    if table.job_class is None:
        terms = Terms(table.name or "", table.target)
    else:
        try:
            terms = declared_class(table.job_class, config.classes)
        except InputError as error:
            raise config.error((*key, "class"), error) from None
    if not table.stage:
        return JobModel(terms, (_stage_model(config, tables, table, key, {}),), table.bursts)

    numbers = {stage.name: number for number, stage in enumerate(table.stage)}
    try:
        order = dependency_order(parents_by_name((s.name, s.parents) for s in table.stage))
    except InputError as error:
        raise config.error(key, error) from None
    stages: dict[str, StageModel] = {}
    for name in order:
        number = numbers[name]
        stage_key = (*key, "stage", number)
        stages[name] = _stage_model(config, tables, table.stage[number], stage_key, stages)
    if sum(max(stage.fan_outs) for stage in stages.values()) > MAX_TASKS_PER_JOB:
        raise config.error(key, TOO_MANY_TASKS)
    return JobModel(terms, tuple(stages.values()), table.bursts)


def _stage_model(
    config: Config, tables: ScenarioTables, table: Tasks, key: Key, earlier: dict[str, StageModel]
) -> StageModel:
    name, after, follows = ONLY_STAGE, tuple[str, ...](), ""
    if isinstance(table, Stage):
        name, after, follows = table.name, tuple(table.after), table.follows or ""
    fan_outs = tuple(table.tasks) if isinstance(table.tasks, list) else (table.tasks,)
    data = table.data
    if data is None and (after or follows or not tables.data):
        data = ""
    elif data is None and len(tables.data) == 1:
        (data,) = tables.data
    elif data is None:
        problem = f'say which data it reads: one of {", ".join(tables.data)}, or "" for none'
        raise config.error((*key, "data"), problem)
    elif data and data not in tables.data:
        problem = f"no [data] is named {data!r}. {suggest(data, tables.data)}"
        raise config.error((*key, "data"), problem)
    needs = Needs(
        kind=f"{key[1]}/{name}",
        slots=table.slots,
        memory=table.memory,
        estimate=table.estimate,
        pausable=table.pausable,
        repeatable=table.repeatable,
    )
    work = _work(config, table, key, tables.simulation.tick)
    fan_outs = earlier[follows].fan_outs if follows else fan_outs
    return StageModel(name, fan_outs, work, data, table.output, needs, after, follows)


def _work(config: Config, table: Tasks, key: Key, tick: float | None) -> Work:
    distribution = table.distribution or ("geometric" if tick else "exponential")
    if (distribution == "geometric" and not table.samples) != (tick is not None):
        raise config.error(key, "geometric work and a 'tick' in [simulation] go together")
    if tick is not None and not 1 <= table.work / tick <= 1000:
        raise config.error((*key, "work"), "expected a time of 1 to 1,000 ticks")
    if table.samples is None:
        return Work(distribution, table.work, table.cv or table.shape or tick or 0.0)
    path = config.folder(*key, "samples") / table.samples
    samples = np.array(read_samples(path, str(table.column), table.unit))
    return Work("measured", float(samples.mean()), samples=samples)
