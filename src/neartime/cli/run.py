"""`neartime run`: run commands near their data, and wait."""

import sys
from pathlib import Path
from typing import Any

import click

from neartime.cli.cluster_options import cluster_options
from neartime.cli.collector import lasting_objects
from neartime.cli.job_options import JobArguments, JobCommand, job_options
from neartime.cli.results import result_options
from neartime.model.errors import InputError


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
def run(jobs: JobArguments, cluster: tuple[Path, ...], **flags: Any) -> None:
    """Run real work and wait for it.

    \b
      neartime run --each '*.log' -- gzip -t {}
      find . -name '*.log' -print0 | neartime run -0 -- gzip -t
      neartime run jobs.toml --cluster cluster.toml

    {} is the input's path, {.} that without its extension, {/} its file name and {/.} both.
    The tasks' output comes whole and in input order.
    """
    if sys.stdout is None or sys.stderr is None:
        raise InputError("standard output or error is closed; redirect it to /dev/null instead")
    if flags["state"] and flags["dry_run"]:
        raise click.UsageError("--dry-run doesn't read --state; leave one of them out.")
    with lasting_objects():
        from neartime.formats.config.load import load_config

        config = load_config([jobs.file, *cluster])
        requests = jobs.requests(config)
        for note in config.notes:
            click.echo(f"neartime: {note}", err=True)

        # Imported only now, so that a mistake is told without waiting for Dask to load.
        from neartime.cli.running import run_jobs

    sys.exit(run_jobs(jobs, config, requests, **flags))
