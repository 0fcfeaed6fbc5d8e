"""The table behind a Hadoop topology script: a host's names and addresses, then its rack."""

import re
from collections.abc import Iterator

from neartime.formats.hosts import is_address
from neartime.formats.source import Source, numbered_lines
from neartime.formats.topologies.layout import Layout
from neartime.model.limits import MAX_CONFIG_BYTES
from neartime.model.topology import Node

# Ambari writes `host=/rack`. A rack without a slash is one that the script puts a prefix on.
_HOST = r"""[^\s=/,;"'()\[\]{}]++"""
_ROW = re.compile(
    rf"((?:{_HOST}[\s=]++){{1,8}})(/[^\s=]*+)|((?:{_HOST}\s++){{1,2}})({_HOST}(?:/{_HOST})*+)"
)


def recognises(head: str) -> bool:
    lines = [line for _, line in _rows(head)]
    alike = sum(bool(_ROW.fullmatch(line) and re.search(r"[/0-9]", line)) for line in lines)
    return 0 < len(lines) <= 2 * alike


def read(source: Source, layout: Layout) -> None:
    racks: dict[str, str] = {}  # by every name and address
    added = []
    rooted = None
    for number, line in _rows(source.text(MAX_CONFIG_BYTES)):
        row = _ROW.fullmatch(line)
        if rooted is None and row:
            rooted = bool(row[2])
        if not row or bool(row[2]) != rooted:
            problem = f"expected a host and then its rack, as on the other lines: {line[:80]!r}"
            raise source.error(number, problem)
        names = sorted((row[1] or row[3]).replace("=", " ").split(), key=is_address)
        rack = (row[2] or row[4]).rstrip("/")
        known = [name for name in names if name.casefold() in racks]
        for name in names:
            if (other := racks.setdefault(name.casefold(), rack)) != rack:
                raise source.error(number, f"{name!r} is in both {other} and {rack}; keep one")
        if not known:
            layout.add_from(source, number, Node(names[0], rack, aliases=tuple(names[1:])))
            added.append(names[0])
        elif owner := next((name for name in known if name in layout.nodes), None):
            layout.add_aliases(owner, [name for name in names if name != owner])
    addresses = [name for name in added if is_address(name)]
    if 0 < len(addresses) < len(added):
        layout.note(
            source,
            addresses,
            "each counts as a node, beside those listed by name; if they are the same machines,"
            " put a machine's address and name on one line",
        )


def _rows(text: str) -> Iterator[tuple[int, str]]:
    for number, line in numbered_lines(text):
        if (row := line.partition("#")[0].rstrip()) and row != "[network_topology]":
            yield number, row
