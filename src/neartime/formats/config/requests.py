"""The jobs that a user asks for: those of a file, and the table that flags or a program give."""

from pathlib import Path
from typing import Any

from neartime.formats.config.jobs import JobRequest, JobTable, read_jobs
from neartime.formats.config.load import Config
from neartime.model.errors import InputError


def names_work(table: dict[str, Any]) -> bool:
    """Whether the table says what to run, and so is a job of its own."""
    return not table.keys().isdisjoint({"command", "shell", "stage"})


def job_requests(config: Config, table: dict[str, Any], folder: Path) -> list[JobRequest]:
    """A table that names nothing to run applies to the file's jobs. Its errors begin `job: `."""
    jobs = read_jobs(config)
    if names_work(table):
        own = _request(table, config, "", folder)
        if any(job.name == own.name for job in jobs):
            raise InputError(f"the file has a job named {own.name!r} too; give --name")
        return [*jobs, own]
    if not jobs:
        raise InputError(f"{config.file()}: there is no [[job]] in it, and no command follows --")
    if not isinstance(table.get("env", {}), dict):
        raise InputError("job: env: expected a table")
    return [_overridden(job, table, config) for job in jobs] if table else jobs


def _overridden(job: JobRequest, given: dict[str, Any], config: Config) -> JobRequest:
    table = job.table.to_data()
    replaced = {*given} - {"env"}
    if replaced & {"class", "target"}:
        replaced |= {"class", "target"}
    for part in (table, *table.get("stage", ())):
        for key in replaced:
            part.pop(key, None)
        part["env"] = part.get("env", {}) | given.get("env", {})
    return _request(given | table, config, job.name, job.folder)


def _request(data: dict[str, Any], config: Config, name: str, folder: Path) -> JobRequest:
    table = JobTable.from_data(data, "job")
    name = table.name or name or _default_name(table)
    return JobRequest(name, table, table.terms(config.classes), folder)


def _default_name(table: JobTable) -> str:
    program = Path(table.command[0]).name if table.command else "shell" if table.shell else ""
    return program if program and program.isprintable() else "job"
