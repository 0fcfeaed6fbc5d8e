"""The runs table: a CSV row for each unbroken stretch that a task spent on a slot."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

import numpy as np

from neartime.formats.spreadsheet import open_csv, text_cell
from neartime.model.columns import Array, Columns
from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import OUTCOME_NAMES, RunLog

HEADER: Final = "job,stage,task,class,worker,level,arrived,start,end,outcome\n"
_ROW: Final = "%s,%s,%d,%s,%s,%s,%.6f,%.6f,%.6f,%s\n"


def write_runs(path: Path | str, log: RunLog) -> None:
    with open_csv(path) as file:
        file.writelines(runs_text(log))


def runs_text(log: RunLog) -> Iterator[str]:
    """The table in pieces of whole lines. Rows come in the order in which the stretches ended."""
    columns = Columns(log)
    terms = columns.terms_of_jobs()
    classes = _cells(terms.job_class for terms in columns.terms)
    stages, workers = _cells(columns.stages), _cells(columns.workers)
    levels, outcomes = _cells(LEVEL_NAMES), _cells(OUTCOME_NAMES)
    named, name_of = log.job_names, log.job_name
    yield HEADER
    for rows in columns.stretches():
        jobs, job_of_row = np.unique(rows["job"], return_inverse=True)
        # A generated name needs no guard, and a simulation has millions.
        names = [text_cell(named[j]) if j in named else name_of(j) for j in jobs.tolist()]
        fields = [
            np.array(names, object)[job_of_row],
            stages[rows["stage"]],
            rows["task"],
            classes[terms[rows["job"]]],
            workers[rows["worker"]],
            levels[rows["level"]],
            rows["arrived"],
            rows["start"],
            rows["end"],
            outcomes[rows["outcome"]],
        ]
        yield "".join(map(_ROW.__mod__, zip(*(field.tolist() for field in fields), strict=True)))


def _cells(names: Iterable[str]) -> Array:
    return np.array([text_cell(name) for name in names], object)
