"""Several seeds of one experiment as one summary, with confidence intervals."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from neartime.model.levels import LEVEL_NAMES
from neartime.model.targets import Target
from neartime.report.classes import class_order
from neartime.report.histogram import at_rank, rank
from neartime.report.time_went import heaviest
from neartime.report.values import (
    COUNTS,
    ClassResult,
    Interval,
    StageTime,
    Summary,
    TargetResult,
)

_ADDED = ("seeds", "jobs", "tasks", "warmup_jobs", "pauses", "failed_attempts", "lost_attempts")


def merge(seeds: Sequence[Summary]) -> Summary:
    """Pool the jobs of one summary for each seed. It is unstable if any of them is."""
    if len(seeds) == 1:
        return seeds[0]
    histograms: dict[str, Counter[int]] = {}
    parts: dict[str, list[ClassResult]] = {}
    for seed in seeds:
        for name, result in seed.classes.items():
            parts.setdefault(name, []).append(result)
            histograms.setdefault(name, Counter()).update(seed.drawings.histograms[name])

    def order(name: str) -> tuple[float, str, str]:
        return class_order(name, tuple(Target(t.seconds) for t in parts[name][0].targets))

    used = [seed.utilisation for seed in seeds if seed.utilisation is not None]
    tasks = sum(seed.tasks for seed in seeds)
    merged = replace(
        seeds[0],
        **{name: sum(getattr(seed, name) for seed in seeds) for name in _ADDED},
        stable=all(seed.stable for seed in seeds),
        seconds=round(sum(seed.seconds for seed in seeds) / len(seeds), 6),
        utilisation=round(sum(used) / len(used), 6) if used else None,
        locality={
            level: sum(seed.locality[level] * seed.tasks for seed in seeds) / max(tasks, 1)
            for level in LEVEL_NAMES
        },
        fetched_bytes={
            level: sum(seed.fetched_bytes[level] for seed in seeds) for level in LEVEL_NAMES
        },
        classes={name: _pool(parts[name], histograms[name]) for name in sorted(parts, key=order)},
        drawings=replace(
            seeds[0].drawings, histograms={name: dict(c) for name, c in histograms.items()}
        ),
    )
    return merged if all(seed.has_latencies for seed in seeds) else without_latencies(merged)


def without_latencies(summary: Summary) -> Summary:
    """An unstable run's latencies tell only how long it was left running."""
    classes = {
        name: replace(
            result,
            mean=None,
            p50=None,
            p99=None,
            max=None,
            intervals={},
            targets=tuple(
                replace(target, measured=None, met=False, interval=None)
                for target in result.targets
            ),
        )
        for name, result in summary.classes.items()
    }
    return replace(summary, stable=False, classes=classes)


def _pool(seeds: list[ClassResult], counts: dict[int, int]) -> ClassResult:
    totals = {name: sum(getattr(seed, name) for seed in seeds) for name in COUNTS}
    done = totals["jobs"]
    submitted = sum(seed.submitted for seed in seeds)
    seconds = sum(seed.jobs * (seed.mean or 0) for seed in seeds)
    values = {
        name: [getattr(seed, name) for seed in seeds if seed.jobs]
        for name in ("mean", "p50", "p99")
    }
    figures = {
        "mean": round(seconds / done, 6) if done else None,
        "p50": _pooled_percentile(counts, rank(50, done), values["p50"]),
        "p99": _pooled_percentile(counts, rank(99, done), values["p99"]),
    }
    return ClassResult(
        **totals,
        mean=figures["mean"],
        p50=figures["p50"],
        p99=figures["p99"],
        max=max((seed.max for seed in seeds if seed.max is not None), default=None),
        targets=tuple(
            _pool_target(targets, counts, submitted)
            for targets in zip(*(seed.targets for seed in seeds), strict=True)
        ),
        intervals={
            name: interval
            for name, figure in figures.items()
            if (interval := _interval(figure, values[name]))
        },
    )


def _pool_target(
    seeds: Sequence[TargetResult], counts: dict[int, int], submitted: int
) -> TargetResult:
    target = seeds[0]
    late = sum(seed.late for seed in seeds)
    wanted = rank(target.percentile, submitted)
    met = submitted - late >= wanted
    values = [seed.measured for seed in seeds]
    measured = _pooled_percentile(counts, wanted, values)
    if measured is not None:
        # The verdict comes from exact counts, and a bin's width must not contradict it.
        measured = min(measured, target.seconds) if met else max(measured, target.seconds + 1e-6)
    return replace(
        target,
        measured=measured,
        met=met,
        late=late,
        interval=_interval(measured, values),
        time_went=() if met else _pool_stages(seeds),
    )


def _pooled_percentile(
    counts: dict[int, int], wanted: int, of_seeds: Sequence[float | None]
) -> float | None:
    """A pooled percentile lies between the seeds' own, which undoes some of the bins' rounding."""
    binned = at_rank(counts, wanted)
    bounds = [math.inf if value is None else value for value in of_seeds]
    if binned is None or min(bounds) == math.inf:
        return None
    if wanted == sum(counts.values()) and max(bounds) < math.inf:
        return max(bounds)
    return round(min(max(binned, min(bounds)), max(bounds)), 6)


def _interval(centre: float | None, values: Sequence[float | None]) -> Interval | None:
    """Student's 95% interval, from the spread between seeds."""
    known = [value for value in values if value is not None]
    if centre is None or len(known) < max(len(values), 2):
        return None
    from scipy.special import stdtrit  # a single run does without SciPy

    half = float(stdtrit(len(known) - 1, 0.975) * np.std(known, ddof=1)) / math.sqrt(len(known))
    return round(max(centre - half, 0.0), 6), round(centre + half, 6)


def _pool_stages(seeds: Sequence[TargetResult]) -> tuple[StageTime, ...]:
    by_name: dict[str, list[StageTime]] = {}
    for seed in seeds:
        for stage in seed.time_went:
            by_name.setdefault(stage.stage, []).append(stage)
    pooled = []
    for name, stages in by_name.items():
        weights = [stage.jobs for stage in stages]
        means = np.average([list(stage.parts.values()) for stage in stages], 0, weights)
        pooled.append(StageTime(name, sum(weights), *np.round(means, 6).tolist()))
    return heaviest(pooled)
