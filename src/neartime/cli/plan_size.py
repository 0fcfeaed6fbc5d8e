"""`neartime plan size`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from neartime.cli import simulating
from neartime.cli.answers import json_option, print_answer
from neartime.cli.exits import TARGET_MISSED
from neartime.cli.parsing import ONCE
from neartime.model.units import format_duration

if TYPE_CHECKING:
    from neartime.simulation.sizing import MostLoad, Size


@click.command()
@click.option("--rate", metavar="X", help="How often jobs arrive, as in 50/s.")
@click.option("--tasks", type=int, metavar="N", help="Tasks in each job.  [default: 1]")
@click.option("--work", metavar="TIME", help="A task's mean time.")
@click.option(
    "--cv",
    type=float,
    metavar="X",
    help="Standard deviation over mean of task times: 0 is constant, 1 exponential (the"
    " default), and any other lognormal.",
)
@click.option("--spare", default=0, metavar="N", help="Machines to add, so that as many may fail.")
@simulating.source_options
@click.option("--seeds", default=4, metavar="N", help="Runs for each size.", show_default=True)
@click.option(
    "--policy", default=["neartime"], metavar="NAME", help="The policy to size for.", **ONCE
)
@json_option
@click.option("--check", is_flag=True, help="Exit 3 if no number of machines meets the targets.")
def size(
    rate: str | None,
    tasks: int | None,
    work: str | None,
    cv: float | None,
    spare: int,
    seed: int,
    seeds: int,
    policy: str,
    dask: str | None,
    as_json: bool,
    check: bool,
    **files: Any,
) -> None:
    """Find the fewest machines that meet the targets, and the most load that they carry.

    \b
    neartime plan size --rate 50/s --tasks 20 --work 200ms --target 'p99 < 2s' --slots 16
    neartime plan size --trace jobs.jsonl --cluster cluster.toml --spare 1
    """
    from neartime.simulation.sizing import Sizing, described

    files["scenario"] = described(files["scenario"], files["trace"], tasks, work, cv)
    sizing = Sizing(simulating.load(**files), rate, spare, policy, seed, seeds)
    with simulating.progress_bar("Trying sizes") as progress:
        answer = sizing.run(dask, progress)
    print_answer(answer, _lines(answer), as_json)
    if check and answer.machines is None:
        sys.exit(TARGET_MISSED)


def _lines(answer: Size) -> Iterator[str]:
    from neartime.report import words

    if answer.out_of_reach:
        yield "No number of machines is enough, because the tasks themselves take too long."
        for miss in answer.out_of_reach:
            yield (
                f"{_label(miss.job_class, miss.target)}: even with no waiting it would be"
                f" {format_duration(miss.reachable)}."
            )
        return
    if answer.machines and answer.needed and answer.interval:
        spare = f": {answer.needed:,} needed and {answer.spare:,} spare" if answer.spare else ""
        yield f"{words.count(answer.machines, 'machine')}{spare}."
        pace = f" at {answer.rate:.4g} jobs/s" if answer.rate else ""
        yield (
            f"With {answer.needed:,} ({words.count(answer.slots or 0, 'slot')},"
            f" {words.percent(answer.utilisation)} in use){pace}, under {answer.policy}:"
        )
    else:
        yield f"Not even {answer.most_tried:,} machines meet the targets with confidence:"
    for each in answer.targets:
        measured = words.duration(each.measured, each.interval)
        yield f"  {_label(each.job_class, each.target)}: {measured}"
    if answer.interval:
        fewest, needed = answer.interval
        doubt = f"As few as {fewest:,} may do" if fewest < needed else "Fewer will not do"
        yield f"{doubt} (95% confidence over {answer.seeds} seeds)."
    if answer.most_load:
        yield _most_load(answer.most_load)
    yield answer.data_placement


def _most_load(most: MostLoad) -> str:
    cluster = f"A cluster of {most.machines:,}"
    if not most.rate:
        return f"{cluster} misses a target even at 1% of its capacity."
    perhaps = most.rate_interval[1]
    return (
        f"{cluster} carries up to {most.rate:g} jobs/s within the targets, which is load"
        f" {most.load:g}{f', and perhaps {perhaps:g} jobs/s' if perhaps > most.rate else ''}."
    )


def _label(job_class: str, target: str) -> str:
    return f"{job_class} {target}" if job_class and target not in job_class else target
