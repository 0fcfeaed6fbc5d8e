"""The flags and the progress bar that `simulate` and the planners share."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from neartime.cli.collector import lasting_objects
from neartime.cli.parsing import ONCE, Decorator, stacked

if TYPE_CHECKING:
    from neartime.simulation.source import Progress, Source

_FILE: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}
_COUNT = {"type": int, "metavar": "N"}
_OPTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "--cluster": (
        _FILE | {"multiple": True},
        "The cluster: our TOML, or a Hadoop, Slurm or Kubernetes topology. May repeat.",
    ),
    "--workers": (_COUNT, "Make a flat cluster of nodes w1 to wN."),
    "--slots": (_COUNT, "Slots of every node."),
    "--trace": (_FILE | ONCE, "Replay these jobs: native, Eagle, SWF, SWIM, Alibaba or WfFormat."),
    "--locations": (_FILE | ONCE, "Where the blocks lie: an `hdfs fsck` listing, or a CSV."),
    "--cutoff": (
        {"metavar": "TIME"},
        "Class a trace's jobs as `short` up to this mean task time, and `long` above it.",
    ),
    "--target": (
        {"multiple": True, "metavar": "[CLASS=]T"},
        "A target such as 'p99 < 2s' for jobs with none, or for one class. May repeat.",
    ),
    "--seed": (_COUNT | {"default": 0}, "The first seed.  [default: 0]"),
    "--dask": ({"metavar": "ADDRESS"}, "Spread the runs over this Dask cluster."),
}


def _with_scenario(*flags: str) -> Decorator:
    path = click.Path(path_type=Path)
    return stacked(
        click.argument("scenario", type=path, required=False, metavar="[SCENARIO.toml]"),
        *(click.option(flag, help=_OPTIONS[flag][1], **_OPTIONS[flag][0]) for flag in flags),
    )


source_options = _with_scenario(*_OPTIONS)
# Only those that say what runs where.
workload_options = _with_scenario("--cluster", "--workers", "--slots", "--trace", "--locations")


def load(target: tuple[str, ...], **options: Any) -> Source:
    """Read the files, and tell the user what was skipped or assumed."""
    with lasting_objects():
        from neartime.simulation.loading import load_source

        source = load_source(targets=target, **options)
    tell_notes(source)
    return source


def tell_notes(source: Source) -> None:
    """Each is told once."""
    from neartime.report.words import printable

    for note in source.config.notes:
        click.echo(printable(note), err=True)
    source.config.notes.clear()


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)
