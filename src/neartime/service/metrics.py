"""The figures at /metrics. Every label has few values, whatever users submit."""

from collections.abc import Container, Sequence
from typing import Final

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import DONE, PAUSED
from neartime.service.views import Job, NodeLoad

_BUCKETS: Final = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000)
_NODE_GAUGES: Final = {
    "slots": ("node_slots", "Slots that the node has."),
    "busy": ("node_busy_slots", "Slots of the node that are in use."),
    "paused": ("node_paused_tasks", "Tasks that are paused on the node."),
    "draining": ("node_draining", "1 if the node takes no new work."),
}


class Metrics:
    def __init__(self, classes: Container[str]) -> None:
        self._classes = classes
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.submitted = self._counter("jobs_submitted", "Jobs that were acknowledged.")
        self._jobs = self._counter("jobs_ended", "Jobs that reached a final state.", "state")
        self._late = self._counter("jobs_late", "Jobs that ended past their target.", "class")
        self._tasks = self._counter("tasks_ended", "Tasks that reached a final state.", "state")
        self._levels = self._counter("task_reads", "Successes by distance from the input.", "level")
        self._pauses = self._counter("pauses", "Times that a task was paused.")
        self._seconds = Histogram(
            "neartime_job_duration_seconds", "From submission to success.", ["class"],
            buckets=_BUCKETS, registry=self._registry,
        )  # fmt: skip
        self._unfinished = self._gauge("unfinished_jobs", "Jobs that have not ended.")
        self._nodes = {field: self._gauge(*text, "node") for field, text in _NODE_GAUGES.items()}

    def job_ended(self, job: Job) -> None:
        unnamed = "other" if job.targets else "best-effort"
        job_class = job.job_class if job.job_class in self._classes else unnamed
        self._jobs.labels(job.state).inc()
        if job.late:
            self._late.labels(job_class).inc()
        if job.state == "done":
            self._seconds.labels(job_class).observe(job.seconds)

    def task_ended(self, state: str) -> None:
        self._tasks.labels(state).inc()

    def stretch_ended(self, level: int, outcome: int) -> None:
        if outcome == DONE:
            self._levels.labels(LEVEL_NAMES[level]).inc()
        elif outcome == PAUSED:
            self._pauses.inc()

    def exposition(self, unfinished: int, nodes: Sequence[NodeLoad]) -> bytes:
        self._unfinished.set(unfinished)
        for field, gauge in self._nodes.items():
            gauge.clear()
            for node in nodes:
                gauge.labels(node.name).set(getattr(node, field))
        return generate_latest(self._registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"neartime_{name}_total", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"neartime_{name}", meaning, labels, registry=self._registry)
