"""A run log read as NumPy columns, a chunk at a time, so that reading costs little memory."""

from collections.abc import Iterator
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from neartime.model.runlog import JOB_COLUMNS, STRETCH_COLUMNS, RunLog

Array = NDArray[Any]
Floats = NDArray[np.float64]

STRETCH_ROW: Final = np.dtype([(name, "<" + code) for name, code in STRETCH_COLUMNS.items()])
JOB_ROW: Final = np.dtype([(name, "<" + code) for name, code in JOB_COLUMNS.items()])
CHUNK_ROWS: Final = 65_536


class Columns:
    """The rows that a log has now. It may go on growing, even in another thread."""

    def __init__(self, log: RunLog) -> None:
        self.log = log
        # Taken in this order, no row refers to anything that is missing from the rest.
        self.stretch_count = len(log.stretches) // STRETCH_ROW.itemsize
        self.job_count = len(log.jobs) // JOB_ROW.itemsize
        self.stages = list(log.stages)
        self.workers = list(log.workers)
        self.terms = list(log.terms)

    def stretches(self) -> Iterator[Array]:
        for first in range(0, self.stretch_count, CHUNK_ROWS):
            yield _rows(self.log.stretches, STRETCH_ROW, first, self.stretch_count)

    def jobs(self) -> Iterator[tuple[int, Array]]:
        """Chunks of jobs, each with the number of its first job."""
        for first in range(0, self.job_count, CHUNK_ROWS):
            yield first, _rows(self.log.jobs, JOB_ROW, first, self.job_count)

    def terms_of_jobs(self) -> Array:
        """For each job, its index in `terms`."""
        indexes = np.empty(self.job_count, np.min_scalar_type(len(self.terms)))
        for first, jobs in self.jobs():
            indexes[first : first + len(jobs)] = jobs["terms"]
        return indexes


def _rows(packed: bytearray, row: np.dtype[Any], first: int, count: int) -> Array:
    # The slice is a copy: a view would forbid the log to grow for as long as it lived.
    last = min(first + CHUNK_ROWS, count)
    return np.frombuffer(packed[first * row.itemsize : last * row.itemsize], row)
