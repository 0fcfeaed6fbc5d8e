"""The flags that say which cluster to run on, which `run` and `serve` share."""

from pathlib import Path

import click

from neartime.cli.parsing import ONCE, stacked
from neartime.model.limits import MAX_SLOTS_PER_NODE

cluster_options = stacked(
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
)
