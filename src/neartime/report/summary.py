"""A run log boiled down to a `Summary`, the same live and simulated."""

import json
from collections.abc import Iterable, Sequence
from typing import Final, TypeVar

import numpy as np
from msgspec.structs import replace

from neartime.model.columns import Columns
from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import DONE, FAILED, LOST, OUTCOME_NAMES, PAUSED, RunLog
from neartime.model.topology import Node
from neartime.report.classes import Classes, Measured
from neartime.report.heat import heat_map
from neartime.report.merging import without_latencies
from neartime.report.time_went import time_went
from neartime.report.timeline import timeline
from neartime.report.values import ClassResult, Drawings, StageMemory, Summary

__all__ = ["Summary", "summarize", "to_json"]

LATE_JOBS_PER_TARGET: Final = 2_000

Number = TypeVar("Number", int, float)


def summarize(
    log: RunLog,
    policy: str = "neartime",
    load: float | None = None,
    *,
    nodes: Iterable[Node] = (),
    warmup: float = 0.0,
    stable: bool = True,
    now: float | None = None,
) -> Summary:
    """Summarise a run. `merging.merge` joins the summaries of several seeds.

    Args:
        nodes: the workers, with their racks and slots. Utilisation needs them.
        warmup: the fraction of jobs, from the first, to leave out of latencies and locality.
        stable: whether the cluster kept up. If not, latencies are None and targets are missed.
        now: the time, if the run is still going. A job that can still end in time is then left
            out of its targets; otherwise every unfinished job is late.
    """
    columns = Columns(log)
    known = {node.name: node for node in nodes}
    classes = Classes(columns)
    first_job = int(columns.job_count * warmup)
    totals = _Totals(columns, first_job)
    results, histograms = _measure_classes(columns, classes, first_job, now)
    summary = Summary(
        policy=policy,
        load=load,
        stable=True,
        seeds=1,
        jobs=totals.jobs,
        tasks=int(totals.outcomes[DONE]),
        warmup_jobs=first_job,
        seconds=round(totals.end - totals.start, 6),
        utilisation=totals.utilisation(known),
        pauses=int(totals.outcomes[PAUSED]),
        failed_attempts=int(totals.outcomes[FAILED]),
        lost_attempts=int(totals.outcomes[LOST]),
        locality=_by_level((totals.levels / max(totals.levels.sum(), 1)).tolist()),
        fetched_bytes=_by_level(log.fetched_bytes),
        peak_memory=_peak_memory(log),
        classes=results,
        drawings=Drawings(
            histograms,
            heat_map(columns, known, totals.start, totals.end),
            timeline(columns, classes, known, totals.start, totals.end),
        ),
    )
    return summary if stable else without_latencies(summary)


def to_json(summaries: Iterable[Summary], **beside: object) -> str:
    """Strict JSON on one line, the same for the same logs."""
    results = [summary.as_dict() for summary in summaries]
    return json.dumps({"results": results, **beside}, allow_nan=False)


class _Totals:
    """What can be added up without regard to classes."""

    def __init__(self, columns: Columns, first_job: int) -> None:
        self._workers = columns.workers
        self.jobs = 0
        self.start = last_arrival = self.end = warm = 0.0
        for first, jobs in columns.jobs():
            earliest = float(jobs["arrived"].min())
            self.start = min(self.start, earliest) if first else earliest
            last_arrival = max(last_arrival, float(jobs["arrived"].max()))
            self.end = max(self.end, float(jobs["end"].max()))
            self.jobs += int(np.count_nonzero(jobs["outcome"] == DONE))
            if first <= first_job < first + len(jobs):
                warm = float(jobs["arrived"][first_job - first])

        # A run with a warm-up is a steady stream, and its emptying is as untypical as its filling.
        steady = first_job > 0 and warm < last_arrival
        window = (warm, last_arrival) if steady else (self.start, np.inf)
        self._slot_seconds = 0.0
        self.outcomes = np.zeros(len(OUTCOME_NAMES), np.int64)
        self.levels = np.zeros(len(LEVEL_NAMES), np.int64)
        for rows in columns.stretches():
            self.end = max(self.end, float(rows["end"].max()))
            self.outcomes += np.bincount(rows["outcome"], minlength=len(self.outcomes))
            counted = (rows["outcome"] == DONE) & (rows["job"] >= first_job)
            self.levels += np.bincount(rows["level"][counted], minlength=len(self.levels))
            seconds = rows["end"].clip(*window) - rows["start"].clip(*window)
            self._slot_seconds += float((seconds * rows["slots"]).sum())
        self._seconds = min(window[1], self.end) - window[0]

    def utilisation(self, nodes: dict[str, Node]) -> float | None:
        slots = sum(node.slots or 1 for node in nodes.values() if node.in_service)
        if not slots or self._seconds <= 0 or any(name not in nodes for name in self._workers):
            return None
        return round(self._slot_seconds / (slots * self._seconds), 6)


def _measure_classes(
    columns: Columns, classes: Classes, first_job: int, now: float | None
) -> tuple[dict[str, ClassResult], dict[str, dict[int, int]]]:
    measured = Measured(columns, classes, first_job, now)
    results, histograms = {}, {}
    for name, result, counts in measured.results():
        results[name], histograms[name] = result, counts
    missed = [(name, t) for name, result in results.items() for t in result.targets if not t.met]
    if missed:
        samples = measured.slow_jobs(missed, LATE_JOBS_PER_TARGET)
        for (name, target), stages in zip(missed, time_went(columns, samples), strict=True):
            explained = replace(target, time_went=stages)
            targets = tuple(explained if t is target else t for t in results[name].targets)
            results[name] = replace(results[name], targets=targets)
    return results, histograms


def _by_level(values: Sequence[Number]) -> dict[str, Number]:
    return dict(zip(LEVEL_NAMES, values, strict=True))


def _peak_memory(log: RunLog) -> tuple[StageMemory, ...]:
    """Largest first. Jobs of one name count as one."""
    peaks: dict[tuple[str, str], int] = {}
    for (job, stage), size in log.peak_memory.copy().items():
        key = (log.job_name(job), stage)
        peaks[key] = max(size, peaks.get(key, 0))
    stages = [StageMemory(job, stage, size) for (job, stage), size in peaks.items()]
    return tuple(sorted(stages, key=lambda stage: -stage.bytes))
