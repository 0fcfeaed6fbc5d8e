"""The machines, where they stand, and what distance costs."""

from msgspec import Struct

from neartime.model.levels import LOCAL, RACK, REMOTE, ZONE

# One value for each level: local, rack, zone, remote.
PerLevel = tuple[float, float, float, float]

DEFAULT_SPEEDS: PerLevel = (1.0, 0.9, 0.7, 0.5)


class Node(Struct, frozen=True):
    name: str
    rack: str = ""  # "eu-1/rack1" lies in the zone "eu-1"; a node with no rack is a rack of its own
    slots: int | None = None  # None: the Dask worker's threads live, and otherwise 1
    memory: int | None = None  # bytes; None: the machine's live, and otherwise unlimited
    data: str | None = None  # the folder of the node's own files
    aliases: tuple[str, ...] = ()  # other host names and addresses of this node
    in_service: bool = True

    @property
    def zone(self) -> str:
        return self.rack.rpartition("/")[0]

    def level_to(self, holder: "Node") -> int:
        if self.name == holder.name:
            return LOCAL
        if self.rack and self.rack == holder.rack:
            return RACK
        return ZONE if self.zone and self.zone == holder.zone else REMOTE


class Topology(Struct, frozen=True):
    nodes: tuple[Node, ...] = ()
    speeds: PerLevel = DEFAULT_SPEEDS  # fractions of local speed
    bandwidth: PerLevel = (0.0, 0.0, 0.0, 0.0)  # bytes per second that a node may fetch; 0: no cap
    cache: int | None = None  # bytes of fetched copies that a node may keep
    rehearsal: bool = False  # start the declared nodes on this machine
    slots: int | None = None  # for live workers that `nodes` doesn't list
    data: str | None = None  # likewise; "{node}" stands for the worker's name

    @property
    def working_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.in_service]

    def racks(self) -> dict[str, list[str]]:
        """Names of the nodes that take work, by rack, in the order declared."""
        racks: dict[str, list[str]] = {}
        for node in self.working_nodes:
            racks.setdefault(node.rack, []).append(node.name)
        return racks


def flat_topology(workers: int, slots: int = 1) -> Topology:
    """Nodes `w1`, `w2`, ... with no racks, so that a task is either local or remote."""
    return Topology(tuple(Node(f"w{number}", slots=slots) for number in range(1, workers + 1)))
