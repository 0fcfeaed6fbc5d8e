"""Neartime's own trace: JSON Lines, one job a line."""

import gzip
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import json
from msgspec.structs import replace

from neartime.formats.decoding import JSON_ERRORS, describe_json_error
from neartime.formats.hosts import HostIndex
from neartime.formats.source import numbered_lines
from neartime.formats.traces.native_schema import (
    KEYS,
    InputRecord,
    JobRecord,
    StageRecord,
    TaskRecord,
    TasksRecord,
    default_kind,
)
from neartime.formats.traces.reading import Reading, check_parents
from neartime.model.errors import InputError, suggest
from neartime.model.levels import LEVEL_NAMES
from neartime.model.limits import MAX_STAGES_PER_JOB, TOO_MANY_STAGES
from neartime.model.targets import BEST_EFFORT, Terms, parse_targets
from neartime.model.units import parse_size
from neartime.model.work import (
    ONLY_STAGE,
    Input,
    JobSpec,
    Needs,
    StageSpec,
    TaskSpec,
    parents_by_name,
)


def read(reading: Reading) -> Iterator[JobSpec]:
    return chain.from_iterable(read_blocks(reading))


def read_blocks(reading: Reading) -> Iterator[list[JobSpec]]:
    decoder = json.Decoder(JobRecord)
    convert = _Converter(reading).job
    for first, block in reading.source.blocks():
        try:
            jobs = list(map(convert, decoder.decode_lines(block)))
        except JSON_ERRORS:
            # Once more, slowly, to name the line.
            jobs = []
            for number, line in numbered_lines(block, first):
                try:
                    jobs.append(convert(decoder.decode(line)))
                except InputError as error:
                    raise reading.source.error(number, error) from None
                except JSON_ERRORS as error:
                    problem = describe_json_error(error, dict.fromkeys(KEYS))
                    raise reading.source.error(number, f"{problem} (in {line[:120]!r})") from None
        yield jobs


class _Converter:
    def __init__(self, reading: Reading) -> None:
        self._classes = reading.classes
        self._topology = reading.topology
        self._working = {node.name: node.name for node in reading.topology.working_nodes}
        self._hosts = HostIndex(reading.topology)
        # Jobs share these values, which saves both time and memory.
        self._terms = cache(self._make_terms)
        self._needs = cache(_make_needs)

    def job(self, job: JobRecord) -> JobSpec:
        terms = self._terms(job.job_class, job.target, job.class_target)
        if job.stages is None:
            stage = StageSpec(ONLY_STAGE, self._tasks(job), self._needs_of(job, terms.job_class))
            return JobSpec(str(job.job), (stage,), job.at, terms)
        if job != JobRecord(
            job.job, job.at, job.job_class, job.target, job.stages, job.class_target
        ):
            raise InputError("a job with stages gives its tasks, and their needs, in each stage")
        if len(job.stages) > MAX_STAGES_PER_JOB:
            raise InputError(TOO_MANY_STAGES)
        stages = tuple(self._stage(stage, terms.job_class) for stage in job.stages)
        _check_links(stages)
        return JobSpec(str(job.job), stages, job.at, terms)

    def _stage(self, stage: StageRecord, job_class: str) -> StageSpec:
        needs = self._needs_of(stage, default_kind(job_class, stage.name))
        return StageSpec(stage.name, self._tasks(stage), needs, stage.after or (), stage.follows)

    def _needs_of(self, stage: TasksRecord, kind: str) -> Needs:
        return self._needs(
            kind if stage.kind is None else stage.kind, stage.slots, stage.memory, stage.estimate,
            stage.max_level, stage.pausable, stage.repeatable,
        )  # fmt: skip

    def _tasks(self, stage: TasksRecord) -> tuple[TaskSpec, ...]:
        if stage.tasks is None:
            raise InputError('"tasks" is missing; expected as in "tasks": [{"work": 0.5}]')
        tasks = []
        for task in stage.tasks:
            on = task.on
            inputs: tuple[Input, ...] = (Input(self._holders(on)),) if on else ()
            for item in task.inputs:
                inputs += (Input(self._holders(item.on or ()), item.size, item.name),)
            tasks.append(TaskSpec(task.work, inputs, task.output_size))
        return tuple(tasks)

    def _holders(self, hosts: tuple[str, ...]) -> tuple[str, ...]:
        try:
            # The cluster's own strings, so that a long trace keeps no copies of them.
            return tuple([self._working[host] for host in hosts])
        except KeyError:
            return self._resolve(hosts) if self._topology.nodes else hosts

    def _resolve(self, hosts: tuple[str, ...]) -> tuple[str, ...]:
        holders: dict[str, None] = {}
        for host in hosts:
            node = self._hosts.find(host)
            if node is None:
                hint = suggest(host[:80], [node.name for node in self._topology.nodes])
                raise InputError(f"the holder {host[:80]!r} is not a node of the cluster. {hint}")
            if node.in_service:
                holders[node.name] = None
        if not holders:
            raise InputError(f"every holder of an input is out of service: {', '.join(hosts[:9])}")
        return tuple(holders)

    def _make_terms(self, job_class: str | None, target: Any, class_target: Any) -> Terms:
        if target is None and job_class not in self._classes:
            target = class_target
        terms = self._classes.get(job_class or "", Terms(job_class or ""))
        return terms if target is None else replace(terms, targets=parse_targets(target))


