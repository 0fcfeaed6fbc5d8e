"""The `[[job]]` tables: commands, their inputs and outputs, and what they need."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from neartime.formats.config.document import Document
from neartime.formats.config.fields import Duration, Level, Size, Slots, Table, Targets, Text
from neartime.formats.config.load import Config, declared_class
from neartime.model.errors import InputError
from neartime.model.levels import LEVEL_NAMES
from neartime.model.limits import (
    MAX_RETRIES,
    MAX_STAGES_PER_JOB,
    MAX_TASKS_PER_JOB,
    TOO_MANY_STAGES,
    TOO_MANY_TASKS,
)
from neartime.model.targets import Terms
from neartime.model.work import ONLY_STAGE, dependency_order, parents_by_name

_Entries = TypeVar("_Entries")

# Not {index}, which is too good a name for a file to keep from users.
BUILT_IN_PLACEHOLDERS = ("inputs", "slots")


def _argument(text: str) -> str:
    if "\0" in text:
        raise InputError(f"{text!r} holds a NUL character, which no command can be given")
    return text


def _filled(text: str) -> str:
    if not text:
        raise InputError("expected some text")
    return text


def _variable(name: str) -> str:
    if not name or "=" in name:
        raise InputError(f"{name!r} can't be the name of an environment variable")
    return name


def _placeholder(name: str) -> str:
    if name in BUILT_IN_PLACEHOLDERS:
        raise InputError(f"{{{name}}} has a meaning already; choose another name")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(f"{name!r} can't be a placeholder; expected letters, digits and _")
    return name


def _few_enough(stages: object) -> object:
    """Pydantic's own `max_length` would first take seconds to validate that many."""
    if isinstance(stages, list) and len(stages) > MAX_STAGES_PER_JOB:
        raise InputError(TOO_MANY_STAGES)
    return stages


# Pydantic's own string constraints refuse file names that are not valid Unicode.
_Argument = Annotated[str, AfterValidator(_argument)]
_Filled = Annotated[_Argument, AfterValidator(_filled)]
# Millions of wrong entries would each get an error, at over a kilobyte apiece.
_Many = Annotated[_Entries, Field(fail_fast=True)]
_NamedFiles = _Many[dict[Annotated[str, AfterValidator(_placeholder)], _Filled]]


class _Settings(Table):
    """A job's settings are its stages' too, unless they have their own."""

    env: _Many[dict[Annotated[_Argument, AfterValidator(_variable)], _Argument]] = Field(default={})
    slots: Slots = 1
    memory: Size = 0
    timeout: Duration = 0.0
    retries: Annotated[int, Field(ge=0, le=MAX_RETRIES)] = 0
    estimate: Duration = 0.0
    pausable: bool = True
    repeatable: bool = False
    max_level: Annotated[Level, PlainSerializer(lambda level: LEVEL_NAMES[level])] | None = None
    leave_in: _Filled | None = None


class _Tasks(Table):
    command: _Many[list[_Argument]] | None = None
    shell: _Filled | None = None
    each: _Filled | _Many[list[_Filled]] | None = None
    items: Annotated[_Many[list[_Filled]], Field(max_length=MAX_TASKS_PER_JOB)] | None = None
    count: Annotated[int, Field(ge=1, le=MAX_TASKS_PER_JOB)] | None = None
    inputs: _NamedFiles = Field(default={})
    outputs: _NamedFiles = Field(default={})

    def _check_tasks(self) -> None:
        if (self.command is None) == (self.shell is None):
            raise InputError(
                'expected either command = ["program", "argument"] or shell = "program | other"'
            )
        if self.command is not None and not "".join(self.command[:1]):
            raise InputError("command names no program")
        given = [key for key in ("each", "items", "count") if getattr(self, key) is not None]
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} both say which tasks there are; keep one")
        if self.each == [] or self.items == []:
            raise InputError(f"{given[0]} is an empty list, so there is nothing to run")
        if both := self.inputs.keys() & self.outputs.keys():
            raise InputError(f"{min(both)!r} names both an input and an output")


