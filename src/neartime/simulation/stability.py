"""Whether a cluster keeps up with a steady stream, judged from the backlog of each class.

Cut the run into windows and look at the backlog's change over each. If the queue is stable the
changes cancel, so their mean lies well within one standard error of zero. If it is unstable they
share a drift, and the mean stands out further the longer the run.
"""

from typing import Final

import numpy as np

from neartime.model.columns import Array, Columns
from neartime.model.runlog import UNFINISHED, RunLog

_WINDOWS: Final = 25
_FILLING: Final = 0.1  # the share of the run in which a stable queue grows too
# In standard errors. Above the first a longer run is called for; above the second it is growth.
_DOUBTFUL: Final = 0.5
_SIGNIFICANT: Final = 1.5
# From the first to the last quarter of the windows, steady growth multiplies the backlog by 4.
_LEAST_GROWTH: Final = 2.0
_LEAST_JOBS: Final = 10


class Trend:
    """The backlogs between two times, of which the second may be the present."""

    def __init__(self, log: RunLog, start: float, end: float) -> None:
        backlogs = _backlogs(log, np.linspace(start + _FILLING * (end - start), end, _WINDOWS + 1))
        changes = np.diff(backlogs)
        rise = changes.sum(axis=1)
        noise = changes.std(axis=1, ddof=1) * np.sqrt(_WINDOWS)
        early = backlogs[:, : _WINDOWS // 4].mean(axis=1)
        late = backlogs[:, -(_WINDOWS // 4) :].mean(axis=1)
        risen = rise >= _LEAST_JOBS
        self.doubtful = bool(np.any(risen & (rise > _DOUBTFUL * noise)))
        self.growing = bool(
            np.any(risen & (rise > _SIGNIFICANT * noise) & (late > _LEAST_GROWTH * early))
        )


def _backlogs(log: RunLog, times: Array) -> Array:
    """Open jobs at each time, with a row for each of the log's terms, and one for all."""
    columns = Columns(log)
    shape = (len(columns.terms), len(times) + 1)
    steps = np.zeros(shape[0] * shape[1], np.int64)
    for _, jobs in columns.jobs():
        rows = jobs["terms"].astype(np.intp) * shape[1]
        ends = np.where(jobs["outcome"] == UNFINISHED, np.inf, jobs["end"])
        steps += np.bincount(rows + np.searchsorted(times, jobs["arrived"]), minlength=len(steps))
        steps -= np.bincount(rows + np.searchsorted(times, ends), minlength=len(steps))
    backlogs = np.cumsum(steps.reshape(shape), axis=1)[:, :-1]
    return np.vstack([backlogs, backlogs.sum(axis=0)])
