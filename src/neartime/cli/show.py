"""`neartime show`: what was understood from a cluster file."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
from msgspec.structs import asdict

from neartime.cli.answers import json_option
from neartime.formats.config.load import Config, load_config
from neartime.formats.config.writer import by_level, class_keys, cluster_toml
from neartime.formats.hostlist import fold_hosts
from neartime.model.topology import Node, Topology
from neartime.model.units import format_size
from neartime.report.words import count


@click.command()
@click.option(
    "--cluster",
    "files",
    type=Path,
    metavar="FILE",
    multiple=True,
    required=True,
    help="Our TOML, Slurm's topology.conf, a Hadoop topology table, or the output of hdfs dfsadmin"
    " -printTopology or kubectl get nodes -o json. Repeat it to combine files.",
)
@json_option
@click.option("--toml", "as_toml", is_flag=True, help="Print it as a Neartime cluster file.")
def show(files: tuple[Path, ...], as_json: bool, as_toml: bool) -> None:
    """Print what was understood from a cluster file."""
    if as_json and as_toml:
        raise click.UsageError("Choose one of --json and --toml.")
    config = load_config(files)
    for note in config.notes:
        click.echo(f"neartime: {note}", err=True)
    if as_json:
        click.echo(json.dumps(_facts(config), indent=2))
    elif as_toml:
        click.echo(cluster_toml(config.topology, config.classes).encode(), nl=False)
    else:
        for line in _describe(config):
            click.echo(line if line.isprintable() else repr(line))


def _facts(config: Config) -> dict[str, object]:
    topology = config.topology
    racks = topology.racks()
    unracked = racks.pop("", [])
    return {
        "racks": racks,
        "unracked": unracked,
        "zones": _zones(topology),
        "out_of_service": [node.name for node in topology.nodes if not node.in_service],
        "nodes": [asdict(node) for node in topology.nodes],
        "speed": by_level(topology.speeds),
        "bandwidth": by_level(topology.bandwidth),
        "cache": topology.cache,
        "rehearsal": topology.rehearsal,
        "classes": {name: class_keys(terms) for name, terms in config.classes.items()},
        "notes": config.notes,
    }


def _zones(topology: Topology) -> dict[str, list[str]]:
    zones: dict[str, list[str]] = {}
    for rack, zone in {node.rack: node.zone for node in topology.working_nodes}.items():
        if zone:
            zones.setdefault(zone, []).append(rack)
    return zones


def _describe(config: Config) -> Iterator[str]:
    topology = config.topology
    working, racks, zones = topology.working_nodes, topology.racks(), _zones(topology)
    counts = {"node": len(working), "rack": len(racks.keys() - {""}), "zone": len(zones)}
    yield ", ".join(count(n, noun) for noun, n in counts.items() if n) or "No nodes"
    rows = [(rack or "(no rack)", _hosts(names)) for rack, names in racks.items()]
    if resting := [node.name for node in topology.nodes if not node.in_service]:
        rows.append(("out of service", _hosts(resting)))
    alike: dict[str, list[str]] = {}
    for node in working:
        alike.setdefault(_resources(node), []).append(node.name)
    rows += [(what, "every node" if len(alike) == 1 else _hosts(alike[what])) for what in alike]
    rows += _settings(config, has_zones=bool(zones))
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        yield f"  {label:{width}}  {value}"


def _settings(config: Config, has_zones: bool) -> Iterator[tuple[str, str]]:
    topology = config.topology
    speeds = by_level(topology.speeds)
    if not has_zones:
        del speeds["zone"]
    yield "speed", ", ".join(f"{level} {speed:g}" for level, speed in speeds.items())
    if caps := by_level(topology.bandwidth):
        yield "bandwidth", ", ".join(f"{level} {cap / 1e6:g}MB/s" for level, cap in caps.items())
    if topology.data:
        yield "data", topology.data
    if topology.cache is not None:
        yield "cache", format_size(topology.cache)
    if topology.rehearsal:
        yield "rehearsal", "the nodes start on this machine"
    for name, terms in config.classes.items():
        keys = class_keys(terms)
        targets = keys.pop("target", ["best effort"])
        yield f"class {name}", ", ".join([*targets, *(f"{key} {keys[key]}" for key in keys)])


def _resources(node: Node) -> str:
    slots = count(node.slots, "slot") if node.slots else "default slots"
    return f"{slots}, {format_size(node.memory)}" if node.memory else slots


def _hosts(names: list[str]) -> str:
    return " ".join(fold_hosts(names))
