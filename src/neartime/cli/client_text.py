"""Jobs and nodes as lines of text. Rich would double the time that a client takes."""

import time
from collections.abc import Iterator, Sequence

import click

from neartime.model.units import format_duration
from neartime.report.words import count, printable
from neartime.service.client import Client
from neartime.service.errors import Refusal
from neartime.service.views import Job, NodeLoad

_HEADER = ("ID", "NAME", "OWNER", "STATE", "DONE", "SUBMITTED", "TIME", "TARGET")
_NAME_WIDTH = 40
_STDERR_LINES = 10


def job_lines(jobs: Sequence[Job]) -> Iterator[str]:
    rows = [_HEADER, *map(_cells, jobs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def node_line(node: NodeLoad) -> str:
    facts = [f"{node.busy} of {count(node.slots, 'slot')} busy"]
    facts += [f"{node.paused} paused"] if node.paused else []
    facts += ["draining" if node.busy or node.paused else "drained"] if node.draining else []
    return printable(f"{node.name}: {', '.join(facts)}")


def tell_ending(service: Client, job: Job) -> None:
    """On standard error, and nothing of a job that simply succeeded."""
    lines = []
    try:
        for failure in service.failures(job) if job.tasks["failed"] else ():
            where = f" on {failure.node}" if failure.node else ""
            lines.append(
                f"{job.name}/{failure.stage}/{failure.task} failed{where}: {failure.cause}"
            )
            lines += [f"  | {line}" for line in failure.stderr.splitlines()[-_STDERR_LINES:]]
    except Refusal as refusal:  # it is a colleague's
        lines.append(f"neartime: {refusal}")
    if job.state != "done":
        counts = ", ".join(f"{number:,} {state}" for state, number in job.tasks.items() if number)
        cause = job.verdict if job.state == "refused" else job.cause or f"tasks: {counts}"
        lines.append(f"neartime: job {job.id} {job.state} ({cause})")
    elif job.late:
        seconds = format_duration(job.seconds)
        lines.append(f"neartime: job {job.id} took {seconds}, past {', '.join(job.targets)}")
    for line in lines:
        click.echo(printable(line.expandtabs()), err=True)


def _cells(job: Job) -> tuple[str, ...]:
    name = printable(job.name)
    return (
        str(job.id),
        name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 3]}...",
        job.owner,
        job.state,
        f"{job.tasks['done']}/{job.size}",
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(job.submitted)),
        format_duration(job.seconds),
        ", ".join(job.targets) + (" (late)" if job.late else ""),
    )
