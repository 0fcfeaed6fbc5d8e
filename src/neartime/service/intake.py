"""From what a client sent to the plans of its jobs. Whatever is wrong is found here."""

import os
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import AfterValidator, ConfigDict, Field

from neartime.formats.config.fields import Table
from neartime.formats.config.jobs import JobRequest
from neartime.formats.config.load import Config, parse_config
from neartime.formats.config.requests import job_requests, names_work
from neartime.live.commands.expand import plan_jobs
from neartime.live.commands.holders import await_holders
from neartime.live.commands.job import Nodes
from neartime.live.commands.plan import JobPlan
from neartime.live.session import Session
from neartime.model.errors import InputError
from neartime.model.limits import MAX_JOBS_PER_SUBMISSION, MAX_NAME_LENGTH, MAX_TARGETS_PER_JOB
from neartime.model.targets import Terms
from neartime.store.tokens import User


def _absolute(path: str) -> str:
    if not path.startswith("/") or "\0" in path or len(path) > 4096:
        raise InputError(f"expected an absolute path, but found {path[:80]!r}")
    return path


_Absolute = Annotated[str, AfterValidator(_absolute)]


class JobsFile(Table):
    path: _Absolute = Field(description="Its jobs run in its folder.")
    text: str = Field(description="The file's TOML.")


class JobSubmission(Table):
    model_config = ConfigDict(defer_build=False)

    folder: _Absolute = Field(description="Where `job` runs, and its patterns are matched.")
    job: dict[str, Any] = Field(
        default_factory=dict,
        description="The keys of a [[job]] table. With no command, they apply to the file's jobs.",
        examples=[{"command": ["wc", "-l", "{}"], "each": "*.log", "target": "30s"}],
    )
    file: JobsFile | None = None
    key: str | None = Field(
        None,
        min_length=1,
        max_length=MAX_NAME_LENGTH,
        description="Repeating a submission with the same key makes no further job.",
    )
    force: bool = Field(False, description="Run tasks even if their outputs are up to date.")


def plan_submission(
    submission: JobSubmission, user: User, classes: dict[str, Terms], session: Session
) -> list[JobPlan]:
    """Blocks, and raises `InputError`."""
    file = submission.file
    config = _parse(file) if file else Config()
    if not file and not names_work(submission.job):
        raise InputError("job: expected a command, a shell script or stages, or else a jobs file")
    _add_classes(config, classes)
    requests = [
        _checked(request)._replace(terms=replace(request.terms, owner=user.name, share=user.share))
        for request in job_requests(config, submission.job, Path(submission.folder))
    ]
    await_holders(session, requests, patient=False)
    return plan_jobs(requests, Nodes(session), list(session.nodes.values()))


def _parse(file: JobsFile) -> Config:
    # Counted in the text first, because parsing so many would take seconds.
    if file.text.count("[[job]]") <= MAX_JOBS_PER_SUBMISSION:
        config = parse_config(file.text, Path(file.path))
        declared = config.tables.get("job")
        if not isinstance(declared, list) or len(declared) <= MAX_JOBS_PER_SUBMISSION:
            return config
    raise InputError(f"{file.path}: more than the limit of {MAX_JOBS_PER_SUBMISSION:,} jobs")


def _add_classes(config: Config, classes: dict[str, Terms]) -> None:
    for name, terms in config.classes.items():
        if classes.get(name, terms) != terms:
            raise config.error(("class", name), "the service has a different class of this name")
        if name not in classes and terms.reserve:
            problem = "only a class in the service's own cluster file can reserve slots"
            raise config.error(("class", name, "reserve"), problem)
    config.classes |= classes


def _checked(request: JobRequest) -> JobRequest:
    if len(request.name) > MAX_NAME_LENGTH:
        raise InputError(f"job: name: longer than the limit of {MAX_NAME_LENGTH} characters")
    if len(request.terms.targets) > MAX_TARGETS_PER_JOB:
        raise InputError(f"job: target: more than the limit of {MAX_TARGETS_PER_JOB} targets")
    # Otherwise its tasks would run in an empty folder, and its outputs go astray.
    if not os.path.isdir(request.folder):  # noqa: PTH112 (Path's raises on a name that is too long)
        raise InputError(f"folder: the service can't see a folder {str(request.folder)!r}")
    return request
