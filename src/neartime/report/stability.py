"""Whether a cluster kept up with a steady stream of jobs."""

import math

import numpy as np

from neartime.model.columns import Columns
from neartime.model.runlog import UNFINISHED


def keeps_up(columns: Columns, first_arrival: float, last_arrival: float) -> bool:
    """False if the backlog of jobs was still climbing when the arrivals ended.

    The first quarter of the run is left for the queues to fill. A backlog that grows for ever
    then rises through the other three, by more than chance would raise it at full load: about
    the square root of the number of jobs.
    """
    if last_arrival <= first_arrival:
        return True
    edges = np.linspace(first_arrival, last_arrival, 5)[1:]
    job_seconds = np.zeros(len(edges))
    for _, jobs in columns.jobs():
        arrived = jobs["arrived"].copy()
        end = np.where(jobs["outcome"] == UNFINISHED, np.inf, jobs["end"])
        job_seconds += [(np.minimum(end, edge) - np.minimum(arrived, edge)).sum() for edge in edges]
    second, third, fourth = np.diff(job_seconds) / np.diff(edges)
    rise = fourth - second
    still_rising = min(third - second, fourth - third) > rise / 8
    return not (still_rising and rise > max(math.sqrt(columns.job_count), second / 4))
