"""From a job's targets to what each of its tasks may take."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from neartime.model.columns import Floats
from neartime.model.errors import InputError
from neartime.model.limits import (
    MAX_CV,
    MAX_STAGES_PER_JOB,
    MAX_TASKS_PER_JOB,
    TOO_MANY_STAGES,
)
from neartime.model.outline import longest_after, longest_before, longest_path
from neartime.model.targets import Target, WrittenTargets, parse_targets
from neartime.model.units import parse_duration
from neartime.model.work import ONLY_STAGE, dependency_order, parents_by_name
from neartime.planning.shapes import ForkTail, Measured, Shape, samples_needed
from neartime.planning.tails import Graph, job_times


class Stage(Struct, frozen=True):
    """What is known of a stage's tasks on an idle cluster."""

    name: str = ONLY_STAGE
    tasks: int = 1
    work: str | float | None = None  # a task's mean time; by default that of the samples
    cv: float = 1.0  # standard deviation over mean, for the closed form
    samples: Sequence[float] | Floats | None = None  # seconds, in place of `cv`
    after: Sequence[str] = ()


class StageBudget(Struct, frozen=True):
    """Seconds from when the stage is ready, so waiting counts."""

    name: str
    tasks: int
    mean: float  # of each task
    variance: float
    rate: float | None  # the share of a slot's speed that a task needs: its work over `mean`
    stage_mean: float  # of the slowest task
    stage_variance: float
    samples: int | None
    samples_needed: int | None  # with fewer, the budget rests on an extrapolated tail


class Budget(Struct, frozen=True):
    target: str  # the one that demands the most
    # Each task's budget, in a job of one stage.
    mean: float | None
    variance: float | None
    rate: float | None
    # What the stages' budgets add up to, at most, along any path.
    path_mean: float
    path_variance: float
    stages: list[StageBudget]
    out_of_reach: bool | None  # even on an idle cluster; None if the tasks' work isn't known
    reachable: list[str]  # each target at the least time that an idle cluster is safe for
    enough_samples: bool
    notes: list[str]


def plan_budget(
    target: WrittenTargets,
    tasks: int = 1,
    *,
    cv: float = 1.0,
    work: str | float | None = None,
    samples: Sequence[float] | Floats | None = None,
    stages: Sequence[Stage] = (),
) -> Budget:
    """The budget of each of `tasks` parallel tasks, or of every stage in `stages`."""
    targets = parse_targets(target)
    if not targets:
        raise InputError("a budget needs a target, such as 'p99 < 1s'")
    ordered, graph = _graph(stages or [Stage(ONLY_STAGE, tasks, work, cv, samples)])
    known = [_work(stage, shape) for stage, shape in zip(ordered, graph.shapes, strict=True)]
    guess = float(np.mean([work for work in known if work is not None] or [1.0]))
    works = np.array([guess if work is None else work for work in known])
    moments_of = cache(lambda shape, tasks: shape.moments(tasks))
    slowest, spread = np.array(list(map(moments_of, graph.shapes, graph.tasks))).T

    # A stage gets the share of the job's time that it has of the longest path through it.
    unloaded = (works * slowest).tolist()
    through = np.add(longest_before(graph.parents, unloaded), unloaded)
    through += longest_after(graph.parents, unloaded)
    split = works / through
    limits = np.array([target.seconds for target in targets])
    times, idle = job_times(graph, np.array([split, works]), [target.tail for target in targets])
    if not times.max() > 0:
        raise InputError(
            "with so wide a spread of task times, a job takes no time at that percentile, so the"
            " target sets no limit; give a higher percentile"
        )
    if (idle <= limits).all() and (times / limits).max() * through.max() > 1:
        # The time given to side branches would be taken from a path that has none to give.
        split, times = works, idle
    tightest = int(np.argmax(times / limits))
    means = split * limits[tightest] / times[tightest]

    least_tail = min(target.tail for target in targets)
    budgets = [
        StageBudget(
            stage.name,
            stage.tasks,
            mean,
            (mean * shape.cv) ** 2,
            None if work is None else work / mean,
            mean * float(slowest[index]),
            mean**2 * float(spread[index]),
            shape.count if isinstance(shape, Measured) else None,
            samples_needed(least_tail / stage.tasks) if isinstance(shape, Measured) else None,
        )
        for index, (stage, shape, work, mean) in enumerate(
            zip(ordered, graph.shapes, known, means.tolist(), strict=True)
        )
    ]
    all_known = None not in known
    only = budgets[0] if len(budgets) == 1 else None
    return Budget(
        str(targets[tightest]),
        only.mean if only else None,
        only.variance if only else None,
        only.rate if only else None,
        longest_path(graph.parents, [budget.stage_mean for budget in budgets]),
        longest_path(graph.parents, [budget.stage_variance for budget in budgets]),
        budgets,
        _out_of_reach(graph, works, targets, idle) if all_known else None,
        list(map(_rounded_up, targets, idle.tolist())) if all_known else [],
        not any(map(_lacks_samples, budgets)),
        list(_notes(targets, graph, budgets)),
    )


