"""Prometheus metrics, which Dask's scheduler serves beside its own at `/metrics`."""

from collections.abc import Iterable
from typing import Final

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric
from prometheus_client.registry import Collector

from neartime.core.scheduler import Core
from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import DONE, OUTCOME_NAMES
from neartime.model.targets import Terms

_BUCKETS: Final = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000)
_MAX_CLASSES: Final = 100  # a program may compute a new target for each job


class Metrics(Collector):
    def __init__(self, core: Core) -> None:
        self._classes: set[str] = set()
        self._jobs = _counter("jobs", "Jobs that have ended.", "class", "outcome")
        self._late = _counter("late_jobs", "Jobs that failed or overran.", "class", "target")
        self._tasks = _counter("tasks", "Attempts that have ended.", "level", "outcome")
        self._fetched = _counter("fetched_bytes", "Dependencies that were fetched.", "level")
        self._seconds = Histogram(
            "neartime_job_seconds", "Times of jobs that succeeded.", ["class"], buckets=_BUCKETS,
            registry=None,
        )  # fmt: skip
        self._waiting = Gauge("neartime_waiting_tasks", "Tasks with no slot yet.", registry=None)
        self._waiting.set_function(lambda: len(core.waiting))
        REGISTRY.register(self)

    def describe(self) -> Iterable[Metric]:
        return []  # claims no names, or a second scheduler in the process could not be steered

    def collect(self) -> Iterable[Metric]:
        parts = (self._jobs, self._late, self._seconds, self._tasks, self._fetched, self._waiting)
        return [metric for part in parts for metric in part.collect()]

    def close(self) -> None:
        REGISTRY.unregister(self)

    def count_attempt(self, level: int, outcome: int, fetched: list[int]) -> None:
        self._tasks.labels(LEVEL_NAMES[level], OUTCOME_NAMES[outcome]).inc()
        for name, size in zip(LEVEL_NAMES, fetched, strict=True):
            if size:
                self._fetched.labels(name).inc(size)

    def count_job(self, terms: Terms, outcome: int, seconds: float) -> None:
        name = terms.job_class or ", ".join(map(str, terms.targets)) or "best-effort"
        if len(self._classes) < _MAX_CLASSES:
            self._classes.add(name)
        known = name in self._classes
        name = name if known else "other"
        self._jobs.labels(name, OUTCOME_NAMES[outcome]).inc()
        if outcome == DONE:
            self._seconds.labels(name).observe(seconds)
        for target in terms.targets:
            late = outcome != DONE or seconds > target.seconds
            self._late.labels(name, str(target) if known else "other").inc(late)


def _counter(name: str, text: str, *labels: str) -> Counter:
    return Counter(f"neartime_{name}", text, labels, registry=None)
