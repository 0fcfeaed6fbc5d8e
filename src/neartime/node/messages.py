"""The bodies of the messages that the node understands. Other fields are ignored."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from neartime.model.errors import InputError

# Maelstrom's error codes.
NOT_SUPPORTED = 10
TEMPORARILY_UNAVAILABLE = 11
MALFORMED = 12

Name = Annotated[str, Meta(min_length=1)]
JobId = str | int
Utilisation = Annotated[float, Meta(ge=0, le=1)]

_REPORT_SUFFIX = "_utilization"


class Refusal(InputError):
    """A well-formed message that can't be served."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


class Init(Struct):
    workers: list[Name] = []
    data_map: dict[str, list[Name] | Name] = {}
    topology: dict[Name, list[Name]] = {}


class Job(Struct):
    id: JobId | None = None
    inputs: list[str] = []


class SubmitJob(Struct):
    job: Job
    topology: dict[Name, list[Name]] | None = None
    data_location: list[Name] | Name = []


class UpdateDataLocation(Struct):
    file: str
    new_location: Name
    old_location: str | None = None


class JobDone(Struct):
    job: Job | JobId | None = None
    job_id: JobId | None = None
    worker: str | None = None


def as_list(names: list[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else names


def utilisations(body: dict[str, Any]) -> dict[str, float]:
    """What the fields such as `node-1_utilization` report."""
    reports = {}
    for key, value in body.items():
        if key.endswith(_REPORT_SUFFIX) and key != _REPORT_SUFFIX:
            try:
                load = msgspec.convert(value, Utilisation)
            except msgspec.ValidationError:
                raise InputError(f"{key} is {value!r:.40}; expected a number from 0 to 1") from None
            reports[key.removesuffix(_REPORT_SUFFIX)] = load
    return reports


def racks_by_worker(topology: dict[str, list[str]]) -> dict[str, str]:
    racks: dict[str, str] = {}
    for rack, workers in topology.items():
        for worker in workers:
            if racks.setdefault(worker, rack) != rack:
                raise InputError(f"topology puts {worker} in both {racks[worker]} and {rack}")
    return racks
