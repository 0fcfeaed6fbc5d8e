"""`neartime run --dry-run`: the commands that would run."""

import json
import os
import sys
from collections.abc import Sequence

import click

from neartime.live.commands.freshness import Freshness
from neartime.live.commands.job import Nodes
from neartime.live.commands.plan import JobPlan
from neartime.live.session import Session
from neartime.report.words import count, printable


def print_commands(session: Session, plans: Sequence[JobPlan], force: bool, as_json: bool) -> None:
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
