"""`neartime run`: run commands near their data, and wait."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from neartime.cli.cluster_options import cluster_options
from neartime.cli.exits import INTERRUPTED, PIPE_CLOSED, TASK_FAILED
from neartime.cli.job_options import JobArguments, JobCommand, job_options
from neartime.cli.results import Outputs, deliver, result_options
from neartime.cli.signals import on_signals
from neartime.model.errors import InputError

if TYPE_CHECKING:
    from neartime.cli.run_watch import Watch
    from neartime.live.commands.plan import JobPlan
    from neartime.live.session import Session
    from neartime.model.targets import Terms

_RECORD_LACKS_FAILURES = (
    "neartime: --record: a trace has no failures, so a replay takes each failed task for a success"
    " of the same length, and leaves out tasks that never ran"
)
_REHEARSAL = "Rehearsal cluster: all its nodes are on this machine, and its links are emulated."
_PIPE_UNREAD = "standard input is not read; for a task for each of its lines, add --each -"


@click.command(cls=JobCommand)
@job_options
@cluster_options
@click.option("--dry-run", is_flag=True, help="Print the commands that would run, and run none.")
@click.option("--force", is_flag=True, help="Run tasks even if their outputs are up to date.")
@click.option(
    "--state",
    type=Path,
    metavar="DIR",
    help="Record successes here, so that the same command resumes an interrupted or failed run.",
)
@click.option(
    "--stdout",
    type=Path,
    metavar="FILE",
    help="Write the tasks' standard output here. With --json and without this, it goes to"
    " standard error.",
)
@result_options
def run(
    jobs: JobArguments,
    cluster: tuple[Path, ...],
    dask: str | None,
    slots: int | None,
    policy: str | None,
    dry_run: bool,
    force: bool,
    state: Path | None,
    stdout: Path | None,
    outputs: Outputs,
) -> None:
    """Run real work and wait for it.

    \b
      neartime run --each '*.log' -- gzip -t {}
      find . -name '*.log' -print0 | neartime run -0 -- gzip -t
      neartime run jobs.toml --cluster cluster.toml

    {} is the input's path, {.} that without its extension, {/} its file name and {/.} both.
    The tasks' output comes whole and in input order.
    """
    from neartime.formats.config.load import load_config

    if sys.stdout is None or sys.stderr is None:
        raise InputError("standard output or error is closed; redirect it to /dev/null instead")
    if state and dry_run:
        raise click.UsageError("--dry-run doesn't read --state; leave one of them out.")
    config = load_config([jobs.file, *cluster])
    requests = jobs.requests(config)
    read = {path.resolve() for path in (jobs.file, *cluster) if path}
    written = outputs.files | ({"stdout": stdout} if stdout else {})
    for flag, path in written.items():
        if path.resolve() in read:
            raise InputError(f"--{flag}: can't write {str(path)!r}: the command reads that file")
    for note in config.notes:
        click.echo(f"neartime: {note}", err=True)

    # Imported only now, so that a mistake is told without waiting for Dask to load.
    from neartime.cli.run_output import OrderedOutput
    from neartime.cli.run_watch import Watch
    from neartime.live.commands.conflicts import check_results
    from neartime.live.commands.expand import plan_jobs
    from neartime.live.commands.holders import await_holders
    from neartime.live.commands.job import Nodes
    from neartime.live.processes.launcher import guarded_folder
    from neartime.live.session import Session
    from neartime.service.resuming import RecordedRun
    from neartime.store.database import open_state
    from neartime.store.folder import StateFolder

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
        check_results(plans, written)
        if dry_run:
            _print_commands(session, plans, force, outputs.json)
            return
        target = stack.enter_context(_open_target(stdout, outputs.json))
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
    sys.exit(_conclude(session, watch, outputs, config.classes, title))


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


def _print_commands(session: Session, plans: Sequence[JobPlan], force: bool, as_json: bool) -> None:
    from neartime.live.commands.freshness import Freshness
    from neartime.live.commands.job import Nodes
    from neartime.report.words import count, printable

    tasks = []
    for plan in plans:
        freshness = Freshness(plan)
        if not force:
            freshness.survey(Nodes(session))
        fresh = freshness.receipts
        for stage, index in ((s, i) for s, i in plan.tasks() if (s.name, i) not in fresh):
            command = stage.readable(index).strip()
            if as_json:
                place = {"job": plan.name, "stage": stage.name, "task": index}
                tasks.append(place | {"command": command})
            else:
                lines = map(printable, command.split("\n")) if sys.stdout.isatty() else [command]
                sys.stdout.buffer.write(os.fsencode("\n".join(lines)) + b"\n")
        sys.stdout.flush()
        counts = f"{count(plan.size - len(fresh), 'task')} would run, {len(fresh):,} up to date"
        click.echo(printable(f"neartime: {plan.name}: {counts}"), err=True)
    if as_json:
        click.echo(json.dumps({"would_run": tasks}))


def _conclude(
    session: Session, watch: Watch, outputs: Outputs, classes: Mapping[str, Terms], title: str
) -> int:
    from neartime.live.commands.record import recorded_jobs
    from neartime.report.summary import summarize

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
