"""Where late jobs spent their time.

A stage lasts as long as the task that ends it, so that task speaks for it. A mean over all tasks
would hide the one straggler that made the job late.
"""

from collections.abc import Iterable
from typing import Final

import numpy as np

from neartime.model.columns import STRETCH_ROW, Array, Columns
from neartime.model.runlog import DONE, PAUSED
from neartime.report.histogram import RESOLUTION
from neartime.report.values import StageTime

MAX_STAGES: Final = 20
# Of a job with more stages than this, only the chain that decided its end is told.
FEW_STAGES: Final = 8


def time_went(columns: Columns, samples: list[Array]) -> list[tuple[StageTime, ...]]:
    """For each sample of jobs, its stages in the order in which they began."""
    sampled = np.zeros(columns.job_count, bool)
    for sample in samples:
        sampled[sample] = True
    last = _last_stretches(columns, sampled)
    parts = _parts(columns, sampled, last)
    telling = _telling(last, parts)
    last, parts = last[telling], parts[telling]
    jobs = last["job"].copy()
    results = []
    for sample in samples:
        firsts, ends = np.searchsorted(jobs, sample), np.searchsorted(jobs, sample, side="right")
        sizes = ends - firsts
        rows = np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        results.append(_by_stage(columns, last[rows], parts[rows]))
    return results


def heaviest(stages: Iterable[StageTime]) -> tuple[StageTime, ...]:
    """The stages that took the most time, in their given order."""
    stages = list(stages)
    ranked = sorted(stages, key=lambda stage: -stage.jobs * stage.seconds)
    kept = {stage.stage for stage in ranked[:MAX_STAGES]}
    return tuple(stage for stage in stages if stage.stage in kept)


def _stage_keys(rows: Array) -> Array:
    keys: Array = rows["job"].astype(np.int64) << 32 | rows["stage"]
    return keys


def _last_stretches(columns: Columns, sampled: Array) -> Array:
    """The stretch that ended each stage of the sampled jobs, ordered by job and stage."""
    found = [_latest(rows[sampled[rows["job"]]]) for rows in columns.stretches()]
    return _latest(np.concatenate([np.empty(0, STRETCH_ROW), *found]))


def _latest(rows: Array) -> Array:
    # A second copy that lost the race ends later than the one that counted.
    keys = _stage_keys(rows)
    order = np.lexsort((rows["end"], rows["outcome"] == DONE, keys))
    latest: Array = rows[order[np.diff(keys[order], append=-1) != 0]]
    return latest


def _parts(columns: Columns, sampled: Array, last: Array) -> Array:
    """Seconds waiting, fetching, paused and running, for the task of each of `last`."""
    keys = _stage_keys(last)
    found = [np.empty(0, STRETCH_ROW)]
    for chunk in columns.stretches():
        rows = chunk[sampled[chunk["job"]]]
        found.append(rows[last["task"][np.searchsorted(keys, _stage_keys(rows))] == rows["task"]])
    rows = np.concatenate(found)
    tasks = np.searchsorted(keys, _stage_keys(rows))
    arrived = last["arrived"].copy()
    np.minimum.at(arrived, tasks, rows["arrived"])

    # A second copy runs beside the first, so only the last worker's stretches can be added up.
    own = (rows["worker"] == last["worker"][tasks]) & (rows["end"] <= last["end"][tasks])
    order = np.lexsort((rows["end"][own], rows["start"][own], tasks[own]))
    rows, tasks = rows[own][order], tasks[own][order]
    resumed = (rows["outcome"][:-1] == PAUSED) & (tasks[:-1] == tasks[1:])
    gaps = rows["start"][1:] - rows["end"][:-1]
    paused = np.bincount(tasks[1:], gaps * resumed, len(last))
    on_slot = np.bincount(tasks, rows["end"] - rows["start"], len(last))
    fetching = np.minimum(np.bincount(tasks, rows["fetch"], len(last)), on_slot)
    waiting = np.maximum(last["end"] - arrived - on_slot - paused, 0)
    return np.column_stack([waiting, fetching, paused, on_slot - fetching])


def _telling(last: Array, parts: Array) -> Array:
    """Which of `last` to tell of.

    The log doesn't hold a job's graph. But a stage is released when the one that held it up
    ends, so the chain can be followed back from the end of the job.
    """
    telling = np.ones(len(last), bool)
    _, firsts, sizes = np.unique(last["job"], return_index=True, return_counts=True)
    for first, size in zip(firsts[sizes > FEW_STAGES], sizes[sizes > FEW_STAGES], strict=True):
        rows = first + np.argsort(last["end"][first : first + size], kind="stable")
        ends = last["end"][rows]
        ended_before = np.searchsorted(ends, ends - parts[rows].sum(axis=1) + RESOLUTION)
        telling[rows] = False
        position = size - 1
        while position >= 0:
            telling[rows[position]] = True
            position = min(ended_before[position], position) - 1
    return telling


def _by_stage(columns: Columns, last: Array, parts: Array) -> tuple[StageTime, ...]:
    stages, members, counts = np.unique(last["stage"], return_inverse=True, return_counts=True)
    means = np.zeros((len(stages), parts.shape[1]))
    np.add.at(means, members, parts / counts[members, None])
    # Measured from each job's first task, so that the order doesn't depend on which jobs ran when.
    _, jobs = np.unique(last["job"], return_inverse=True)
    job_began = np.full(len(last), np.inf)
    np.minimum.at(job_began, jobs, last["arrived"])
    began = np.bincount(members, last["arrived"] - job_began[jobs]) / counts
    return heaviest(
        StageTime(columns.stages[stages[i]], int(counts[i]), *np.round(means[i], 6).tolist())
        for i in np.argsort(began, kind="stable")
    )
