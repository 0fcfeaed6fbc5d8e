"""The stages and targets of a job in a jobs file or a scenario, for `plan_budget`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np

from neartime.formats.config.jobs import JobRequest, StageTable, read_jobs
from neartime.formats.config.load import load_config
from neartime.formats.config.scenario import ScenarioTables
from neartime.model.errors import InputError, suggest
from neartime.model.targets import Terms
from neartime.model.work import dependency_order
from neartime.planning.budget import Stage
from neartime.simulation.workload import StageModel, job_model

_CV_OF: Final = {"exponential": 1.0, "constant": 0.0}
_DRAWS: Final = 1_000_000


def read_stages(
    file: Path, cluster: Sequence[Path], name: str | None, tasks: int | None, cv: float
) -> tuple[Terms, list[Stage]]:
    """`tasks` and `cv` stand in for what a jobs file can't say."""
    config = load_config([*cluster, file])
    jobs = {job.name: job for job in read_jobs(config)}
    tables = config.read(ScenarioTables)
    workloads: dict[str, int] = {}
    for index, table in enumerate(tables.workload):
        label = table.name or table.job_class
        is_free = label not in jobs and label not in workloads
        workloads[label if label and is_free else f"workload-{index + 1}"] = index
    name = _choose(file, [*jobs, *workloads], name)
    if name in jobs:
        return jobs[name].terms, _job_stages(jobs[name], tasks, cv)
    model = job_model(config, tables, workloads[name])
    return model.terms, [_workload_stage(stage) for stage in model.stages]


def _choose(file: Path, names: list[str], name: str | None) -> str:
    if not names:
        raise InputError(f"{file}: it has no [[job]] or [[workload]] table")
    if name is None and len(names) > 1:
        raise InputError(
            f"{file}: it has several jobs; choose one with --job. {suggest('', names)}"
        )
    if name is not None and name not in names:
        raise InputError(f"{file}: no job is named {name!r}. {suggest(name, names)}")
    return name or names[0]


def _job_stages(job: JobRequest, matches: int | None, cv: float) -> list[Stage]:
    tables = {table.name: table for table in job.table.stages}
    stages: dict[str, Stage] = {}
    for name in dependency_order({name: table.parents for name, table in tables.items()}):
        table = tables[name]
        tasks = stages[table.follows].tasks if table.follows else _fan_out(table, matches)
        stages[name] = Stage(name, tasks, table.estimate or None, cv, after=table.parents)
    return list(stages.values())


def _fan_out(table: StageTable, matches: int | None) -> int:
    if not table.patterns:
        return table.count or len(table.items or [""])
    if matches is None:
        raise InputError(
            f"stage {table.name!r} has one task for each match of {table.patterns[0]!r}; say how"
            " many that is with --tasks"
        )
    return matches


def _workload_stage(stage: StageModel) -> Stage:
    work = stage.work
    samples = work.samples
    if samples is None and work.distribution not in _CV_OF:
        # The closed form would put such a tail too low.
        samples = work.draw(_DRAWS, np.random.default_rng(0))
    after = (*stage.after, stage.follows) if stage.follows else stage.after
    cv = _CV_OF.get(work.distribution, 1.0)
    return Stage(stage.name, max(stage.fan_outs), work.mean, cv, samples, after)
