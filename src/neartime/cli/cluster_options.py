"""The flags that say which cluster to run on, which `run` and `serve` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from neartime.cli.parsing import ONCE
from neartime.model.limits import MAX_SLOTS_PER_NODE

_OPTIONS = [
    click.option(
        "--cluster", type=Path, metavar="FILE", multiple=True, help="The nodes and classes."
    ),
    click.option("--dask", metavar="ADDRESS", help="Use this Dask cluster, and start none."),
    click.option(
        "--slots",
        type=click.IntRange(1, MAX_SLOTS_PER_NODE),
        metavar="N",
        help="Slots on each node that is started here. By default, one for each core.",
    ),
    click.option(
        "--policy", metavar="NAME", help="The scheduling policy. By default, neartime.", **ONCE
    ),
]


def cluster_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
