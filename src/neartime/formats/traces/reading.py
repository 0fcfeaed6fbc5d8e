"""What every trace reader works with."""

import math
from collections.abc import Mapping

from neartime.formats.remarks import Remarks
from neartime.formats.source import Source
from neartime.formats.traces.placement import Placement
from neartime.model.targets import Terms
from neartime.model.topology import Topology
from neartime.model.work import dependency_order


def check_parents(parents: dict[str, tuple[str, ...]]) -> None:
    """Refuse unknown stages and cycles, quickly if the stages are listed in order."""
    earlier: set[str] = set()
    for name, names in parents.items():
        if not earlier.issuperset(names):
            dependency_order(parents)
            return
        earlier.add(name)


class Reading:
    def __init__(
        self,
        source: Source,
        classes: Mapping[str, Terms],
        topology: Topology,
        placement: Placement,
    ) -> None:
        self.source = source
        self.classes = classes
        self.topology = topology
        self.placement = placement
        self.remarks = Remarks(source.path)
        self._widest = max((node.slots or 1 for node in topology.working_nodes), default=1)

    def slots_for(self, cores: float, place: int | str) -> int:
        """The slots of a task that had this many cores on the machines where it was traced."""
        if cores > self._widest:
            self.remarks.change(
                "the task had more cores than any node has slots, and takes a whole node", place
            )
            return self._widest
        return math.ceil(cores) if cores > 1 else 1
