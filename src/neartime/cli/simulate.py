"""`neartime simulate`."""

import sys
from typing import Any

import click

from neartime.cli import simulating
from neartime.cli.results import Outputs, csv_option, deliver, result_options
from neartime.model.errors import InputError


@click.command()
@simulating.source_options
@click.option("--policy", multiple=True, metavar="NAME", help="Repeat it to compare policies.")
@click.option(
    "--load",
    multiple=True,
    metavar="X",
    help="A fraction of capacity, or a range such as 0.5:0.95:0.05. May repeat.",
)
@click.option("--rate", multiple=True, metavar="X", help="Jobs, as in 50/s, in place of --load.")
@click.option(
    "--seeds",
    type=int,
    metavar="N",
    help="Runs to pool for each result.  [default: 1; 3 when comparing on a scenario]",
)
@csv_option
@result_options
def simulate(
    outputs: Outputs,
    policy: tuple[str, ...],
    load: tuple[str, ...],
    rate: tuple[str, ...],
    seed: int,
    seeds: int | None,
    dask: str | None,
    **files: Any,
) -> None:
    """Simulate policies on a scenario or a trace.

    With neither, one-second tasks read blocks of three replicas, at load 0.8. With no cluster,
    there are 100 one-slot nodes in 5 racks.

    \b
    neartime simulate --policy neartime --policy delay --load 0.5:0.9:0.2
    neartime simulate --trace jobs.jsonl --workers 200 --target 'p99 < 10s'
    """
    source = simulating.load(**files, streams=True)
    from neartime.simulation.sweep import Sweep

    sweep = Sweep(source, policy, load, rate, seed, seeds)
    runs = len(sweep.trials)
    for flag in ("runs", "record"):
        if flag in outputs.files and (runs > 1 or dask):
            raise InputError(
                f"--{flag} needs a single run: one policy, load and seed, and no --dask"
            )
    with simulating.progress_bar(
        f"Simulating {runs} runs" if runs > 1 else "Simulating"
    ) as progress:
        results = sweep.run(dask, progress)
    simulating.tell_notes(source)

    nodes = source.topology.working_nodes
    subject = files["trace"] or files["scenario"]
    code = deliver(
        outputs,
        results,
        results.log,
        jobs=sweep.jobs(results.log) if results.log else (),
        classes=source.config.classes,
        title=subject.name if subject else "Uniform reads of one-second tasks",
        note=f"Simulated on {len(nodes):,} nodes with {source.slots:,} slots in all.",
    )
    sys.exit(code)