def _graph(stages: Sequence[Stage]) -> tuple[list[Stage], Graph]:
    by_name = {stage.name: stage for stage in stages}
    if len(stages) > MAX_STAGES_PER_JOB:
        raise InputError(TOO_MANY_STAGES)
    parents = parents_by_name(
        (stage.name, (stage.after,) if isinstance(stage.after, str) else tuple(stage.after))
        for stage in stages
    )
    positions = {name: position for position, name in enumerate(dependency_order(parents))}
    ordered = [by_name[name] for name in positions]
    graph = Graph([], [stage.tasks for stage in ordered], [])
    shapes: dict[object, Shape] = {}
    for stage in ordered:
        key = stage.cv if stage.samples is None else ("samples", id(stage.samples))
        try:
            if not 1 <= stage.tasks <= MAX_TASKS_PER_JOB:
                raise InputError(f"expected 1 to {MAX_TASKS_PER_JOB:,} tasks, not {stage.tasks}")
            if key not in shapes:
                shapes[key] = _shape(stage)
        except InputError as error:
            place = f"stage {stage.name!r}: " if len(stages) > 1 else ""
            raise InputError(f"{place}{error}") from None
        graph.shapes.append(shapes[key])
        graph.parents.append(tuple({positions[name] for name in parents[stage.name]}))
    return ordered, graph


def _shape(stage: Stage) -> Shape:
    if stage.samples is None:
        if not 0 <= stage.cv <= MAX_CV:
            raise InputError(f"expected a cv from 0 to {MAX_CV}, not {stage.cv:g}")
        return ForkTail(stage.cv)
    times = np.asarray(stage.samples, dtype=float)
    if times.ndim != 1 or not 0 < times.sum() < math.inf or times.min() < 0:
        raise InputError("samples are task times in seconds: none negative, and not all zero")
    return Measured(times)


def _work(stage: Stage, shape: Shape) -> float | None:
    if stage.work is None:
        return shape.seconds if isinstance(shape, Measured) else None
    # A stage of no length still needs a share of the time, for its messages if nothing else.
    return max(parse_duration(stage.work), 1e-6)


def _out_of_reach(graph: Graph, works: Floats, targets: Sequence[Target], idle: Floats) -> bool:
    """The bounds from samples are cautious, so only their plain estimates can rule a target out."""
    missed = [target for target, time in zip(targets, idle, strict=True) if _misses(time, target)]
    if not missed or not any(isinstance(shape, Measured) for shape in graph.shapes):
        return bool(missed)
    for target in missed:
        # A job is at least as slow as any one stage's tail, and about as slow as its medians.
        tails, medians = (
            works
            * [_seen(shape, k, tail) for shape, k in zip(graph.shapes, graph.tasks, strict=True)]
            for tail in (target.tail, max(target.tail, 0.5))
        )
        if _misses(max(tails.max(), longest_path(graph.parents, medians.tolist())), target):
            return True
    return False


def _misses(seconds: float, target: Target) -> bool:
    return seconds > target.seconds * (1 + 1e-9)


def _seen(shape: Shape, tasks: int, tail: float) -> float:
    if isinstance(shape, Measured):
        return shape.seen(tasks, tail)
    return float(shape.slowest(tasks, np.array([tail]))[0])


def _rounded_up(target: Target, seconds: float) -> str:
    seconds = max(seconds, 1e-9)
    step = 10.0 ** (math.floor(math.log10(seconds)) - 2)
    return str(Target(math.ceil(seconds / step - 1e-7) * step, target.percentile))


def _lacks_samples(budget: StageBudget) -> bool:
    return (budget.samples or 0) < (budget.samples_needed or 0)


def _notes(targets: Sequence[Target], graph: Graph, budgets: list[StageBudget]) -> Iterator[str]:
    if short := [budget for budget in budgets if _lacks_samples(budget)]:
        worst = max(short, key=lambda budget: budget.samples_needed or 0)
        place = f" of stage {worst.name!r}" if len(budgets) > 1 else ""
        yield (
            f"Too few samples{place} for this quantile: there are {worst.samples:,}, and it takes"
            f" {worst.samples_needed:,}. The tail beyond them is extrapolated, so the budget is"
            " an estimate, not a bound."
        )
    if any(isinstance(shape, ForkTail) and shape.cv > 1 for shape in graph.shapes):
        yield "The closed form can put a heavy tail far too low. Measured samples are safer."
    for target in targets:
        if target.percentile == 100:
            yield f"The deadline of {target} is planned to hold for {1 - target.tail:.0%} of jobs."
    if len(budgets) > 1 and (unknown := [b.name for b in budgets if b.rate is None]):
        yield f"Stages with no known time, such as {unknown[0]!r}, count as average ones."
