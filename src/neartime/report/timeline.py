"""The part of a run that a timeline shows: all of a small one, or a window around a pause."""

from typing import Final

import numpy as np
from msgspec.structs import replace

from neartime.model.columns import STRETCH_ROW, Array, Columns
from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import JOB, OUTCOME_NAMES, PAUSED
from neartime.model.topology import Node
from neartime.report.classes import Classes
from neartime.report.values import Bar, Timeline, Track

MAX_STRETCHES: Final = 500
MAX_SLOTS: Final = 24


def timeline(
    columns: Columns, classes: Classes, known: dict[str, Node], start: float, end: float
) -> Timeline | None:
    if not columns.stretch_count or end <= start:
        return None
    counts = np.zeros(len(columns.workers), np.int64)
    # One row from each chunk of the log will do to find its middle.
    pauses, others = [], []
    for rows in columns.stretches():
        counts += np.bincount(rows["worker"], minlength=len(counts))
        paused = np.flatnonzero(rows["outcome"] == PAUSED)
        if len(paused):
            pauses.append(rows[paused[len(paused) // 2]].copy())
        others.append(rows[len(rows) // 2].copy())
    candidates = pauses or others
    anchor = candidates[len(candidates) // 2]

    workers = _neighbours(columns, known, columns.workers[anchor["worker"]])
    span = (end - start) * min(MAX_STRETCHES / counts[workers].sum(), 1)
    first = min(max(float(anchor["end"]) - span / 2, start), end - span)
    rows, last = _window(columns, workers, first, first + span)
    tracks = tuple(
        _track(columns, classes, worker, rows[rows["worker"] == worker], last) for worker in workers
    )
    return Timeline(first, last, tracks, whole=len(rows) == columns.stretch_count)


def _neighbours(columns: Columns, known: dict[str, Node], anchor: str) -> list[int]:
    """The workers to show: a run of them, in the cluster's order, that holds `anchor`."""
    index = {name: position for position, name in enumerate(columns.workers)}
    names = [name for name in known if name in index] + sorted(index.keys() - known.keys())
    run: list[str] = []
    slots = 0
    for name in names:
        size = (known[name].slots or 1) if name in known else 1
        if slots + size > MAX_SLOTS:
            if anchor in run:
                break
            run, slots = [], 0
        run.append(name)
        slots += size
    return [index[name] for name in run]


def _window(columns: Columns, workers: list[int], first: float, last: float) -> tuple[Array, float]:
    """The workers' stretches in the window, and its end, brought forward if a burst fills it."""
    shown = np.zeros(len(columns.workers), bool)
    shown[workers] = True
    kept = np.empty(0, STRETCH_ROW)
    for rows in columns.stretches():
        inside = shown[rows["worker"]] & (rows["end"] >= first) & (rows["start"] <= last)
        kept = np.concatenate([kept, rows[inside]])
        kept = kept[np.argsort(kept["start"], kind="stable")]
        if len(kept) > 2 * MAX_STRETCHES:
            cut = float(kept["start"][2 * MAX_STRETCHES])
            last = cut if cut > first else last
            kept = kept[: 2 * MAX_STRETCHES]
    return kept, last


def _track(columns: Columns, classes: Classes, worker: int, rows: Array, last: float) -> Track:
    """Lay a worker's stretches, which come in order of starting, into as few lanes as hold them."""
    log = columns.log
    bars: list[Bar] = []
    lane_ends: list[float] = []
    paused: dict[tuple[int, int, int], Bar] = {}
    fields = ["job", "stage", "task", "level", "outcome", "start", "end"]
    for job, stage, task, level, outcome, start, end in rows[fields].tolist():
        free = [lane for lane, lane_end in enumerate(lane_ends) if lane_end <= start]
        before = paused.pop((job, stage, task), None)
        if before:
            bars.append(replace(before, start=before.end, end=start, on_slot=False))
        lane = before.lane if before and before.lane in free else min(free, default=len(lane_ends))
        lane_ends[lane : lane + 1] = [end]
        terms = JOB.unpack_from(log.jobs, job * JOB.size)[0]
        bar = Bar(
            task=f"{log.job_name(job)}/{columns.stages[stage]}/{task}",
            job_class=classes.names[classes.of_terms[terms]],
            level=LEVEL_NAMES[level],
            outcome=OUTCOME_NAMES[outcome],
            start=start,
            end=end,
            lane=lane,
        )
        bars.append(bar)
        if outcome == PAUSED:
            paused[job, stage, task] = bar
    bars += [
        replace(b, start=b.end, end=last, on_slot=False) for b in paused.values() if b.end < last
    ]
    return Track(columns.workers[worker], max(len(lane_ends), 1), tuple(bars))
