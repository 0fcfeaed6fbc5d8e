"""The keys of a line of the native trace."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from neartime.model.limits import MAX_SLOTS_PER_NODE, MAX_TRACE_SECONDS
from neartime.model.work import ONLY_STAGE

_Seconds = Annotated[float, Meta(ge=0, le=MAX_TRACE_SECONDS)]
_Bytes = Annotated[int, Meta(ge=0, le=2**62)]
_Targets = str | float | tuple[str | float, ...] | None


class _Strict(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A misspelt key would otherwise be a silent default."""


class InputRecord(_Strict):
    on: tuple[str, ...] | None = ()
    size: _Bytes = 1
    name: str = ""


class TaskRecord(_Strict):
    work: _Seconds
    on: tuple[str, ...] | None = ()
    inputs: tuple[InputRecord, ...] = ()
    output_size: _Bytes = 0


class TasksRecord(_Strict, kw_only=True):
    """A stage's tasks and what each needs. A job of one stage holds them itself."""

    kind: str | None = None
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS_PER_NODE)] = 1
    memory: _Bytes | str = 0
    estimate: _Seconds | None = None
    max_level: Literal["local", "rack", "zone", "remote"] = "remote"
    pausable: bool = True
    repeatable: bool = False
    tasks: tuple[TaskRecord, ...] | None = None


class StageRecord(TasksRecord):
    name: str
    after: tuple[str, ...] | None = ()
    follows: str = ""


class JobRecord(TasksRecord):
    job: str | int
    at: _Seconds
    job_class: str | None = field(default=None, name="class")
    target: _Targets = None
    stages: tuple[StageRecord, ...] | None = None
    class_target: _Targets = None  # stands in where no file of the replay declares the class


KEYS = [
    key
    for shape in (JobRecord, StageRecord, TaskRecord, InputRecord)
    for key in shape.__struct_encode_fields__
]


def default_kind(job_class: str, stage: str) -> str:
    return job_class if stage == ONLY_STAGE else f"{job_class}/{stage}"
