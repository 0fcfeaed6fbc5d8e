"""A run, from starting its cluster to its summary and exit code."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

import click

from neartime.cli.dry_run import print_commands
from neartime.cli.exits import INTERRUPTED, PIPE_CLOSED, TASK_FAILED
from neartime.cli.job_options import JobArguments
from neartime.cli.results import Outputs, deliver
from neartime.cli.run_output import OrderedOutput
from neartime.cli.run_watch import Watch
from neartime.cli.signals import on_signals
from neartime.formats.config.jobs import JobRequest
from neartime.formats.config.load import Config
from neartime.live.commands.conflicts import check_results
from neartime.live.commands.expand import plan_jobs
from neartime.live.commands.holders import await_holders
from neartime.live.commands.job import Nodes
from neartime.live.commands.record import recorded_jobs
from neartime.live.processes.launcher import guarded_folder
from neartime.live.session import Session
from neartime.model.errors import InputError
from neartime.model.targets import Terms
from neartime.report.summary import summarize
from neartime.service.resuming import RecordedRun
from neartime.store.database import open_state
from neartime.store.folder import StateFolder

_RECORD_LACKS_FAILURES = (
    "neartime: --record: a trace has no failures, so a replay takes each failed task for a success"
    " of the same length, and leaves out tasks that never ran"
)
_REHEARSAL = "Rehearsal cluster: all its nodes are on this machine, and its links are emulated."
_PIPE_UNREAD = "standard input is not read; for a task for each of its lines, add --each -"


def run_jobs(
    jobs: JobArguments,
    config: Config,
    requests: list[JobRequest],
    *,
    dask: str | None,
    slots: int | None,
    policy: str | None,
    dry_run: bool,
    force: bool,
    state: Path | None,
    outputs: Outputs,
) -> int:
    """Takes the flags of `run` by their names, and returns its exit code."""
    with ExitStack() as stack:
        stack.enter_context(on_signals(signal.default_int_handler))
        database = state and stack.enter_context(open_state(StateFolder(state)))
        scratch = database.folder.scratch if database else None
        spool = stack.enter_context(guarded_folder("neartime-run-", scratch))
        session = Session(config.topology, policy, dask, slots, config.reserves)
        stack.enter_context(session)
        await_holders(session, requests)
        if not session.nodes:
            click.echo("neartime: the cluster has no worker yet; waiting for one", err=True)
        if jobs.ignores_piped_input:
            click.echo(f"neartime: {_PIPE_UNREAD}", err=True)
        record = RecordedRun(database, session, requests, force) if database else None
        nodes = list(session.nodes.values())
        plans = record.plans if record else plan_jobs(requests, Nodes(session), nodes)
        check_results(plans, outputs.files)
        if dry_run:
            print_commands(session, plans, force, outputs.json)
            return 0
        target = stack.enter_context(_open_target(outputs.stdout, outputs.json))
        output = stack.enter_context(closing(OrderedOutput(target, sys.stderr.buffer, spool)))
        watch = Watch(session, plans, output, spool, force, record)
        try:
            watch.follow()
        except OSError as error:
            watch.interrupted = True
            _give_up_writing(error, target)
        if record:
            record.conclude(watch.succeeded and not watch.interrupted)
    title = jobs.file.name if jobs.file else requests[0].name
    return _conclude(session, watch, outputs, config.classes, title)


def _open_target(path: Path | None, under_json: bool) -> IO[bytes]:
    if path is None:
        stream = sys.stderr if under_json else sys.stdout
        return open(stream.fileno(), "wb", closefd=False)
    try:
        return path.open("wb")
    except OSError as error:
        raise InputError(f"--stdout: can't write {str(path)!r}: {error.strerror}") from None


def _give_up_writing(error: OSError, target: IO[bytes]) -> None:
    # What is still buffered would fail again when the stream is closed.
    os.dup2(os.open(os.devnull, os.O_WRONLY), target.fileno())
    if isinstance(error, BrokenPipeError):
        sys.exit(PIPE_CLOSED)
    raise click.ClickException(f"can't write the tasks' output, so they were stopped: {error}")


def _conclude(
    session: Session, watch: Watch, outputs: Outputs, classes: Mapping[str, Terms], title: str
) -> int:
    topology = session.topology
    note = _REHEARSAL if session.embedded and topology.rehearsal else ""
    if note:
        watch.progress.say(note)
    summary = summarize(session.log, session.policy, nodes=session.nodes.values())
    jobs = recorded_jobs(session.log, watch.runs)
    errors = list(dict.fromkeys(map(str, watch.errors)))
    causes = {"failures": watch.tally.failures(), "errors": errors}
    try:
        missed = deliver(
            outputs, [summary], session.log, jobs=jobs, classes=classes, file=sys.stderr,
            title=title, note=note, beside=causes,
        )  # fmt: skip
    finally:
        for line in (*watch.tally.setbacks(), *errors):
            watch.progress.say(line)
        if outputs.record and not watch.succeeded:
            watch.progress.say(_RECORD_LACKS_FAILURES)
        if watch.interrupted or not watch.succeeded or watch.tally.up_to_date:
            opening = "interrupted: " if watch.interrupted else ""
            watch.progress.say(f"neartime: {opening}{watch.tally.counts()}")
    if watch.interrupted:
        return INTERRUPTED
    return missed if watch.succeeded else TASK_FAILED
