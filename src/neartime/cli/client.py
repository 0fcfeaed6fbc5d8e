"""The service's clients: submit, jobs, wait, logs, cancel, explain and drain."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import click

from neartime.cli.client_logs import write_logs
from neartime.cli.client_text import job_lines, node_line, tell_ending
from neartime.cli.connecting import client_options, complete_job, complete_node
from neartime.cli.exits import INTERRUPTED, TARGET_MISSED, TASK_FAILED
from neartime.cli.job_flags import keys_as_flags
from neartime.cli.job_options import JobArguments, JobCommand, job_options
from neartime.cli.signals import first_signal_deferred, on_signals
from neartime.model.errors import InputError
from neartime.report.words import printable
from neartime.service.client import Client
from neartime.service.views import Job

_CANCEL_SECONDS = 10.0
_ID: dict[str, Any] = {"type": click.IntRange(1), "shell_complete": complete_job}
_check_option = click.option("--check", is_flag=True, help="Exit 3 if a job overran its target.")


@click.command(cls=JobCommand)
@job_options
@click.option(
    "--send-env",
    metavar="NAME",
    multiple=True,
    help="Send this variable of yours with the job. A pattern such as 'CONDA_*' or '*' works too.",
)
@click.option("--key", help="Repeating a submission with the same key makes no further job.")
@click.option("--force", is_flag=True, help="Run tasks even if their outputs are up to date.")
@click.option("--wait", "waits", is_flag=True, help="Exit as the job does; cancel it on a signal.")
@_check_option
@client_options
def submit(
    jobs: JobArguments,
    send_env: tuple[str, ...],
    key: str | None,
    force: bool,
    waits: bool,
    check: bool,
    service: Client,
    as_json: bool,
) -> None:
    """Send jobs to the service, and print their ids once they are stored.

    \b
      neartime submit --each '*.log' --target 30s -- gzip -t {}
      neartime submit jobs.toml --wait
    """
    if check and not waits:
        raise click.UsageError("--check needs --wait.")
    if sent := _environment(send_env):
        jobs.table["env"] = sent | jobs.table.get("env", {})

    def send() -> list[Job]:
        with keys_as_flags():
            submitted = service.submit_all(jobs.table, jobs.file, key=key, force=force)
        _announce(submitted, as_json)
        return submitted

    if not waits:
        with on_signals(signal.default_int_handler):
            submitted = send()
        if as_json:
            _print_json(submitted)
        return
    # A signal must not come between the job's being stored and our knowing its id.
    with first_signal_deferred() as deferred:
        submitted = send()
        try:
            with on_signals(signal.default_int_handler):
                if deferred:
                    raise KeyboardInterrupt
                ended = [service.wait(job) for job in submitted]
        except KeyboardInterrupt:
            cancelled = _cancel(service, [job.id for job in submitted])
            if as_json:
                _print_json(cancelled)
            sys.exit(INTERRUPTED)
    _conclude(service, ended, check, as_json)


@click.command()
@click.argument("ids", metavar="[JOB]...", nargs=-1, **_ID)
@click.option("--unfinished", is_flag=True, help="Only those that have not ended.")
@click.option("--limit", default=100, type=click.IntRange(1), metavar="N", help="By default, 100.")
@click.option("--all", "every", is_flag=True, help="With no limit.")
@client_options
def jobs(
    ids: tuple[int, ...], unfinished: bool, limit: int, every: bool, service: Client, as_json: bool
) -> None:
    """List the latest jobs, or the given ones."""
    listed = [service.job(id) for id in ids]
    if not ids:
        listed = service.jobs(None if every else limit + 1, unfinished)[::-1]
        if not every and len(listed) > limit:
            del listed[0]
            click.echo("neartime: older jobs are left out; --all lists them", err=True)
    if as_json:
        _print_json(listed)
    else:
        click.echo("\n".join(job_lines(listed)) if listed else "No jobs.")


@click.command()
@click.argument("ids", metavar="JOB...", nargs=-1, required=True, **_ID)
@_check_option
@client_options
def wait(ids: tuple[int, ...], check: bool, service: Client, as_json: bool) -> None:
    """Wait for jobs to end. Exits 0 if all succeeded, and 1 if not."""
    known = [service.job(id) for id in ids]
    _conclude(service, [service.wait(job) for job in known], check, as_json)


@click.command()
@click.argument("id", metavar="JOB", **_ID)
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the job has ended.")
@client_options
def logs(id: int, follow: bool, service: Client, as_json: bool) -> None:
    """Print what a job's tasks have printed, in their order. --json gives a line for each piece."""
    write_logs(service.logs(id, follow), as_json)


