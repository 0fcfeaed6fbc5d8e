"""From the files and flags that users give to something that can be simulated."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, Final

from msgspec.structs import replace

from neartime.formats.config.cluster import ClusterTables, build_topology
from neartime.formats.config.load import Config, load_config
from neartime.formats.locations import Locations, read_locations
from neartime.formats.topologies.layout import Layout
from neartime.formats.traces import can_stream, read_trace
from neartime.model.errors import InputError
from neartime.model.limits import MAX_NODES, MAX_SLOTS_PER_NODE
from neartime.model.topology import Node, flat_topology
from neartime.model.units import parse_duration
from neartime.simulation.arguments import check_count
from neartime.simulation.clusters import racked_topology
from neartime.simulation.replay import Replay, holders_in, note_undeclared, split_by_length
from neartime.simulation.scenario import Scenario
from neartime.simulation.source import Source
from neartime.simulation.streaming import StreamedReplay

File = Path | str
Files = File | Sequence[File] | None

USUAL_WORKERS: Final = 100
USUAL_RACKS: Final = 5


def load_source(
    scenario: File | Mapping[str, Any] | None = None,
    *,
    cluster: Files = None,
    trace: File | None = None,
    locations: File | None = None,
    workers: int | None = None,
    slots: int | None = None,
    cutoff: str | float | None = None,
    targets: Sequence[str] = (),
    streams: bool = False,
) -> Source:
    """`scenario` is a file, or its tables as a dictionary. The rest are the flags of `simulate`.

    With `streams`, a trace may be read only as it runs, and its errors and notes come then.
    """
    check_count("--workers", workers, MAX_NODES)
    check_count("--slots", slots, MAX_SLOTS_PER_NODE)
    if cutoff is not None and trace is None:
        raise InputError("--cutoff sorts the jobs of a trace, so it needs --trace")
    clusters = [cluster] if isinstance(cluster, str | PathLike) else cluster or ()
    if isinstance(scenario, Mapping):
        config = load_config(clusters, scenario)
    else:
        config = load_config([*clusters, scenario])
    if workers is not None:
        if declared := len(config.topology.nodes):
            raise InputError(f"--workers makes a cluster, but the files declare {declared:,} nodes")
        _declare(config, (replace(node, slots=None) for node in flat_topology(workers).nodes))
    listing = read_locations(locations, config.topology) if locations is not None else None
    if listing is not None:
        config.notes += listing.notes
        if not config.topology.nodes:
            _declare(config, listing.topology.nodes)
    _set_slots(config, slots)
    if trace is not None:
        as_it_is = config.topology.nodes and cutoff is None and not targets and listing is None
        if streams and as_it_is and can_stream(Path(trace)):
            return StreamedReplay(config, Path(trace))
        return _load_replay(config, trace, listing, slots, cutoff, targets)
    if "job" in config.tables and "workload" not in config.tables:
        config.notes.append(
            f"{config.file('job')}: [[job]] tables are real commands, and are not simulated;"
            " record a run of them with --record, and replay that with --trace"
        )
    assumed = _assume_cluster(config, slots)
    blocks = [block.holders for block in listing.blocks] if listing else []
    source = Scenario(config, locations=blocks, targets=targets)
    source.listing = listing
    source.cluster_is_assumed = assumed
    return source


def _load_replay(
    config: Config,
    path: File,
    listing: Locations | None,
    slots: int | None,
    cutoff: str | float | None,
    targets: Sequence[str],
) -> Replay:
    seconds = None if cutoff is None else parse_duration(cutoff)
    usual = copy(config)
    _assume_cluster(usual, slots)
    trace = read_trace(path, config.classes, config.topology, listing, usual.topology)
    config.notes += trace.notes
    names_nodes = trace.format == "native" and not config.topology.nodes
    if names_nodes and (hosts := holders_in(trace.jobs)):
        _declare(config, map(Node, hosts))
        _set_slots(config, slots)
        config.notes.append(
            f"{path}: the cluster is taken to be the {len(hosts):,} nodes that the trace names;"
            " pass --cluster or --workers if it has others"
        )
    if not targets:
        note_undeclared(config, path, {job.terms for job in trace.jobs})
    assumed = _assume_cluster(config, slots)
    jobs = trace.jobs if seconds is None else split_by_length(trace.jobs, seconds, config.classes)
    source = Replay(config, jobs, targets=targets)
    source.cluster_is_assumed = assumed
    return source


def _assume_cluster(config: Config, slots: int | None) -> bool:
    if config.topology.nodes:
        return False
    _declare(config, racked_topology(USUAL_WORKERS, USUAL_RACKS).nodes)
    _set_slots(config, slots)
    return True


def _declare(config: Config, nodes: Iterable[Node]) -> None:
    """Make these the cluster, with whatever the files say of nodes and speeds in general."""
    layout = Layout()
    for node in nodes:
        layout.add(node)
    config.topology = build_topology(config.read(ClusterTables), config, layout)


def _set_slots(config: Config, slots: int | None) -> None:
    if slots is not None:
        nodes = tuple(replace(node, slots=slots) for node in config.topology.nodes)
        config.topology = replace(config.topology, nodes=nodes, slots=slots)
