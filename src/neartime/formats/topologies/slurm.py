"""Slurm's `topology.conf`, as a tree of switches or as blocks."""

import re
from collections.abc import Iterator

from msgspec import Struct

from neartime.formats.hostlist import expand_hosts
from neartime.formats.source import Source, numbered_lines
from neartime.formats.topologies.layout import TOO_MANY_NODES, Layout
from neartime.model.errors import InputError, suggest
from neartime.model.limits import MAX_CONFIG_BYTES, MAX_NESTING, MAX_NODES
from neartime.model.topology import Node

_SIGNS = re.compile(r"^[ \t]*(switchname|blockname)[ \t]*=", re.IGNORECASE | re.MULTILINE)
_SETTING = re.compile(r'\s*+(\w++)\s*+=\s*+(?:"([^"]*+)"|(?!\w++=)([^\s"]++))')
_KEYS = {
    key.lower(): key
    for key in ("SwitchName", "BlockName", "Nodes", "Switches", "LinkSpeed", "BlockSizes")
}


class _Switch(Struct):
    line: int
    nodes: list[str]
    children: list[str]
    parent: str = ""


def recognises(head: str) -> bool:
    return _SIGNS.search(head) is not None


def read(source: Source, layout: Layout) -> None:
    switches = _switches(source)
    _link(switches, source)
    paths = {name: _ancestors(name, switches, source) for name in switches}
    # Switches above every rack stand for the whole cluster, and make no zone.
    tiers = zip(*(paths[name] for name in switches if switches[name].nodes), strict=False)
    above_all = sum(len(set(tier)) == 1 for tier in tiers)
    first_under: dict[str, str] = {}
    shared: dict[str, str] = {}
    for name, switch in switches.items():
        rack = "/".join([*paths[name][above_all:], name])
        for node in dict.fromkeys(switch.nodes):
            if first_under.setdefault(node, name) == name:
                layout.add_from(source, switch.line, Node(node, rack))
            else:
                shared[node] = f"{node} ({first_under[node]} and {name})"
    if shared:
        layout.note(
            source,
            shared.values(),
            "listed under two switches, but a node has one rack, so it is put under the first;"
            " remove it from the other to choose",
        )


def _switches(source: Source) -> dict[str, _Switch]:
    switches: dict[str, _Switch] = {}
    hosts: set[str] = set()
    mentions = 0  # a node may be under several switches, but not without end
    for number, line in _statements(source.text(MAX_CONFIG_BYTES)):
        try:
            settings = _settings(line)
            name = settings.get("switchname") or settings.get("blockname")
            if not name and list(settings) == ["blocksizes"]:
                continue
            if not name:
                raise InputError("the line names no switch; expected SwitchName= or BlockName=")
            if name in switches:
                raise InputError(f"{name!r} is already defined on line {switches[name].line}")
            nodes, children = (expand_hosts(settings.get(key, "")) for key in ("nodes", "switches"))
            hosts.update(nodes)
            if len(hosts) > MAX_NODES:
                raise InputError(TOO_MANY_NODES)
            mentions += len(nodes) + len(children) + 1
            if mentions > 4 * MAX_NODES:
                raise InputError(f"it lists more than the limit of {4 * MAX_NODES:,} names in all")
        except InputError as error:
            raise source.error(number, error) from None
        switches[name] = _Switch(number, nodes, children)
    return switches


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, joined where they end in a backslash."""
    pieces: list[str] = []
    for number, line in numbered_lines(text):
        content = line.partition("#")[0].rstrip()
        pieces.append(content.removesuffix("\\"))
        if not content.endswith("\\"):
            if any(pieces):
                yield number, "".join(pieces)
            pieces = []
    if any(pieces):
        yield number, "".join(pieces)


def _settings(line: str) -> dict[str, str]:
    settings = {}
    position = 0
    while setting := _SETTING.match(line, position):
        key = setting[1].lower()
        if key not in _KEYS:
            raise InputError(
                f"unknown key {key[:80]!r}. {suggest(setting[1][:80], _KEYS.values())}"
            )
        if key in settings:
            raise InputError(f"{_KEYS[key]} is given twice; join the two lists with a comma")
        settings[key] = setting[2] or setting[3] or ""
        position = setting.end()
    if rest := line[position:].strip():
        raise InputError(f"expected Key=value, with no space in the value, but found {rest[:80]!r}")
    return settings


def _link(switches: dict[str, _Switch], source: Source) -> None:
    for name, switch in switches.items():
        for child in switch.children:
            if child not in switches:
                problem = f"the switch {child!r} is not defined. {suggest(child, switches)}"
                raise source.error(switch.line, problem)
            # In a fat tree a switch has several parents, which all join the same switches.
            switches[child].parent = switches[child].parent or name


def _ancestors(name: str, switches: dict[str, _Switch], source: Source) -> list[str]:
    """From the root down."""
    path: list[str] = []
    switch = switches[name]
    while switch.parent:
        if switch.parent in path:
            raise source.error(switch.line, f"the switch {switch.parent!r} lies under itself")
        if len(path) == MAX_NESTING:
            raise source.error(switch.line, f"nested deeper than the limit of {MAX_NESTING}")
        path.insert(0, switch.parent)
        switch = switches[switch.parent]
    return path
