"""Jobs sorted into classes, and each class measured against its targets."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

import numpy as np

from neartime.model.columns import Array, Columns
from neartime.model.runlog import CANCELLED, DONE, FAILED, PROMISES, REFUSED, UNFINISHED
from neartime.model.targets import Target
from neartime.report.histogram import histogram, rank
from neartime.report.values import COUNTS, ClassResult, TargetResult

BEST_EFFORT: Final = "best-effort"
_PROMISED: Final = PROMISES.index("promised")


class Classes:
    """The classes of a log, tightest target first. Jobs with none are grouped by their targets."""

    def __init__(self, columns: Columns) -> None:
        keys = [(terms.job_class, terms.targets) for terms in columns.terms]
        distinct = sorted(set(keys), key=lambda key: class_order(*key))
        self.targets = [targets for _, targets in distinct]
        names = [name or _describe(targets) for name, targets in distinct]
        uses = Counter(names)
        self.names = [
            name if uses[name] == 1 or not job_class else f"{name} ({_describe(targets)})"
            for name, (job_class, targets) in zip(names, distinct, strict=True)
        ]
        position = {key: index for index, key in enumerate(distinct)}
        self.of_terms = np.array([position[key] for key in keys], np.intp)


def class_order(name: str, targets: tuple[Target, ...]) -> tuple[float, str, str]:
    return min((target.seconds for target in targets), default=np.inf), name, _describe(targets)


def _describe(targets: tuple[Target, ...]) -> str:
    return ", ".join(map(str, targets)) or BEST_EFFORT


def _durations(jobs: Array) -> Array:
    """Seconds from submission to end, to the microsecond."""
    seconds: Array = np.round(jobs["end"] - jobs["arrived"], 6)
    return seconds


class _Sample:
    """Every so many of the numbers offered, thinned as they come to stay within `most`."""

    def __init__(self, most: int) -> None:
        self.kept: Array = np.empty(0, np.intp)
        self._most = most
        self._step = 1
        self._seen = 0

    def offer(self, numbers: Array) -> None:
        self.kept = np.concatenate([self.kept, numbers[-self._seen % self._step :: self._step]])
        self._seen += len(numbers)
        while len(self.kept) > self._most:
            self.kept = self.kept[::2]
            self._step *= 2


class Measured:
    """The latencies and outcomes of the jobs from `first_job` on."""

    def __init__(
        self, columns: Columns, classes: Classes, first_job: int, now: float | None
    ) -> None:
        self._columns = columns
        self._classes = classes
        self._first_job = first_job
        self._now = now
        # A promise is about the highest percentile, because any one job may miss a median.
        self._promised_limits = np.array(
            [
                max(targets, key=lambda t: (t.percentile, -t.seconds)).seconds if targets else 0
                for targets in classes.targets
            ]
        )
        size = len(classes.names)
        self._counts = {name: np.zeros(size, np.int64) for name in COUNTS}
        self._undecided = np.zeros(size, np.int64)

        # One array holds every latency, class after class: eight bytes a job, and no copy.
        sizes = np.zeros(size, np.int64)
        for _, _, members in self._chunks():
            sizes += np.bincount(members, minlength=size)
        self._starts = np.cumsum(sizes) - sizes
        self._latencies = np.empty(sizes.sum())
        for _, jobs, members in self._chunks():
            self._take_in(jobs, members)

    def results(self) -> Iterator[tuple[str, ClassResult, dict[int, int]]]:
        """Each class that has jobs: its name, its figures and its histogram."""
        for index, name in enumerate(self._classes.names):
            counts = {key: int(column[index]) for key, column in self._counts.items()}
            if not any(counts.values()):
                continue
            seconds = self._latencies[self._starts[index] :][: counts["jobs"]]
            seconds.sort()
            done = len(seconds)
            judged = sum(counts[key] for key in ("failed", "cancelled", "refused", "unfinished"))
            judged += done - int(self._undecided[index])
            result = ClassResult(
                **counts,
                mean=round(float(seconds.mean()), 6) if done else None,
                p50=_at_rank(seconds, rank(50, done)),
                p99=_at_rank(seconds, rank(99, done)),
                max=_at_rank(seconds, rank(100, done)),
                targets=tuple(_judge(t, seconds, judged) for t in self._classes.targets[index]),
                intervals={},
            )
            yield name, result, histogram(seconds)

    def slow_jobs(self, missed: list[tuple[str, TargetResult]], most: int) -> list[Array]:
        """For each target, at most `most` jobs that overran it, spread evenly over the run.

        A job that failed quickly is late too, but it has nothing to tell about time.
        """
        position = {name: index for index, name in enumerate(self._classes.names)}
        samples = [_Sample(most) for _ in missed]
        for first, jobs, members in self._chunks():
            overdue = (jobs["outcome"] == UNFINISHED) & ~self._is_undecided(jobs, members)
            seconds = np.where(overdue, np.inf, _durations(jobs))
            order = np.argsort(members, kind="stable")
            edges = np.searchsorted(members[order], np.arange(len(position) + 1))
            for sample, (name, target) in zip(samples, missed, strict=True):
                own = order[edges[position[name]] : edges[position[name] + 1]]
                sample.offer(own[seconds[own] > target.seconds] + first)
        return [sample.kept for sample in samples]

    def _chunks(self) -> Iterator[tuple[int, Array, Array]]:
        for first, jobs in self._columns.jobs():
            skipped = max(self._first_job - first, 0)
            if skipped < len(jobs):
                kept = jobs[skipped:]
                yield first + skipped, kept, self._classes.of_terms[kept["terms"]]

    def _is_undecided(self, jobs: Array, members: Array) -> Array:
        """In a run that goes on, the jobs that can still end in time."""
        if self._now is None:
            return np.zeros(len(jobs), bool)
        in_time = self._now - jobs["arrived"] <= self._promised_limits[members]
        undecided: Array = (jobs["outcome"] == UNFINISHED) & in_time
        return undecided

    def _take_in(self, jobs: Array, members: Array) -> None:
        size = len(self._starts)
        seconds, outcome = _durations(jobs), jobs["outcome"].copy()
        done = outcome == DONE
        promised = jobs["promise"] == _PROMISED
        limits = self._promised_limits[members]

        order = np.argsort(members[done], kind="stable")
        grouped = members[done][order]
        sizes = np.bincount(grouped, minlength=size)
        shifts = self._starts + self._counts["jobs"] - (np.cumsum(sizes) - sizes)
        self._latencies[shifts[grouped] + np.arange(len(grouped))] = seconds[done][order]

        for name, chosen in {
            "jobs": done,
            "failed": outcome == FAILED,
            "cancelled": outcome == CANCELLED,
            "refused": outcome == REFUSED,
            "unfinished": outcome == UNFINISHED,
            "demoted": (limits > 0) & ~jobs["in_lane"] & (outcome != REFUSED),
            "promised": promised,
            "promises_kept": promised & done & (seconds <= limits),
        }.items():
            self._counts[name] += np.bincount(members[chosen], minlength=size)
        self._undecided += np.bincount(members[self._is_undecided(jobs, members)], minlength=size)


def _at_rank(seconds: Array, wanted: int) -> float | None:
    return float(seconds[wanted - 1]) if wanted <= len(seconds) else None


def _judge(target: Target, seconds: Array, judged: int) -> TargetResult:
    """`seconds` are those of the jobs that succeeded. The rest of `judged` rank behind them."""
    measured = _at_rank(seconds, rank(target.percentile, judged))
    # A limit such as 0.1 + 0.2 must not differ from a latency of 0.3.
    limit = round(target.seconds, 9)
    late = judged - int(np.searchsorted(seconds, limit, side="right"))
    met = late == 0 or (measured is not None and measured <= limit)
    return TargetResult(str(target), target.percentile, limit, measured, met, late)
