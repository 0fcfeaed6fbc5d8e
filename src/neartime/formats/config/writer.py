"""Writes a cluster and its classes as our TOML."""

from collections.abc import Mapping
from typing import Any

import tomli_w

from neartime.formats.hostlist import fold_hosts
from neartime.model.levels import LEVEL_NAMES, REMOTE
from neartime.model.targets import BEST_EFFORT, Terms
from neartime.model.topology import DEFAULT_SPEEDS, Node, PerLevel, Topology


def cluster_toml(topology: Topology, classes: Mapping[str, Terms]) -> str:
    """Text that `load_config` reads back as the same cluster. Defaults are left out."""
    racks: dict[str, list[str]] = {}
    alike: dict[tuple[tuple[str, Any], ...], list[str]] = {}
    for node in topology.nodes:
        racks.setdefault(node.rack, []).append(node.name)
        if settings := _own_settings(node, topology):
            alike.setdefault(tuple(settings.items()), []).append(node.name)
    nodes = {
        "names": fold_hosts(racks.pop("", [])),
        "slots": topology.slots,
        "data": topology.data,
        "cache": topology.cache,
        "rehearsal": topology.rehearsal or None,
    }
    tables = {
        "racks": {rack: fold_hosts(names) for rack, names in racks.items()},
        "nodes": _given(nodes),
        "node": {",".join(fold_hosts(names)): dict(own) for own, names in alike.items()},
        "speed": by_level(topology.speeds) if topology.speeds != DEFAULT_SPEEDS else None,
        "bandwidth": by_level(topology.bandwidth),
        "class": {name: class_keys(terms) for name, terms in classes.items()},
    }
    return tomli_w.dumps(_given(tables))


def by_level(values: PerLevel) -> dict[str, float]:
    return {name: value for name, value in zip(LEVEL_NAMES[1:], values[1:], strict=True) if value}


def class_keys(terms: Terms) -> dict[str, Any]:
    return _given(
        {
            "target": list(map(str, terms.targets)),
            "reserve": terms.reserve or None,
            "max_level": None if terms.max_level == REMOTE else LEVEL_NAMES[terms.max_level],
            "overload": None if terms.overload == BEST_EFFORT.overload else terms.overload,
        }
    )


def _own_settings(node: Node, topology: Topology) -> dict[str, Any]:
    usual_data = (topology.data or "").replace("{node}", node.name)
    return _given(
        {
            "slots": None if node.slots == topology.slots else node.slots,
            "memory": node.memory,
            "data": None if node.data == usual_data else node.data,
            "aliases": node.aliases,
            "in_service": None if node.in_service else False,
        }
    )


def _given(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in (None, (), [], {})}
