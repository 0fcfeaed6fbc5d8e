"""WfCommons' WfFormat, 1.0 to 1.5: one run of a workflow, as one job with a stage for each task."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct, json
from msgspec.structs import replace

from neartime.formats.decoding import JSON_ERRORS, describe_json_error
from neartime.formats.traces.reading import Reading, check_parents
from neartime.model.errors import InputError
from neartime.model.limits import (
    MAX_JSON_BYTES,
    MAX_STAGES_PER_JOB,
    MAX_TRACE_SECONDS,
    TOO_MANY_STAGES,
)
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec

_SIGNS = re.compile(r'"workflow"\s*:\s*\{|"schemaVersion"\s*:')
_Amount = Annotated[float, Meta(ge=0, le=2**62)]


class _Part(Struct, rename="camel", gc=False):
    """Holds the keys of every version. Those that changed their names are there under both."""


class _File(_Part):
    id: str = ""
    name: str = ""
    link: str = ""
    size: _Amount = 0
    size_in_bytes: _Amount = 0


class _Task(_Part):
    id: str = ""
    name: str = ""
    category: str = ""
    parents: tuple[str, ...] = ()
    children: tuple[str, ...] = ()
    files: tuple[_File, ...] = ()
    input_files: tuple[str, ...] = ()
    output_files: tuple[str, ...] = ()
    runtime: float | None = None
    runtime_in_seconds: float | None = None
    cores: _Amount | None = None
    core_count: _Amount | None = None


class _Section(_Part):
    tasks: tuple[_Task, ...] = ()
    files: tuple[_File, ...] = ()


class _Workflow(_Section):
    jobs: tuple[_Task, ...] = ()
    specification: _Section | None = None
    execution: _Section | None = None


class _Instance(_Part):
    workflow: _Workflow
    name: str = "workflow"


def recognises(head: str) -> bool:
    return _SIGNS.search(head) is not None


def read(reading: Reading) -> Iterator[JobSpec]:
    text = reading.source.text(MAX_JSON_BYTES)
    try:
        # Counted before decoding, which takes the memory.
        if text.count('"parents"') > MAX_STAGES_PER_JOB:
            raise InputError(TOO_MANY_STAGES)
        instance = json.decode(text, type=_Instance)
        workflow = instance.workflow
        tasks, sizes = _since_1_5(workflow) if workflow.specification else _until_1_4(workflow)
        stages = _stages(tasks, sizes, reading)
    except JSON_ERRORS as error:
        raise InputError(f"{reading.source.path}: {describe_json_error(error)}") from None
    if any(stage.tasks for stage in stages):
        yield JobSpec(instance.name, stages)


def _until_1_4(workflow: _Workflow) -> tuple[list[_Task], dict[str, int]]:
    """Tasks were known by name, and each described its own files."""
    tasks, sizes = [], {}
    for task in workflow.tasks or workflow.jobs:
        reads, writes = list[str](), list[str]()
        for file in task.files:
            (writes if file.link.lower() == "output" else reads).append(file.name)
            sizes[file.name] = int(file.size_in_bytes or file.size)
        tasks.append(replace(task, id=task.name, input_files=(*reads,), output_files=(*writes,)))
    return tasks, sizes


def _since_1_5(workflow: _Workflow) -> tuple[list[_Task], dict[str, int]]:
    assert workflow.specification is not None
    if workflow.execution is None:
        raise InputError(
            "it has no run times; expected a workflow.execution beside the specification"
        )
    runs = {run.id: run for run in workflow.execution.tasks}
    tasks = []
    for task in workflow.specification.tasks:
        run = runs.get(task.id, task)
        tasks.append(replace(task, runtime=run.runtime_in_seconds, cores=run.core_count))
    return tasks, {file.id: int(file.size_in_bytes) for file in workflow.specification.files}


def _stages(tasks: list[_Task], sizes: dict[str, int], reading: Reading) -> tuple[StageSpec, ...]:
    if len(tasks) > MAX_STAGES_PER_JOB:
        raise InputError(TOO_MANY_STAGES)
    parents = _parents(tasks)
    made = {file for task in tasks for file in task.output_files}
    wanted = {file for task in tasks for file in task.input_files}
    given = {
        file: Input(reading.placement.holders(file), sizes.get(file, 1), file)
        for file in wanted - made
    }
    stages = []
    for task in tasks:
        seconds = task.runtime if task.runtime_in_seconds is None else task.runtime_in_seconds
        if seconds is None or not 0 <= seconds <= MAX_TRACE_SECONDS:
            reading.remarks.skip("the task has no run time", task.id)
            # It stays as an empty stage, so its dependants still wait for its parents.
            stages.append(StageSpec(task.id, (), after=parents[task.id]))
            continue
        inputs = tuple([given[file] for file in task.input_files if file in given])
        passed_on = sum([sizes.get(file, 1) for file in task.output_files if file in wanted])
        needs = Needs(_kind(task), reading.slots_for(task.cores or 1, task.id))
        only = TaskSpec(seconds, inputs, passed_on)
        stages.append(StageSpec(task.id, (only,), needs, parents[task.id]))
    return tuple(stages)


def _parents(tasks: list[_Task]) -> dict[str, tuple[str, ...]]:
    """Each edge counts, whichever of its ends declares it."""
    edges: dict[str, dict[str, None]] = {}
    for task in tasks:
        if task.id in edges:
            raise InputError(f"two tasks are called {task.id!r}")
        edges[task.id] = dict.fromkeys(task.parents)
    for task in tasks:
        for child in task.children:
            if child not in edges:
                raise InputError(f"task {task.id!r} has an unknown child {child!r}")
            edges[child][task.id] = None
    parents = {name: tuple(names) for name, names in edges.items()}
    check_parents(parents)
    return parents


def _kind(task: _Task) -> str:
    """The task's category, or else its name without the numbers that tell it from its like."""
    return task.category or re.sub(r"[0-9]+", "", task.name)
