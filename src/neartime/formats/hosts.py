"""Finds the node that another file means by a host name or an address."""

from collections import Counter
from collections.abc import Iterator

from neartime.model.topology import Node, Topology


class HostIndex:
    """Matches a node's name, then an alias, then either without its letter case or its domain."""

    def __init__(self, topology: Topology) -> None:
        nodes = topology.nodes
        self._exact = {node.name: node for node in nodes}
        self._full = _unambiguous([(name, node) for node in nodes for name in _names(node)])
        self._short = _unambiguous(
            [(_without_domain(name), node) for node in nodes for name in _names(node)]
        )

    def find(self, host: str) -> Node | None:
        if node := self._exact.get(host):
            return node
        host = host.casefold()
        # Two full names with different domains are different hosts.
        return (
            self._full.get(host) or self._short.get(host) or self._full.get(_without_domain(host))
        )


def _names(node: Node) -> Iterator[str]:
    return (name.casefold() for name in (node.name, *node.aliases))


def is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdigit()


def _without_domain(host: str) -> str:
    return host if is_address(host) else host.partition(".")[0]


def _unambiguous(pairs: list[tuple[str, Node]]) -> dict[str, Node]:
    owners = Counter(name for name, _ in {(name, node.name) for name, node in pairs})
    return {name: node for name, node in pairs if owners[name] == 1}
