"""Blocks of data: which nodes hold each, and how often each is read."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.random import Generator

from neartime.formats.config.scenario import Data
from neartime.model.columns import Array
from neartime.model.errors import InputError
from neartime.model.topology import Node, Topology
from neartime.model.work import Input
from neartime.simulation.clusters import Atlas

Holders = tuple[str, ...]

# By default there are enough blocks that every node has its share, and few enough that the
# capacity program takes seconds.
_BLOCKS_PER_NODE: Final = 10
_DEFAULT_BLOCKS: Final = (1_000, 50_000)


class DataSet:
    """A `[data]` table laid out on a cluster. The layout follows the table's seed, not a run's."""

    def __init__(
        self, table: Data, topology: Topology, listed: Sequence[Holders] | None, stream: int
    ) -> None:
        """With `listed`, those are the blocks' holders. `stream` tells data sets apart."""
        self.table = table
        self._hot = table.hot.blocks if table.hot else 0
        if listed is None:
            self._hosts = _hosts(topology, table.on)
            hot_on = table.hot.on if table.hot else None
            self._hot_hosts = _hosts(topology, hot_on) if hot_on else self._hosts
            usual = int(np.clip(_BLOCKS_PER_NODE * len(self._hosts), *_DEFAULT_BLOCKS))
            blocks = np.arange(table.blocks or usual + self._hot)
            listed = self._place(blocks, np.random.default_rng([table.seed, stream]))
        if self._hot >= len(listed):
            raise InputError(f"{self._hot} hot blocks leave none of the {len(listed)} cold")
        self.holders = listed
        self.popularity = self._popularity()
        self._uniform = not (table.weights or table.zipf or table.hot)
        self._cumulative = np.cumsum(self.popularity)[:-1]

    def inputs(self) -> Array:
        """What a task that reads each block is given."""
        return self._as_inputs(self.holders)

    def reads_by_holders(self) -> dict[Holders, float]:
        shares: dict[Holders, float] = {}
        for holders, share in zip(self.holders, self.popularity.tolist(), strict=True):
            key = tuple(sorted(holders))
            shares[key] = shares.get(key, 0.0) + share
        return shares

    def choose(self, count: int, random: Generator) -> Array:
        if self._uniform:
            return random.integers(len(self.holders), size=count)
        return np.searchsorted(self._cumulative, random.random(count), side="right")

    def move(self, inputs: Array, random: Generator) -> None:
        assert self.table.moves is not None
        moving = np.flatnonzero(random.random(len(inputs)) < self.table.moves.share)
        inputs[moving] = self._as_inputs(self._place(moving, random))

    def _as_inputs(self, holders: Sequence[Holders]) -> Array:
        inputs = ((Input(names, self.table.size),) for names in holders)
        return np.fromiter(inputs, object, len(holders))

    def _place(self, blocks: Array, random: Generator) -> list[Holders]:
        hot = int(np.count_nonzero(blocks < self._hot))
        rule = (self.table.replicas, self.table.placement == "hdfs", random)
        return place(hot, self._hot_hosts, *rule) + place(len(blocks) - hot, self._hosts, *rule)

    def _popularity(self) -> Array:
        table, count = self.table, len(self.holders)
        weights = (
            np.array(table.weights) if table.weights else np.arange(1.0, count + 1) ** -table.zipf
        )
        if table.hot:
            weights[: self._hot] = table.hot.reads / self._hot
            weights[self._hot :] = (1 - table.hot.reads) / (count - self._hot)
        shares: Array = weights / weights.sum()
        return shares


def _hosts(topology: Topology, places: str | list[str] | None) -> list[Node]:
    # The names were checked against the declared cluster, and this may be a smaller one.
    nodes = topology.nodes if places is None else Atlas(topology).find(places, strict=False)
    if hosts := [node for node in nodes if node.in_service]:
        return hosts
    raise InputError(f"no node of {places!r} is in service")


def place(
    blocks: int, hosts: list[Node], replicas: int, like_hdfs: bool, random: Generator
) -> list[Holders]:
    """Distinct holders for each block, or every host if there are too few.

    HDFS puts the second replica in another rack than the first, and the third beside the second.
    """
    hosts = sorted(hosts, key=lambda node: node.rack or node.name)
    _, rack_of, rack_sizes = np.unique(
        [node.rack or node.name for node in hosts], return_inverse=True, return_counts=True
    )
    size, start = rack_sizes[rack_of], (np.cumsum(rack_sizes) - rack_sizes)[rack_of]
    like_hdfs = like_hdfs and len(rack_sizes) > 1
    chosen = np.empty((blocks, min(replicas, len(hosts))), np.intp)
    for replica in range(chosen.shape[1]):
        host = random.integers(len(hosts) - replica, size=blocks)
        for taken in np.sort(chosen[:, :replica]).T:
            host += host >= taken
        if like_hdfs and replica == 1:
            first = chosen[:, 0]
            host = random.integers(len(hosts) - size[first])
            host += np.where(host >= start[first], size[first], 0)
        elif like_hdfs and replica == 2:
            second = chosen[:, 1]
            beside = start[second] + random.integers(np.maximum(size[second] - 1, 1))
            host = np.where(size[second] > 1, beside + (beside >= second), host)
        chosen[:, replica] = host
    names = np.array([node.name for node in hosts], object)
    return list(map(tuple, names[chosen].tolist()))
