"""One attempt at a Dask task: how it ended, and what can be said of it meanwhile."""

from typing import Any

from distributed.scheduler import TaskState, WorkerState

from neartime.core.scheduler import Core
from neartime.core.state import Task
from neartime.live.steering.graphs import Entry
from neartime.live.steering.sources import Route
from neartime.model.reasons import Reason, awaiting
from neartime.model.runlog import CANCELLED, DONE, FAILED, LOST
from neartime.report.explain import TaskStory

_BY_DASK = "Dask placed it: it needs a resource, is an actor, or was placed before the steering."
_NO_WORKER = "It starts when a worker joins that meets its restrictions and has its resources."


class Attempt:
    """From the task's becoming ready until it leaves its worker."""

    __slots__ = (
        "arrived", "fetch", "node", "outcome", "retries", "route", "seat_lends",
        "started", "task", "ts", "worker",
    )  # fmt: skip

    def __init__(self, ts: TaskState, arrived: float) -> None:
        self.ts = ts
        self.arrived = self.started = arrived
        self.retries = ts.retries
        self.task: Task | None = None  # none if Dask placed it
        self.seat_lends: bool | None = None  # none unless it is counted among the seats
        self.worker: WorkerState | None = None
        self.node = ""
        self.route = Route()
        self.outcome = CANCELLED
        self.fetch = 0.0

    def conclude(self, now: float, worker_left: bool, startstops: list[dict[str, Any]]) -> None:
        """Call it as the task leaves its worker, with the times that were measured there."""
        ts = self.ts
        if ts.state == "memory":
            self.outcome = DONE
        elif worker_left:
            self.outcome = LOST
        elif ts.state == "erred" or ts.retries < self.retries:
            self.outcome = FAILED
        held = now - self.started
        transfers = [span for span in startstops if span["action"] == "transfer"]
        computing = _extent([span for span in startstops if span["action"] == "compute"])
        self.fetch = max(0.0, min(_extent(transfers), held - computing))
        if self.task is None and startstops:
            # It may have waited long on the worker.
            self.started = now - min(_extent(startstops), held)

    def reasons(self) -> tuple[Reason, ...]:
        if self.task is not None:
            return tuple(self.task.story or ())
        return (Reason(self.arrived, "dask", _BY_DASK, {"worker": self.node}),) if self.node else ()


def story_so_far(core: Core, ts: TaskState, entry: Entry, attempt: Attempt | None) -> TaskStory:
    reasons = entry.reasons + (attempt.reasons() if attempt else ())
    if ts.state == "processing":
        return TaskStory(entry.stage, entry.index, "running", reasons)
    if attempt is not None and attempt.task is not None:
        why = core.why_waiting(attempt.task)
    elif ts.waiting_on:
        why = awaiting(core.now, sorted({dependency.prefix.name for dependency in ts.waiting_on}))
    else:
        why = Reason(core.now, "no-worker", _NO_WORKER)
    return TaskStory(entry.stage, entry.index, "waiting", (*reasons, why))


def _extent(spans: list[dict[str, Any]]) -> float:
    if not spans:
        return 0.0
    return float(max(span["stop"] for span in spans) - min(span["start"] for span in spans))
