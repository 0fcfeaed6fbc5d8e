"""The Dask workers that are nodes of the core, and the way to reach each."""

import asyncio
from collections.abc import Callable

from distributed import Scheduler
from msgspec import msgpack

from neartime import __version__
from neartime.live import dask_private
from neartime.live.link import STREAM_OP
from neartime.live.messages import Hello, Peers, ToWorker
from neartime.live.scheduler.host import Host
from neartime.live.scheduler.matching import Applicant, Matcher
from neartime.model.topology import Node, Topology


class Member:
    def __init__(self, node: Node, address: str, unhurry: Callable[[], None]) -> None:
        self.node = node
        self.address = address
        self.unhurry = unhurry
        self.calls: set[asyncio.Future[bytes]] = set()  # cancelled if it leaves


class Roster:
    """Call it within the host's events."""

    def __init__(self, scheduler: Scheduler, host: Host, topology: Topology) -> None:
        self.scheduler = scheduler
        self.by_name: dict[str, Member] = {}
        self.by_address: dict[str, Member] = {}
        self.warnings: dict[str, str] = {}  # by address
        self.greeted: set[str] = set()
        self.drained: set[str] = set()  # by a user; it holds for a worker that was left out a while
        self._core = host.core
        self._matcher = Matcher(topology)

    def send(self, member: Member, message: ToWorker) -> None:
        if member.address in self.scheduler.workers:
            data = msgpack.encode(message)
            self.scheduler.worker_send(member.address, {"op": STREAM_OP, "data": data})

    def admit(self, hellos: dict[str, Hello]) -> None:
        old = list(self.by_name.values())
        present = [address for address in hellos if address in self.scheduler.workers]
        new = [member for address in present if (member := self._enrol(address, hellos[address]))]
        for members, joined in ((old, new), (new, old + new)):
            entries = [(member.node, member.address) for member in joined]
            for member in members:
                self.send(member, Peers(member.node.name, entries, []))
        self._core.add_workers(self._core.now, [member.node for member in new])
        self.update_drains()

    def remove(self, address: str) -> None:
        self.greeted.discard(address)
        self.drained.intersection_update(self.scheduler.workers)
        self.warnings.pop(address, None)
        member = self.by_address.pop(address, None)
        if member is None:
            return
        del self.by_name[member.node.name]
        member.unhurry()
        for call in member.calls:
            call.cancel()
        self._core.remove_worker(self._core.now, member.node.name)
        for other in self.by_name.values():
            self.send(other, Peers(other.node.name, [], [member.node.name]))

    def update_drains(self) -> None:
        for name, member in self.by_name.items():
            willing = dask_private.takes_tasks(self.scheduler, member.address)
            draining = member.address in self.drained or not member.node.in_service or not willing
            if draining != self._core.cluster.by_name[name].draining:
                self._core.drain(self._core.now, name, draining)

    def close(self) -> None:
        for member in self.by_name.values():
            member.unhurry()

    def _enrol(self, address: str, hello: Hello) -> Member | None:
        self.greeted.add(address)
        worker = self.scheduler.workers[address]
        name = str(worker.name)
        if hello.version != __version__:
            self.warnings[address] = (
                f"the worker {name} takes no work: it has Neartime {hello.version}, and the"
                f" scheduler has {__version__}"
            )
            return None
        hosts = (hello.host, worker.host)
        applicant = Applicant(name, hosts, hello.location, worker.nthreads, hello.memory)
        node, warning = self._matcher.match(applicant, self.by_name)
        if not hello.can_pause:
            self._core.pauses = False
            warning = f"{node.name} can't pause tasks on Windows, so urgent work waits for a slot"
        if warning:
            self.warnings[address] = warning
        member = Member(node, address, dask_private.hurry(self.scheduler.stream_comms[address]))
        self.by_name[node.name] = self.by_address[address] = member
        return member
