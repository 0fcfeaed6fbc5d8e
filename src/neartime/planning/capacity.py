"""The most load that a cluster can sustain with a mix of tasks, and the flows that carry it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from neartime.model.topology import Topology
from neartime.planning.mix import TaskType
from neartime.planning.network import Network
from neartime.planning.program import solve

NEGLIGIBLE = 1e-7  # a smaller share is the solver's rounding


class Flow(Struct, frozen=True):
    """One of the program's basic activities: some of a type's tasks, served at one level."""

    share: float  # of the type's tasks
    level: int
    workers: dict[str, float]  # each one's part of the flow; flows to one pool share this object


class Capacity:
    """The solved capacity program. It ignores memory, and the gaps that mixed widths leave."""

    def __init__(self, topology: Topology, mix: Sequence[TaskType]) -> None:
        self.network = Network(topology, mix)
        self.routing = solve(self.network)
        self.scale = 1 / self.routing.utilisation  # how many times the mix's rates fit
        self.tasks_per_second = self.scale * sum(kind.rate for kind in mix)

    def flows(self, type_index: int) -> list[Flow]:
        """Where the tasks of `mix[type_index]` run when the cluster is at capacity."""
        network, shares = self.network, self.routing.shares
        first, end = network.first_route[network.type_of[type_index] :][:2]
        return [
            Flow(float(shares[route]), network.levels[sink], self._fed[sink])
            for route in range(first, end)
            if shares[route] > NEGLIGIBLE
            for sink in [int(network.route_sink[route])]
        ]

    @cached_property
    def _fed(self) -> list[dict[str, float]]:
        network = self.network
        slots = self.routing.feeds
        totals = np.bincount(network.feed_pool, slots, len(network.levels))
        fed = [{node.name: 1.0} for node in network.nodes]
        fed += [{} for _ in network.levels[len(fed) :]]
        for pool, worker, used in zip(network.feed_pool, network.feed_worker, slots, strict=True):
            if totals[pool] <= 0:  # only tasks that take no time go there
                fed[pool] = fed[worker]
            elif used > NEGLIGIBLE * totals[pool]:
                fed[pool][network.places[worker]] = float(used / totals[pool])
        return fed
