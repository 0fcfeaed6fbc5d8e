"""SWIM's MapReduce workloads: each job's bytes read, shuffled and written, but no task or time."""

import re
from collections.abc import Iterator
from math import ceil

from neartime.formats.delimited import is_total, read_rows
from neartime.formats.traces.alike import Alike, BlockReads, repeated
from neartime.formats.traces.reading import Reading
from neartime.model.limits import (
    MAX_TASKS_PER_JOB,
    MAX_TRACE_SECONDS,
    TOO_MANY_TASKS,
)
from neartime.model.work import JobSpec, Needs, StageSpec, TaskSpec

# The model that makes tasks of bytes. docs/traces.md states it.
BYTES_PER_MAP = 128 * 2**20
BYTES_PER_REDUCE = 2**30
BYTES_PER_SECOND = 32 * 2**20
START_SECONDS = 1.0

# A name, five numbers, and perhaps a path.
_SIGNS = re.compile(
    r'[^\s,;0-9][^\t,;]{0,200}?(?:[\s,;"]++[0-9][0-9.eE+]*+){5}[\s,;"]*+(?:[^\s0-9].*)?'
)
_MAP, _REDUCE = Needs("map"), Needs("reduce")


def recognises(line: str) -> bool:
    return _SIGNS.fullmatch(line) is not None


def read(reading: Reading) -> Iterator[JobSpec]:
    for number, row in read_rows(reading.source):
        try:
            at = float(row[1])
            taken, shuffled, written = int(float(row[3])), int(float(row[4])), int(float(row[5]))
        except (ValueError, IndexError, OverflowError):
            expected = "job, submit time, gap, and bytes of input, shuffle and output"
            reading.remarks.skip(f"expected {expected}", number)
            continue
        name = row[0]
        if is_total(name):
            reading.remarks.skip("a total is not a job", number)
            continue
        if not 0 <= at <= MAX_TRACE_SECONDS or min(taken, shuffled, written) < 0:
            reading.remarks.skip("a time or a size is negative or out of range", number)
            continue
        if (
            taken // BYTES_PER_MAP + (shuffled + written) // BYTES_PER_REDUCE
            >= MAX_TASKS_PER_JOB - 1
        ):
            raise reading.source.error(number, TOO_MANY_TASKS)

        maps = ceil(taken / BYTES_PER_MAP) or 1
        task = _task((taken + (shuffled or written)) / maps)
        file = row[6] if len(row) > 6 else ""
        reads = BlockReads(reading.placement, file or name, taken // maps) if taken else None
        stages: tuple[StageSpec, ...] = (StageSpec("map", Alike(task, maps, reads), _MAP),)
        if shuffled:
            # A reducer reads from every map, so no place is nearer than another.
            reduces = ceil((shuffled + written) / BYTES_PER_REDUCE)
            tasks = repeated(_task((shuffled + written) / reduces), reduces)
            stages += (StageSpec("reduce", tasks, _REDUCE, ("map",)),)
        yield JobSpec(name, stages, at)


def _task(size: float) -> TaskSpec:
    return TaskSpec(START_SECONDS + size / BYTES_PER_SECOND)
