"""The nodes that the cluster files declare, checked as they are added."""

import re
from collections.abc import Collection, Iterable
from itertools import islice

from msgspec.structs import replace

from neartime.formats.source import Source
from neartime.model.errors import InputError
from neartime.model.limits import MAX_NAME_LENGTH, MAX_NODES
from neartime.model.topology import Node

TOO_MANY_NODES = f"more than the limit of {MAX_NODES:,} nodes"

_NAMED_IN_A_NOTE = 3
_NOT_IN_A_HOST_NAME = re.compile(r"[\s,\[\]]")


class Layout:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.notes: list[str] = []

    @property
    def room(self) -> int:
        return MAX_NODES - len(self.nodes)

    def add(self, node: Node) -> None:
        for name in (node.name, node.rack):
            if len(name) > MAX_NAME_LENGTH or not name.isprintable():
                expected = f"at most {MAX_NAME_LENGTH} printable characters"
                raise InputError(f"{name[:80]!r} is not a name; expected {expected}")
        if not node.name or _NOT_IN_A_HOST_NAME.search(node.name):
            raise InputError(f"{node.name!r} is not a host name; expected one such as node-1")
        if node.name in self.nodes:
            racks = f"{self.nodes[node.name].rack!r} and {node.rack!r}"
            raise InputError(f"{node.name!r} is listed twice, in the racks {racks}; keep one")
        if not self.room:
            raise InputError(TOO_MANY_NODES)
        self.nodes[node.name] = node

    def add_from(self, source: Source, line: int, node: Node) -> None:
        try:
            self.add(node)
        except InputError as error:
            raise source.error(line, error) from None

    def note(self, source: Source, nodes: Collection[str], what: str) -> None:
        more = f" and {len(nodes) - _NAMED_IN_A_NOTE:,} more" * (len(nodes) > _NAMED_IN_A_NOTE)
        first = islice(nodes, _NAMED_IN_A_NOTE)
        named = ", ".join(name if name.isprintable() else repr(name) for name in first)
        self.notes.append(f"{source.path}: {named}{more}: {what}")

    def add_aliases(self, name: str, aliases: Iterable[str]) -> None:
        node = self.nodes[name]
        self.nodes[name] = replace(node, aliases=tuple(dict.fromkeys([*node.aliases, *aliases])))
