"""Clusters made to order, and the nodes that a scenario's names stand for."""

from msgspec.structs import replace

from neartime.formats.hostlist import expand_hosts
from neartime.model.errors import InputError, suggest
from neartime.model.topology import Node, Topology


def racked_topology(workers: int, racks: int, slots: int | None = None) -> Topology:
    """Nodes `w1`, `w2`, ... filling `rack1`, `rack2`, ... evenly and in that order."""
    nodes = (Node(f"w{n + 1}", f"rack{n * racks // workers + 1}", slots) for n in range(workers))
    return Topology(tuple(nodes))


def resized(topology: Topology, workers: int) -> Topology:
    """Nodes come and go at the ends of the racks, in turn. A new one is like its rack's last."""
    racks: dict[str, list[Node]] = {}
    for node in topology.working_nodes:
        racks.setdefault(node.rack, []).append(node)
    depth = {node.name: index for rack in racks.values() for index, node in enumerate(rack)}
    kept = {
        node.name for node in sorted(topology.working_nodes, key=lambda n: depth[n.name])[:workers]
    }
    nodes = [node for node in topology.working_nodes if node.name in kept]
    models = [rack[-1] for rack in racks.values()]
    taken = {node.name for node in topology.nodes}
    names = (name for n in range(workers + len(taken)) if (name := f"added-{n + 1}") not in taken)
    for number in range(workers - len(nodes)):
        nodes.append(replace(models[number % len(models)], name=next(names), aliases=()))
    return replace(topology, nodes=tuple(nodes))


class Atlas:
    """Finds nodes by their own names, by host ranges, and by their racks' and zones' names."""

    def __init__(self, topology: Topology) -> None:
        self._places: dict[str, list[Node]] = {}
        for node in topology.nodes:
            for name in {node.rack, node.zone} - {""}:
                self._places.setdefault(name, []).append(node)
        self._places |= {node.name: [node] for node in topology.nodes}

    def find(self, places: str | list[str], strict: bool = True) -> list[Node]:
        found: dict[str, Node] = {}
        for place in [places] if isinstance(places, str) else places:
            for name in [place] if place in self._places else expand_hosts(place):
                if strict and name not in self._places:
                    hint = suggest(name, self._places)
                    raise InputError(f"the cluster has no node, rack or zone {name!r}. {hint}")
                found |= {node.name: node for node in self._places.get(name, ())}
        return list(found.values())
