"""The routes that work can take from each task type to the workers.

A type has one route to each holder, and one to the pool of each holder's rack, of each holder's
zone and of the whole cluster. A pool feeds all its workers. So the network grows with types plus
workers, not with their product.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from neartime.model.errors import InputError
from neartime.model.levels import LEVEL_NAMES, LOCAL, RACK, REMOTE, ZONE
from neartime.model.topology import Topology
from neartime.planning.mix import TaskType


class Network:
    """Workers and pools are both "sinks", numbered in one range with the workers first."""

    def __init__(self, topology: Topology, mix: Sequence[TaskType]) -> None:
        self.nodes = topology.working_nodes
        if not self.nodes:
            raise InputError("the cluster has no node that takes work")
        demand = np.array([kind.rate * kind.work * kind.slots for kind in mix], dtype=float)
        if not 0 < demand.sum() < math.inf or demand.min() < 0:
            raise InputError("capacity needs at least one task with a time above zero")

        self._sizes = [node.slots or 1 for node in self.nodes]
        self._distinct_sizes = sorted(set(self._sizes))
        self._numbers = {node.name: number for number, node in enumerate(self.nodes)}
        self._zones = [node.zone for node in self.nodes]
        self._members: dict[tuple[int, str], list[int]] = {}
        for number, node in enumerate(self.nodes):
            for place in ((LOCAL, ""), (RACK, node.rack), (ZONE, node.zone), (REMOTE, "")):
                self._members.setdefault(place, []).append(number)
        self._pools: dict[tuple[int, str, int], int] = {}
        self.levels = [LOCAL] * len(self.nodes)  # by sink
        self.places = [node.name for node in self.nodes]
        self._feeds: list[tuple[int, int]] = []

        # Entries of the mix that have the same routes are one type here.
        routes: dict[tuple[int, ...], int] = {}
        self.type_of = np.array(
            [routes.setdefault(tuple(sorted(self._routes(kind))), len(routes)) for kind in mix]
        )
        self.demand = np.bincount(self.type_of, demand)  # slots, at local speed
        counts = [len(sinks) for sinks in routes]
        self.first_route = np.cumsum([0, *counts])  # a type's routes lie side by side
        self.route_type = np.repeat(np.arange(len(routes)), counts)
        self.route_sink = np.array([sink for sinks in routes for sink in sinks])
        self.route_level = np.array(self.levels)[self.route_sink]
        self.slowdowns = (topology.speeds[LOCAL] / np.array(topology.speeds))[self.levels]
        # The slots that a route would fill if it took all its type's tasks.
        self.route_load = self.demand[self.route_type] * self.slowdowns[self.route_sink]
        self.feed_pool, self.feed_worker = np.array(self._feeds, dtype=int).reshape(-1, 2).T
        # Tasks of 4 and 8 slots can never use the last two of a node's 10.
        grain = math.gcd(*{kind.slots for kind in mix})
        self.slots = np.array([size - size % grain for size in self._sizes], dtype=float)

    def _routes(self, kind: TaskType) -> list[int]:
        sizes = self._distinct_sizes
        if kind.slots > sizes[-1]:
            raise InputError(
                f"a task needs {kind.slots} slots, and the largest node has {sizes[-1]}"
            )
        # Widths that fit on the same workers share their pools.
        width = sizes[bisect_left(sizes, kind.slots)]
        if not kind.holders:
            return [self._pool(LOCAL, "", width)]
        what = repr(kind.name) if kind.name else "a task's input"
        holders = [self._numbers[name] for name in kind.holders if name in self._numbers]
        if not holders:
            raise InputError(
                f"no node of the cluster holds {what}; it is on {', '.join(kind.holders)}"
            )
        sinks = [holder for holder in holders if self._sizes[holder] >= width]
        for holder in holders:
            if kind.max_level >= RACK and (rack := self.nodes[holder].rack):
                sinks.append(self._pool(RACK, rack, width))
            if kind.max_level >= ZONE and (zone := self._zones[holder]):
                sinks.append(self._pool(ZONE, zone, width))
        if kind.max_level >= REMOTE:
            sinks.append(self._pool(REMOTE, "", width))
        open_sinks = [sink for sink in dict.fromkeys(sinks) if sink >= 0]
        if not open_sinks:
            raise InputError(
                f"no node with {kind.slots} slots is within {LEVEL_NAMES[kind.max_level]} reach"
                f" of {what}, which is on {', '.join(kind.holders)}"
            )
        return open_sinks

    def _pool(self, level: int, place: str, width: int) -> int:
        """The sink for a place's workers of at least `width` slots, or -1 if it has none."""
        sink = self._pools.get((level, place, width))
        if sink is None:
            workers = [n for n in self._members[level, place] if self._sizes[n] >= width]
            sink = self._pools[level, place, width] = len(self.levels) if workers else -1
            if workers:
                self.levels.append(level)
                self.places.append(place)
                self._feeds += [(sink, worker) for worker in workers]
        return sink