@click.command()
@click.argument("ids", metavar="JOB...", nargs=-1, required=True, **_ID)
@client_options
def cancel(ids: tuple[int, ...], service: Client, as_json: bool) -> None:
    """Cancel jobs, and return when their processes are gone."""
    for id in ids:
        service.job(id)  # a mistyped id cancels nothing
    cancelled = _cancel(service, ids)
    if as_json:
        _print_json(cancelled)
        return
    for job in cancelled:
        click.echo(printable(f"{job.id} {job.name}: {job.state if job.ended else 'cancelling'}"))


@click.command()
@click.argument("id", metavar="JOB", **_ID)
@click.argument("task", required=False)
@client_options
def explain(id: int, task: str | None, service: Client, as_json: bool) -> None:
    """Say why a job's tasks wait, or ran where they did. TASK is one such as main/3."""
    explanation = service.explain(id, task)
    click.echo(json.dumps(explanation) if as_json else explanation["text"])


@click.command()
@click.argument("node", required=False, shell_complete=complete_node)
@click.option("--undo", is_flag=True, help="Let it take work again.")
@client_options
def drain(node: str | None, undo: bool, service: Client, as_json: bool) -> None:
    """Let a node finish its tasks and give it no more. With no node, list them all."""
    if undo and node is None:
        raise click.UsageError("--undo needs a node.")
    nodes = service.nodes() if node is None else [service.drain(node, undo)]
    lines = [json.dumps({"nodes": nodes}, default=vars)] if as_json else map(node_line, nodes)
    click.echo("\n".join(lines) or "No nodes.")


def _environment(patterns: Sequence[str]) -> dict[str, str]:
    sent: dict[str, str] = {}
    for pattern in patterns:
        names = [name for name in os.environ if fnmatchcase(name, pattern)]
        if not names:
            raise InputError(f"--send-env: no variable here matches {pattern!r}")
        # These belong to the task's own place, and a token is sent only if it is named.
        own = {"PWD", "NEARTIME_TOKEN", "NEARTIME_NODE", "NEARTIME_TASK", "NEARTIME_SLOTS"}
        sent |= {name: os.environ[name] for name in names if name == pattern or name not in own}
    return sent


def _announce(submitted: list[Job], as_json: bool) -> None:
    for job in submitted:
        if job.promise in ("at risk", "impossible") or job.state == "refused":
            click.echo(printable(f"neartime: job {job.id}: {job.verdict}"), err=True)
        if not as_json:
            click.echo(job.id)


def _cancel(service: Client, ids: Sequence[int]) -> list[Job]:
    cancelled = [service.cancel(id) for id in ids]
    with suppress(TimeoutError):
        for index, job in enumerate(cancelled):
            cancelled[index] = service.wait(job, _CANCEL_SECONDS)
    return cancelled


def _conclude(service: Client, ended: list[Job], check: bool, as_json: bool) -> None:
    if as_json:
        _print_json(ended)
    for job in ended:
        tell_ending(service, job)
    if any(job.state != "done" for job in ended):
        sys.exit(TASK_FAILED)
    if check and any(job.late for job in ended):
        sys.exit(TARGET_MISSED)


def _print_json(listed: list[Job]) -> None:
    click.echo(json.dumps({"jobs": listed}, default=vars))
