"""`neartime plan capacity`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from neartime.cli import simulating
from neartime.cli.answers import json_option, print_answer

if TYPE_CHECKING:
    from neartime.planning.advice import CapacityPlan

_NAMES_SHOWN = 12


@click.command()
@simulating.workload_options
@click.option("--rate", metavar="X", help="Jobs offered, as in 50/s, if not the workload's own.")
@click.option(
    "--copies", default=20, metavar="N", help="The most copies to suggest.", show_default=True
)
@json_option
def capacity(as_json: bool, **options: Any) -> None:
    """Find the most load that a cluster can sustain, what limits it, and how to lift that.

    \b
    neartime plan capacity --cluster cluster.toml --trace jobs.jsonl
    neartime plan capacity --cluster topology.conf --locations fsck.txt --slots 16
    """
    from neartime.api.capacity import plan_capacity

    answer = plan_capacity(**options)
    print_answer(answer, _lines(answer), as_json)


def _lines(answer: CapacityPlan) -> Iterator[str]:
    from neartime.formats.hostlist import fold_hosts
    from neartime.report.words import percent

    def listed(names: list[str]) -> str:
        folded = fold_hosts(names)
        shown = " ".join(folded[:_NAMES_SHOWN]) + " ..." * (len(folded) > _NAMES_SHOWN)
        return f"{shown} ({len(names):,} in all)" if len(names) > _NAMES_SHOWN else shown

    split = (f"{percent(share)} {level}" for level, share in answer.split.items() if share > 1e-3)
    rows = {
        "capacity": f"{_rate(answer.capacity)}; with every read local, {_rate(answer.ceiling)}",
        "offered": _offered(answer),
        "ideal split": ", ".join(split),
        "beneficiaries": listed(answer.beneficiaries),
        "helpers": listed(answer.helpers),
        "overloaded racks": listed(answer.overloaded_racks),
    }
    yield from (f"{label:17} {value}" for label, value in rows.items() if value)
    yield ""
    yield from textwrap.wrap(answer.bottleneck, 100, break_on_hyphens=False)
    if answer.capacity_with_copies:
        gain = answer.capacity_with_copies / answer.capacity - 1
        yield ""
        yield f"These copies lift it to {_rate(answer.capacity_with_copies)} ({gain:+.1%}):"
        for copy in answer.copies:
            what = copy.file or f"the data on {listed(list(copy.holders))}"
            yield f"  copy {what} ({percent(copy.reads)} of the work) to {listed(copy.to)}"
    if answer.misplaced > 0.01 and max(answer.capacity, answer.capacity_with_copies or 0) < (
        0.99 * answer.ceiling
    ):
        yield (
            f"To reach {_rate(answer.ceiling)}, data that draws {percent(answer.misplaced)} of the"
            " work needs a copy on the emptier nodes. A higher --copies names more of it."
        )
    yield from answer.notes


def _offered(answer: CapacityPlan) -> str:
    if answer.offered is None or answer.headroom is None:
        return ""
    room = (
        f"headroom {answer.headroom:.0%}"
        if answer.headroom >= 0
        else f"overloaded, so {-answer.headroom:.0%} of it must go"
    )
    return f"{_rate(answer.offered)}: load {answer.load:.3g}, {room}"


def _rate(tasks: float) -> str:
    return f"{tasks:,.0f} tasks/s" if tasks >= 1000 else f"{tasks:.4g} tasks/s"