def _make_needs(
    kind: str,
    slots: int,
    memory: int | str,
    estimate: float | None,
    max_level: str,
    pausable: bool,
    repeatable: bool,
) -> Needs:
    size = memory if isinstance(memory, int) else parse_size(memory)
    return Needs(
        kind, slots, size, estimate or 0.0, LEVEL_NAMES.index(max_level), pausable, repeatable
    )


def _check_links(stages: tuple[StageSpec, ...]) -> None:
    check_parents(parents_by_name([(stage.name, stage.parents) for stage in stages]))
    sizes = {stage.name: len(stage.tasks) for stage in stages}
    for stage in stages:
        if stage.follows and sizes[stage.follows] != len(stage.tasks):
            raise InputError(f"stage {stage.name!r} needs as many tasks as the stage it follows")


def write_trace(
    path: Path | str, jobs: Iterable[JobSpec], classes: Mapping[str, Terms] | None = None
) -> None:
    """Write jobs to replay, gzipped if the name ends in `.gz`.

    Targets that come from one of `classes` are marked so, and yield to the files of a replay.
    """
    encoder = json.Encoder()
    with gzip.open(path, "wb") if Path(path).suffix == ".gz" else Path(path).open("wb") as file:
        for job in jobs:
            file.write(encoder.encode(_job_record(job, classes or {})) + b"\n")


def _job_record(job: JobSpec, classes: Mapping[str, Terms]) -> JobRecord:
    job_class, targets = job.terms.job_class, job.terms.targets
    declared = classes.get(job_class, BEST_EFFORT).targets
    texts = tuple(map(str, targets))
    target, class_target = (None, texts or None) if targets == declared else (texts, None)
    if [stage.name for stage in job.stages] == [ONLY_STAGE]:
        only = _stage_keys(job.stages[0], job_class)
        return JobRecord(job.name, job.at, job_class or None, target, None, class_target, **only)
    stages = tuple(
        StageRecord(stage.name, stage.after, stage.follows, **_stage_keys(stage, job_class))
        for stage in job.stages
    )
    return JobRecord(job.name, job.at, job_class or None, target, stages, class_target)


def _stage_keys(stage: StageSpec, job_class: str) -> dict[str, Any]:
    needs = stage.needs
    return {
        "kind": None if needs.kind == default_kind(job_class, stage.name) else needs.kind,
        "slots": needs.slots,
        "memory": needs.memory,
        "estimate": needs.estimate or None,
        "max_level": LEVEL_NAMES[needs.max_level],
        "pausable": needs.pausable,
        "repeatable": needs.repeatable,
        "tasks": tuple(map(_task_record, stage.tasks)),
    }


def _task_record(task: TaskSpec) -> TaskRecord:
    if len(task.inputs) == 1 and task.inputs[0] == Input(task.inputs[0].holders):
        return TaskRecord(task.work, task.inputs[0].holders, (), task.output_size)
    inputs = tuple(InputRecord(item.holders, item.size, item.name) for item in task.inputs)
    return TaskRecord(task.work, (), inputs, task.output_size)
