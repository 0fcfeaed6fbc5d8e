"""Where the blocks of real files lie, for `--locations`."""

from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from neartime.formats.hosts import HostIndex
from neartime.formats.locations import fsck, table
from neartime.formats.locations.listing import Listing
from neartime.formats.mixups import refuse_if_misplaced
from neartime.formats.remarks import Remarks
from neartime.formats.source import Source
from neartime.formats.topologies.layout import Layout
from neartime.model.errors import InputError
from neartime.model.topology import Node, Topology
from neartime.model.work import Input


class Locations(Struct, frozen=True):
    files: dict[str, list[Input]]  # each file's blocks, held by working nodes under their own names
    topology: Topology  # the cluster given, or if that had no nodes, the hosts of the listing
    notes: list[str]  # sentences to show the user

    @property
    def blocks(self) -> list[Input]:
        return [block for blocks in self.files.values() for block in blocks]


def read_locations(path: Path | str, topology: Topology) -> Locations:
    """Read an fsck listing or a CSV of file and host, told apart by content."""
    source = Source(Path(path))
    # Beforehand, because nearly any text has some lines that pass for a file and a host.
    refuse_if_misplaced("--locations", source)
    remarks = Remarks(source.path)
    listing = (fsck if fsck.recognises(source.head) else table).read(source, remarks)
    notes = []
    if not topology.nodes:
        topology = _cluster_of(listing, topology, source.path)
        notes.append(
            f"{path}: the cluster is taken to be the {len(topology.nodes):,} hosts that hold these"
            " blocks; pass --cluster if it has others"
        )
    files = _match_hosts(listing, topology, remarks)
    if not files:
        raise remarks.nothing_left("block that a working node holds")
    return Locations(files, topology, notes + remarks.sentences())


def _cluster_of(listing: Listing, topology: Topology, path: Path) -> Topology:
    layout = Layout()
    try:
        for host in dict.fromkeys(host for block in listing.blocks for host in block.hosts):
            layout.add(Node(host, listing.racks.get(host, ""), topology.slots))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return replace(topology, nodes=tuple(layout.nodes.values()))


def _match_hosts(listing: Listing, topology: Topology, remarks: Remarks) -> dict[str, list[Input]]:
    find = cache(HostIndex(topology).find)
    files: dict[str, list[Input]] = {}
    stranger = ""
    for block in listing.blocks:
        nodes = list(map(find, block.hosts))
        holders = tuple({node.name: None for node in nodes if node and node.in_service})
        if holders:
            files.setdefault(block.file, []).append(Input(holders, block.size))
        report = remarks.change if holders else remarks.skip
        if not all(nodes):
            stranger = stranger or block.hosts[nodes.index(None)]
            report(
                f"{'a' if holders else 'every'} copy is on a host that the cluster lacks, such as"
                f" {stranger[:80]!r}; add the host, or list it among a node's aliases",
                block.line,
            )
        elif not all(node and node.in_service for node in nodes):
            report(f"{'a' if holders else 'every'} copy is on a node out of service", block.line)
    return files
