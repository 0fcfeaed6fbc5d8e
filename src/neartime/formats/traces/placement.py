"""Holders for the files of a trace that doesn't say where they were."""

from collections.abc import Mapping, Sequence
from zlib import crc32

from neartime.model.topology import Topology
from neartime.model.work import Input

REPLICAS = 3  # as in HDFS


class Placement:
    def __init__(self, topology: Topology, listed: Mapping[str, Sequence[Input]]) -> None:
        self._names = [node.name for node in topology.working_nodes]
        # A trace seldom knows a file's folder. Full paths come last, and so win.
        self._listed = {path.rpartition("/")[2]: blocks for path, blocks in listed.items()}
        self._listed.update(listed)
        self._pool = [block for blocks in listed.values() for block in blocks]

    def holders(self, file: str, block: int = 0) -> tuple[str, ...]:
        """Where a block lies: the same nodes whenever it is asked."""
        if blocks := self._listed.get(file):
            return blocks[block % len(blocks)].holders
        # Unlike that of text, the hash of numbers is the same in every process.
        draw = hash((crc32(file.encode()), block))
        if self._pool:
            return self._pool[draw % len(self._pool)].holders
        names = self._names
        if len(names) <= REPLICAS:
            return tuple(names)
        draw, first = divmod(draw, len(names))
        draw, second = divmod(draw, len(names) - 1)
        third = draw % (len(names) - 2)
        third += third >= second
        return names[first], names[first - 1 - second], names[first - 1 - third]