class StageTable(_Settings, _Tasks):
    name: Text
    after: _Many[list[Text]] | Text = Field(default=[])

    @property
    def awaited(self) -> tuple[str, ...]:
        return (self.after,) if isinstance(self.after, str) else tuple(dict.fromkeys(self.after))

    @property
    def follows(self) -> str:
        """The stage that `each = "@stage"` names, or nothing."""
        return self.each[1:] if isinstance(self.each, str) and self.each.startswith("@") else ""

    @property
    def parents(self) -> tuple[str, ...]:
        return (*self.awaited, self.follows) if self.follows else self.awaited

    @property
    def patterns(self) -> list[str]:
        if self.each is None or self.follows:
            return []
        return [self.each] if isinstance(self.each, str) else self.each

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_tasks()
        return self


class JobTable(_Settings, _Tasks):
    name: Text | None = None
    job_class: Text | None = Field(None, alias="class")
    target: Annotated[Targets, PlainSerializer(lambda targets: list(map(str, targets)))] = ()
    at: Duration = 0.0
    stage: Annotated[_Many[list[StageTable]], BeforeValidator(_few_enough)] = Field(default=[])

    @classmethod
    def from_data(cls, data: object, origin: str = "the job") -> "JobTable":
        """Read a table that came as JSON or from Python. Errors begin with `origin`."""
        document = Document()
        document.tables = {"job": data}
        try:
            return document.read(_OneJob).job
        except InputError as error:
            place = re.compile(rf"^{re.escape(str(document.file()))}: job(?:\.|: )", re.MULTILINE)
            raise InputError(place.sub(lambda _: f"{origin}: ", str(error))) from None

    def to_data(self) -> dict[str, Any]:
        """What `json.dumps` can write and `from_data` reads back."""
        return self.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)

    @property
    def stages(self) -> list[StageTable]:
        """The stages, or the job as its only stage, each with the settings that it inherits."""
        shared = {key: getattr(self, key) for key in _Settings.model_fields}
        if not self.stage:
            tasks = {key: getattr(self, key) for key in _Tasks.model_fields}
            return [StageTable.model_construct(name=ONLY_STAGE, **shared, **tasks)]
        return [
            stage.model_copy(
                update={key: shared[key] for key in shared.keys() - stage.model_fields_set}
                | {"env": self.env | stage.env}
            )
            for stage in self.stage
        ]

    def terms(self, classes: dict[str, Terms]) -> Terms:
        if self.job_class is None:
            return Terms(targets=self.target)
        return declared_class(self.job_class, classes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.job_class is not None and self.target:
            raise InputError("a job has a class or a target of its own, not both")
        if not self.stage:
            self._check_tasks()
        elif misplaced := self.model_fields_set & _Tasks.model_fields.keys():
            raise InputError(f"a job with stages has {min(misplaced)} in each [[job.stage]]")
        dependency_order(parents_by_name((stage.name, stage.parents) for stage in self.stages))
        if sum(stage.count or len(stage.items or ()) for stage in self.stage) > MAX_TASKS_PER_JOB:
            raise InputError(TOO_MANY_TASKS)
        return self


class _OneJob(Table):
    job: JobTable


class _AllJobs(Table):
    job: list[JobTable] = Field(default=[])


class JobRequest(NamedTuple):
    """All that it takes to run a job of commands."""

    name: str
    table: JobTable
    terms: Terms
    folder: Path  # absolute; its tasks run here, and its outputs are delivered here


def read_jobs(config: Config) -> list[JobRequest]:
    """The jobs that the files declare, in their order."""
    jobs: dict[str, JobRequest] = {}
    for index, table in enumerate(config.read(_AllJobs).job):
        name = table.name or f"job-{index + 1}"
        if name in jobs:
            raise config.error(("job", index, "name"), f"an earlier job is named {name!r} too")
        try:
            terms = table.terms(config.classes)
        except InputError as error:
            raise config.error(("job", index, "class"), error) from None
        jobs[name] = JobRequest(name, table, terms, config.folder("job", index))
    return list(jobs.values())
