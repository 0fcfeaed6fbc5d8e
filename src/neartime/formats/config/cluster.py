"""The tables that describe the machines and the classes of job."""

import re
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import AfterValidator, BeforeValidator, Field

from neartime.formats.config.document import Document, Key
from neartime.formats.config.fields import (
    Bandwidth,
    Level,
    Size,
    Slots,
    Speeds,
    Table,
    Targets,
    Text,
)
from neartime.formats.hostlist import expand_hosts
from neartime.formats.topologies.layout import Layout
from neartime.model.errors import InputError, suggest
from neartime.model.levels import LEVEL_NAMES, RACK, REMOTE, ZONE
from neartime.model.limits import MAX_NODES
from neartime.model.targets import Overload, Terms
from neartime.model.topology import DEFAULT_SPEEDS, Node, PerLevel, Topology

_Hosts = Annotated[list[Text], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def _data_folder(text: str) -> str:
    if unknown := re.search(r"\$?\{(?!node\})\w*\}", text):
        raise InputError(f"{unknown[0]} stands for nothing here; only {{node}} does")
    return text


class _Resources(Table):
    slots: Slots | None = None
    memory: Size | None = None
    data: Annotated[Text, AfterValidator(_data_folder)] | None = None


class _AllNodes(_Resources):
    names: _Hosts = Field(default=[])  # nodes in no rack
    cache: Size | None = None
    rehearsal: bool = False


class _OneNode(_Resources):
    aliases: list[Text] = Field(default=[])
    in_service: bool = True


class _Bandwidths(Table):
    rack: Bandwidth = 0.0
    zone: Bandwidth = 0.0
    remote: Bandwidth = 0.0


class _Class(Table):
    target: Targets = ()
    reserve: Annotated[int, Field(ge=0, le=2**31)] = 0
    max_level: Level = REMOTE
    overload: Overload = "best-effort"


class ClusterTables(Table):
    racks: dict[str, _Hosts] = Field(default={})
    nodes: _AllNodes = Field(default_factory=_AllNodes)
    node: dict[str, _OneNode] = Field(default={})
    speed: Speeds = Field(default_factory=Speeds)
    bandwidth: _Bandwidths = Field(default_factory=_Bandwidths)
    classes: dict[str, _Class] = Field(default={}, alias="class")


def build_classes(tables: ClusterTables) -> dict[str, Terms]:
    return {
        name: Terms(name, table.target, table.reserve, table.max_level, table.overload)
        for name, table in tables.classes.items()
    }


def build_topology(tables: ClusterTables, document: Document, layout: Layout) -> Topology:
    """The cluster that the tables declare, on top of the nodes from other tools' files."""
    for rack, hosts in tables.racks.items():
        _declare(layout, hosts, rack.rstrip("/"), document, ("racks", rack))
    _declare(layout, tables.nodes.names, "", document, ("nodes", "names"))

    shared = _settings(tables.nodes, document, ("nodes",))
    own = _own_settings(tables, document, layout)
    caps = tables.bandwidth
    for level, cap in caps.model_dump(exclude_unset=True).items():
        if not cap:
            raise document.error(("bandwidth", level), "expected a cap above 0, or no such key")
    return Topology(
        tuple(_settled(node, shared | own.get(name, {})) for name, node in layout.nodes.items()),
        _speeds(tables.speed, document),
        (0.0, caps.rack, caps.zone, caps.remote),
        tables.nodes.cache,
        tables.nodes.rehearsal,
        tables.nodes.slots,
        shared.get("data"),
    )


def _declare(layout: Layout, hosts: _Hosts, rack: str, document: Document, key: Key) -> None:
    try:
        for hostlist in hosts:
            for name in expand_hosts(hostlist, layout.room):
                layout.add(Node(name, rack))
    except InputError as error:
        raise document.error(key, error) from None


def _settings(table: _Resources, document: Document, key: Key) -> dict[str, Any]:
    """The fields of `Node` that a table sets."""
    settings = table.model_dump(exclude_unset=True, include=set(_OneNode.model_fields))
    if settings.get("memory") == 0:
        raise document.error((*key, "memory"), "expected a size above 0")
    if table.data is not None:
        settings["data"] = str(document.folder(*key, "data") / table.data)
    return settings


def _own_settings(
    tables: ClusterTables, document: Document, layout: Layout
) -> dict[str, dict[str, Any]]:
    own: dict[str, dict[str, Any]] = {}
    room = 10 * MAX_NODES  # ranges may overlap, but not without end
    for hostlist, table in tables.node.items():
        key = ("node", hostlist)
        settings = _settings(table, document, key)
        settings.pop("aliases", None)
        try:
            names = expand_hosts(hostlist, min(room, MAX_NODES))
            room -= len(names)
            for name in names:
                if name not in layout.nodes:
                    hint = suggest(name, layout.nodes)
                    raise InputError(f"{name!r} is in neither [racks] nor nodes.names. {hint}")
                layout.add_aliases(name, table.aliases)
                own[name] = own.get(name, {}) | settings
        except InputError as error:
            raise document.error(key, error) from None
    return own


def _settled(node: Node, settings: dict[str, Any]) -> Node:
    if "data" in settings:
        settings["data"] = settings["data"].replace("{node}", node.name)
    return replace(node, **settings) if settings else node


def _speeds(table: Speeds, document: Document) -> PerLevel:
    given = {LEVEL_NAMES.index(name): speed for name, speed in table if speed is not None}

    def speed_at(level: int) -> float:
        # A default gives way to the speeds that were set, so that nearer is never slower.
        most = min((speed for at, speed in given.items() if at < level), default=1.0)
        least = max((speed for at, speed in given.items() if at > level), default=0.0)
        if given.get(level, 0.0) > most:
            problem = f"{given[level]} is faster than a nearer level; expected at most {most}"
            raise document.error(("speed", LEVEL_NAMES[level]), problem)
        return float(given.get(level, max(least, min(most, DEFAULT_SPEEDS[level]))))

    return (1.0, speed_at(RACK), speed_at(ZONE), speed_at(REMOTE))
