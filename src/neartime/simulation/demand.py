"""What jobs ask of any cluster: the slots that they keep busy, and their times with no waiting."""

import math
from typing import Final

from msgspec import Struct

from neartime.model.targets import Terms
from neartime.model.work import JobSpec, dependency_order
from neartime.report.histogram import rank
from neartime.simulation.source import Source

_TASKS_SAMPLED: Final = 400_000
_JOBS_SAMPLED: Final = 50_000


class OutOfReach(Struct, frozen=True):
    job_class: str
    target: str
    reachable: float  # seconds at that percentile, with no waiting and every read local


class Demand(Struct, frozen=True):
    busy_slots: float  # on average, at local speed
    largest_job: int  # in slots
    out_of_reach: tuple[OutOfReach, ...]


def measure_demand(source: Source, rate: float | None, seed: int) -> Demand:
    spans: dict[Terms, list[float]] = {}
    largest = tasks = 0
    for count, job in enumerate(source.jobs(rate, seed), 1):
        largest = max(largest, sum(len(stage.tasks) * stage.needs.slots for stage in job.stages))
        tasks += sum(len(stage.tasks) for stage in job.stages)
        if job.terms.targets:
            spans.setdefault(job.terms, []).append(unhindered_seconds(job))
        if source.is_endless and (tasks > _TASKS_SAMPLED or count > _JOBS_SAMPLED):
            break
    out_of_reach = [
        OutOfReach(terms.job_class, str(target), round(reachable, 6))
        for terms, seconds in spans.items()
        for target in terms.targets
        if (reachable := sorted(seconds)[rank(target.percentile, len(seconds)) - 1])
        > target.seconds + 1e-9
    ]
    rate = rate or source.own_rate
    busy = math.fsum(kind.rate * kind.work * kind.slots for kind in source.mix(rate)) if rate else 0
    return Demand(busy, largest, tuple(out_of_reach))


def unhindered_seconds(job: JobSpec) -> float:
    """The longest chain of its tasks."""
    stages = {stage.name: stage for stage in job.stages}
    ends: dict[str, list[float]] = {}
    opened: dict[str, float] = {}
    for name in dependency_order({name: stage.parents for name, stage in stages.items()}):
        stage = stages[name]
        opens = opened[name] = max(
            (max(ends[parent], default=opened[parent]) for parent in stage.after), default=0.0
        )
        ready = ends[stage.follows] if stage.follows else [0.0] * len(stage.tasks)
        ends[name] = [max(opens, at) + t.work for at, t in zip(ready, stage.tasks, strict=True)]
    return max((max(times, default=0.0) for times in ends.values()), default=0.0)
