"""The part of a run that a timeline shows: all of a small one, or a window around a pause."""

import math
from typing import Final

import numpy as np
from msgspec.structs import replace

from neartime.model.columns import STRETCH_ROW, Array, Columns
from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import JOB, OUTCOME_NAMES, PAUSED
from neartime.model.topology import Node
from neartime.report.classes import Classes
from neartime.report.histogram import RESOLUTION
from neartime.report.values import Bar, Timeline, Track

# A run within both of these is shown whole.
MAX_STRETCHES: Final = 400
MAX_WORKERS: Final = 40
# Of a larger one, about this much stays legible.
WINDOW_SLOTS: Final = 16
STRETCHES_PER_SLOT: Final = 25


def timeline(
    columns: Columns, classes: Classes, known: dict[str, Node], start: float, end: float
) -> Timeline | None:
    if not columns.stretch_count or end <= start:
        return None
    index = {name: position for position, name in enumerate(columns.workers)}
    slots = {index[name]: node.slots or 1 for name, node in known.items() if name in index}
    slots |= {index[name]: 1 for name in sorted(index.keys() - known.keys())}
    worker, middle = _anchor(columns)
    if columns.stretch_count <= MAX_STRETCHES and len(slots) <= MAX_WORKERS:
        workers, most = list(slots), MAX_STRETCHES
    else:
        workers = _neighbours(slots, worker)
        most = min(STRETCHES_PER_SLOT * sum(slots[w] for w in workers), MAX_STRETCHES)
    rows, reach = _nearest(columns, workers, middle, most)
    first, last = max(middle - reach, start), min(middle + reach, end)
    tracks = tuple(_track(columns, classes, w, rows[rows["worker"] == w], last) for w in workers)
    return Timeline(first, last, tracks, whole=len(rows) == columns.stretch_count)


def _anchor(columns: Columns) -> tuple[int, float]:
    """The worker and time of a pause in the middle of the run, or else of any task's end there."""
    pauses: list[tuple[int, float]] = []
    others: list[tuple[int, float]] = []
    for rows in columns.stretches():
        for found, chosen in ((pauses, rows[rows["outcome"] == PAUSED]), (others, rows)):
            if len(chosen):
                found.append(chosen[["worker", "end"]][len(chosen) // 2].item())
    candidates = pauses or others
    return candidates[len(candidates) // 2]


def _neighbours(slots: dict[int, int], anchor: int) -> list[int]:
    """`anchor` and the workers next to it, in the cluster's order."""
    workers = list(slots)
    middle = workers.index(anchor)
    outwards = np.argsort(np.abs(np.arange(len(workers)) - middle), kind="stable")
    taken = np.cumsum(np.array(list(slots.values()))[outwards])
    return [workers[position] for position in sorted({middle, *outwards[taken <= WINDOW_SLOTS]})]


def _nearest(columns: Columns, workers: list[int], time: float, most: int) -> tuple[Array, float]:
    """The workers' stretches nearest to a time, and how far from it none is missing."""
    shown = np.zeros(len(columns.workers), bool)
    shown[workers] = True
    kept = np.empty(0, STRETCH_ROW)
    reach = math.inf
    for rows in columns.stretches():
        near = (rows["start"] < time + reach) & (rows["end"] > time - reach)
        kept = np.concatenate([kept, rows[near & shown[rows["worker"]]]])
        if len(kept) > most:
            distances = np.maximum(kept["start"] - time, time - kept["end"])
            order = np.argsort(distances, kind="stable")
            kept = kept[order[:most]]
            # On a worker of very many slots, even those running at that time may be too many.
            if distances[order[most]] > RESOLUTION:
                reach = float(distances[order[most]])
    return kept[np.lexsort((kept["end"], kept["start"]))], reach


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
