"""Alibaba's 2018 `batch_task.csv`. A row is a stage, and its name holds its dependencies."""

import re
from collections.abc import Iterator
from functools import cache
from operator import itemgetter

from msgspec import Struct

from neartime.formats.delimited import read_rows
from neartime.formats.traces.alike import repeated
from neartime.formats.traces.reading import Reading, check_parents
from neartime.model.errors import InputError
from neartime.model.limits import (
    MAX_STAGES_PER_JOB,
    MAX_TASKS_PER_JOB,
    MAX_TRACE_SECONDS,
    TOO_MANY_STAGES,
    TOO_MANY_TASKS,
)
from neartime.model.work import JobSpec, Needs, StageSpec, TaskSpec

_COLUMNS = (
    "task_name", "instance_num", "job_name", "task_type", "status",
    "start_time", "end_time", "plan_cpu", "plan_mem",
)  # fmt: skip
_SIGNS = re.compile(r"task.name|[,;\t][\" ]*(terminated|running|failed|waiting)\b", re.IGNORECASE)
# "J4_2_3" is task 4, which waits for 2 and 3. Other names, such as "task_Nzg3", stand alone.
_NUMBERED = re.compile(r"[A-Za-z]([0-9]{1,9})((?:_.*)?)")
_CUT_LENGTH = 50  # copies that went through pandas have their names cut to this


class _Row(Struct, gc=False):
    line: int
    instances: int  # 0 if the row can't be used
    start: float
    seconds: float
    needs: Needs


def recognises(line: str) -> bool:
    return _SIGNS.search(line) is not None


def read(reading: Reading) -> Iterator[JobSpec]:
    # A job's rows may lie anywhere in the file.
    jobs = _rows_by_job(reading)
    for name in list(jobs):
        if job := _job(name, jobs.pop(name), reading):
            yield job


def _rows_by_job(reading: Reading) -> dict[str, dict[str, _Row]]:
    jobs: dict[str, dict[str, _Row]] = {}
    skip = reading.remarks.skip
    needs_of = cache(_needs)
    width, pick = len(_COLUMNS), itemgetter(*range(len(_COLUMNS)))
    for number, cells in read_rows(reading.source):
        if len(cells) != width or not pick(cells)[5][:1].isdigit():
            headings = [cell.lower().replace(" ", "_") for cell in cells]
            if set(_COLUMNS) <= set(headings):
                width, pick = len(cells), itemgetter(*map(headings.index, _COLUMNS))
                continue
        if len(cells) < width or any(cells[width:]):
            skip(f"expected the columns {', '.join(_COLUMNS)}", number)
            continue
        name, instances, job, task_type, _, start, end, cpu, memory = pick(cells)
        if not name or not job:
            skip("the task or the job has no name", number)
            continue
        rows = jobs.setdefault(job, {})
        if name in rows:
            skip("the job has another row for this task", number)
            continue
        try:
            count, began, ended = float(instances or 0), float(start or 0), float(end or 0)
            cores = float(cpu or 0) / 100
        except ValueError:
            count = began = ended = cores = float("nan")
        if count > MAX_TASKS_PER_JOB:
            raise reading.source.error(number, TOO_MANY_TASKS)
        if flaw := _flaw(count, began, ended):
            skip(flaw, number)
            rows[name] = _Row(number, 0, 0.0, 0.0, Needs())
        else:
            needs = needs_of(name[:1], task_type, cores, memory, reading.slots_for(cores, number))
            rows[name] = _Row(number, int(count), began, ended - began, needs)
    return jobs


def _flaw(count: float, start: float, end: float) -> str:
    if not abs(count) + abs(start) + abs(end) <= MAX_TRACE_SECONDS:
        return "a count or a time is not a number, or is out of range"
    if start <= 0:
        return "the task never started"
    if end < start:
        return "the task has no end, or ends before it starts"
    return "" if count >= 1 else "the number of instances is missing"


def _needs(role: str, task_type: str, cores: float, memory: str, slots: int) -> Needs:
    # Recurring work asks for the same resources each time.
    return Needs(f"{role}, type {task_type}, {cores:g} cores, memory {memory}", slots)


def _job(name: str, rows: dict[str, _Row], reading: Reading) -> JobSpec | None:
    usable = [row for row in rows.values() if row.instances]
    if not usable:
        return None
    if len(rows) > MAX_STAGES_PER_JOB:
        raise reading.source.error(usable[0].line, TOO_MANY_STAGES)
    if sum(row.instances for row in usable) > MAX_TASKS_PER_JOB:
        raise reading.source.error(usable[0].line, TOO_MANY_TASKS)
    parents = _parents(rows, reading)
    try:
        check_parents(parents)
    except InputError:
        for row in usable:
            reading.remarks.skip("the job's tasks wait for each other", row.line)
        return None
    # An unusable row stays as an empty stage, so its dependants still wait for its parents.
    stages = tuple(
        StageSpec(task, repeated(TaskSpec(row.seconds), row.instances), row.needs, parents[task])
        for task, row in rows.items()
    )
    return JobSpec(name, stages, min(row.start for row in usable))


def _parents(rows: dict[str, _Row], reading: Reading) -> dict[str, tuple[str, ...]]:
    numbered = {name: parts for name in rows if (parts := _NUMBERED.fullmatch(name))}
    by_number = {parts[1]: name for name, parts in numbered.items()}
    parents: dict[str, tuple[str, ...]] = dict.fromkeys(rows, ())
    for name, parts in numbered.items():
        line = rows[name].line
        if by_number[parts[1]] != name:
            reading.remarks.change("a later task has this number, and gets its dependants", line)
        pieces = parts[2].split("_")
        if len(name) == _CUT_LENGTH:
            pieces.pop()
            reading.remarks.change("the name is cut short, so its last parent is left out", line)
        found = dict.fromkeys([by_number.get(piece, "") for piece in pieces if piece.isdigit()])
        if "" in found:
            del found[""]
            reading.remarks.change("a parent is not in the file, and is not waited for", line)
        parents[name] = tuple(found)
    return parents
