"""Which node of the cluster file a Dask worker is."""

from collections.abc import Container
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from neartime.formats.hosts import HostIndex
from neartime.model.topology import Node, Topology


class Applicant(Struct, frozen=True):
    name: str
    hosts: tuple[str, ...]
    location: str
    threads: int
    memory: int


class Matcher:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._declared = HostIndex(topology)

    def match(self, worker: Applicant, taken: Container[str]) -> tuple[Node, str]:
        """Its node, with nothing left open, and a warning if one is due."""
        node = next(filter(None, map(self._declared.find, (worker.name, *worker.hosts))), None)
        warning = ""
        if node is None:
            data = self._topology.data and self._topology.data.replace("{node}", worker.name)
            node = Node(worker.name, worker.location.strip("/"), self._topology.slots, data=data)
            if self._topology.nodes and not worker.location:
                warning = (
                    f"the worker {worker.name} on {worker.hosts[0]} is not in the cluster file and"
                    " has no NEARTIME_LOCATION, so it counts as a rack of its own"
                )
        if node.name in taken:
            name = next(name for n in count(2) if (name := f"{node.name}#{n}") not in taken)
            if node.slots is not None:
                warning = (
                    f"the worker {worker.name} takes no work, because another worker already has"
                    f" all the slots of {node.name}"
                )
            node = replace(node, name=name, in_service=node.in_service and node.slots is None)
        node = replace(
            node, slots=node.slots or worker.threads, memory=node.memory or worker.memory
        )
        return node, warning
