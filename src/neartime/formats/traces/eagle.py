"""The Hawk and Eagle simulators' trace: submit time, task count, mean time, and each task's."""

from collections.abc import Iterator

from neartime.formats.traces.reading import Reading
from neartime.model.limits import (
    MAX_TASKS_PER_JOB,
    MAX_TRACE_SECONDS,
    TOO_MANY_TASKS,
)
from neartime.model.work import ONLY_STAGE, JobSpec, Needs, StageSpec, TaskSpec


def recognises(line: str) -> bool:
    fields = line.split()
    return len(fields) > 3 and fields[0][0].isdigit() and fields[1] == str(len(fields) - 3)


def read(reading: Reading) -> Iterator[JobSpec]:
    skip = reading.remarks.skip
    count = 0
    for number, line in reading.source.lines():
        if line[0] == "#":
            continue
        count += 1
        try:
            submitted, declared, mean, rest = line.split(None, 3)
            at, size, estimate = float(submitted), float(declared), float(mean)
            times = list(map(float, rest.split())) if size <= MAX_TASKS_PER_JOB else []
        except ValueError:
            skip("expected numbers: submit time, task count, mean time, each task's time", number)
            continue
        if size > MAX_TASKS_PER_JOB:
            raise reading.source.error(number, TOO_MANY_TASKS)
        if size != len(times):
            skip("the task count differs from the number of times that follow", number)
        elif not (
            min(at, estimate, *times) >= 0 and at + estimate + sum(times) <= MAX_TRACE_SECONDS
        ):
            skip("a time is negative or out of range", number)
        else:
            # Eagle's scheduler is told the job's mean, and so is ours.
            needs = Needs("eagle", 1, 0, estimate)
            stage = StageSpec(ONLY_STAGE, tuple(map(TaskSpec, times)), needs)
            yield JobSpec(f"j{count}", (stage,), at)
