"""`neartime.plan_capacity`: the capacity program, from the files that `simulate` reads."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from neartime.formats.locations import Locations
from neartime.model.limits import MAX_COPIES
from neartime.model.units import parse_rate
from neartime.planning.advice import USUAL_COPIES, CapacityPlan, advise
from neartime.planning.mix import TaskType
from neartime.simulation.arguments import amount, check_count
from neartime.simulation.loading import File, Files, load_source


def plan_capacity(
    scenario: File | Mapping[str, Any] | None = None,
    *,
    cluster: Files = None,
    trace: File | None = None,
    locations: File | None = None,
    workers: int | None = None,
    slots: int | None = None,
    rate: str | float | None = None,
    copies: int = USUAL_COPIES,
) -> CapacityPlan:
    """What load the cluster can sustain, what limits it, and which copies of files would lift it.

    `rate` is the jobs per second that are offered, if not the scenario's or the trace's own.
    `copies` is the most to suggest.
    """
    check_count("--copies", copies, MAX_COPIES, least=0)
    offered = None if rate is None else amount("--rate", rate, parse_rate)
    source = load_source(
        scenario, cluster=cluster, trace=trace, locations=locations, workers=workers, slots=slots
    )
    offered = offered or source.own_rate
    mix = source.mix(offered or 1.0)
    notes = list(source.config.notes)
    if source.cluster_is_assumed:
        nodes = source.topology.working_nodes
        notes.append(f"No cluster was given, so this is for {len(nodes)} nodes; pass --cluster.")
    if trace is None and "workload" not in source.config.tables:
        notes.append("No workload was given, so each task takes 1s and reads one block.")
    if source.listing and not any(d.zipf for d in source.tables.data.values()):
        mix = list(_by_block(mix, source.listing))
    return replace(advise(source.topology, mix, offered is not None, copies), notes=notes)


def _by_block(mix: list[TaskType], listing: Locations) -> Iterator[TaskType]:
    """A scenario knows its blocks only by their holders, so give them their names back."""
    names: dict[tuple[str, ...], list[str]] = {}
    for file, blocks in listing.files.items():
        for number, block in enumerate(blocks):
            name = f"{file} (block {number})" if len(blocks) > 1 else file
            names.setdefault(tuple(sorted(block.holders)), []).append(name)
    for kind in mix:
        own = names.get(kind.holders, [""])
        yield from (replace(kind, name=name, rate=kind.rate / len(own)) for name in own)
