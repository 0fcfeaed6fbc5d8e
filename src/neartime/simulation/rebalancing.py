"""Where listed replicas lie once the cluster has been resized."""

import numpy as np

from neartime.model.topology import Topology
from neartime.simulation.placement import Holders


class Rebalancer:
    """Carries listed replicas over to a resized cluster, as a file system's balancer would."""

    RULE = (
        "Replicas are rebalanced at random: added machines take an even share from the others,"
        " and those on removed machines are scattered over the rest."
    )

    def __init__(self, old: Topology, new: Topology) -> None:
        known = {node.name for node in old.nodes}
        self._names = [node.name for node in new.nodes]
        self._present = set(self._names)
        self._added = self._present - known
        self._random = np.random.default_rng(0)
        self._moved: dict[object, Holders] = {}

    def holders(self, holders: Holders, block: object) -> Holders:
        """The same `block` always gets the same answer."""
        if block not in self._moved:
            names = []
            for name in holders:
                other = self._names[self._random.integers(len(self._names))]
                names.append(other if other in self._added or name not in self._present else name)
            self._moved[block] = tuple(dict.fromkeys(names))
        return self._moved[block]
