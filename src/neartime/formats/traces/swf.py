"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers for each job."""

from collections.abc import Iterator
from functools import cache

from neartime.formats.traces.alike import repeated
from neartime.formats.traces.reading import Reading
from neartime.model.limits import (
    MAX_TASKS_PER_JOB,
    MAX_TRACE_SECONDS,
    TOO_MANY_TASKS,
)
from neartime.model.work import ONLY_STAGE, JobSpec, Needs, StageSpec, TaskSpec

_FIELDS = 18
_JOB, _SUBMIT, _RUN, _PROCESSORS, _ASKED_PROCESSORS, _ASKED_TIME = 0, 1, 3, 4, 7, 8
_STATUS, _USER, _PROGRAM = 10, 11, 13
# A job that was swapped out has a row for each part, beside the row for the whole.
_PARTS = ("2", "3", "4")


def recognises(line: str) -> bool:
    return line[0] == ";" or (line[0].isdigit() and len(line.split()) == _FIELDS)


def read(reading: Reading) -> Iterator[JobSpec]:
    skip = reading.remarks.skip
    needs_of = cache(_needs)
    for number, line in reading.source.lines():
        if line[0] == ";":
            continue
        row = line.split(None, _FIELDS)
        if len(row) != _FIELDS:
            skip(f"expected {_FIELDS} numbers", number)
            continue
        try:
            at, seconds, width = float(row[_SUBMIT]), float(row[_RUN]), int(row[_PROCESSORS])
            if width < 0:
                width = int(row[_ASKED_PROCESSORS])
            needs = needs_of(row[_USER], row[_PROGRAM], row[_ASKED_TIME])
        except ValueError:
            skip("a time or a count of processors is not a number", number)
            continue
        if width > MAX_TASKS_PER_JOB:
            raise reading.source.error(number, TOO_MANY_TASKS)
        if row[_STATUS] in _PARTS:
            skip("it records one part of a job that has a row of its own", number)
        elif not (0 <= at <= MAX_TRACE_SECONDS and 0 <= seconds <= MAX_TRACE_SECONDS):
            skip("the submit time or the run time is unknown", number)
        elif width < 1:
            skip("the job had no processors, or their number is unknown", number)
        else:
            stage = StageSpec(ONLY_STAGE, repeated(TaskSpec(seconds), width), needs)
            yield JobSpec(row[_JOB], (stage,), at)


def _needs(user: str, program: str, asked_time: str) -> Needs:
    asked = float(asked_time)
    estimate = asked if 0 < asked <= MAX_TRACE_SECONDS else 0.0
    return Needs(f"user {user}, program {program}", estimate=estimate)
