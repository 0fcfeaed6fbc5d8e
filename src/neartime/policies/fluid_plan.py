"""The capacity program's basic activities, as the queues and servers that `fluid` runs on."""

from __future__ import annotations

from collections import deque
from heapq import heappop, heappush, heapreplace

from msgspec.structs import replace

from neartime.core.queues import first_waiting
from neartime.core.scheduler import Core
from neartime.core.state import Task, Worker
from neartime.model.topology import Topology
from neartime.planning.mix import TaskType
from neartime.policies.nearby import IdleList


class Share:
    """A planned rate of tasks, kept to by start-time fair queuing: the lowest turn goes next."""

    def __init__(self, rate: float) -> None:
        self.spacing = 1.0 / rate
        self.turn = 0.0


class TypeQueue:
    def __init__(self) -> None:
        self.tasks: deque[Task] = deque()
        self.activities: list[Activity] = []  # nearest first


class Activity(Share):
    """One server's part in one type."""

    def __init__(self, rate: float, queue: TypeQueue, server: Server) -> None:
        super().__init__(rate)
        self.queue = queue
        self.server = server
        self.listed = False


class Server:
    """A worker, or the pool of workers that serve a rack, a zone or the cluster from afar."""

    def __init__(self) -> None:
        self.idle = IdleList()
        self.clock = 0.0  # the turn that it served last
        self.pools: list[PoolShare] = []  # of a worker
        self._backlogged: list[tuple[float, int, Activity]] = []
        self._count = 0

    def offer(self, activity: Activity) -> None:
        if not activity.listed:
            activity.listed = True
            activity.turn = max(activity.turn, self.clock)
            self._count += 1
            heappush(self._backlogged, (activity.turn, self._count, activity))

    def next_activity(self) -> Activity | None:
        while self._backlogged:
            activity = self._backlogged[0][2]
            if first_waiting(activity.queue.tasks) is not None:
                return activity
            activity.listed = False
            heappop(self._backlogged)
        return None

    def take(self, activity: Activity) -> Task:
        """The next task of the activity that `next_activity` returned."""
        self.charge(activity)
        self._count += 1
        heapreplace(self._backlogged, (activity.turn, self._count, activity))
        return activity.queue.tasks.popleft()

    def charge(self, share: Share) -> None:
        self.clock = max(self.clock, share.turn)
        share.turn = self.clock + share.spacing


class PoolShare(Share):
    """One worker's part in a pool."""

    def __init__(self, rate: float, pool: Server) -> None:
        super().__init__(rate)
        self.pool = pool


class Plan:
    def __init__(self, core: Core, mix: dict[tuple[int, ...], TaskType]) -> None:
        self.workers = core.cluster.workers
        self.servers = [Server() for _ in self.workers]
        self.queues: dict[tuple[int, ...], TypeQueue] = {}
        # A type that was not planned for stays with its holders, at the mean rate of a type.
        total = sum([kind.rate for kind in mix.values()], 0.0) if mix else 1.0
        self.unplanned_rate = total / max(len(mix), len(self.workers), 1)
        self.everyone = Server()
        for server in self.servers:
            server.pools.append(PoolShare(self.unplanned_rate, self.everyone))
        if mix:
            self._solve(core, mix)
        for worker in self.workers:
            self.note_if_idle(worker)

    def unplanned_queue(self, homes: list[Worker]) -> TypeQueue:
        queue = TypeQueue()
        for server in [self.servers[home.index] for home in homes] or [self.everyone]:
            queue.activities.append(Activity(self.unplanned_rate, queue, server))
        return queue

    def note_if_idle(self, worker: Worker) -> None:
        if worker.free > 0:
            server = self.servers[worker.index]
            server.idle.add(worker)
            for share in server.pools:
                share.pool.idle.add(worker)

    def _solve(self, core: Core, mix: dict[tuple[int, ...], TaskType]) -> None:
        from neartime.planning.capacity import Capacity  # SciPy takes most of a second to import

        local, rack, zone, remote = [1.0 / slowdown for slowdown in core.estimates.guesses]
        nodes = [replace(one.node, slots=one.slots, in_service=True) for one in self.workers]
        capacity = Capacity(Topology(tuple(nodes), (local, rack, zone, remote)), list(mix.values()))
        by_name = {worker.name: self.servers[worker.index] for worker in self.workers}
        pools: dict[int, tuple[Server, dict[str, float]]] = {}
        pool_rates: dict[int, float] = {}
        for position, (type, kind) in enumerate(mix.items()):
            queue = self.queues[type] = TypeQueue()
            for flow in sorted(capacity.flows(position), key=lambda one: (one.level, -one.share)):
                rate = kind.rate * flow.share
                if len(flow.workers) == 1:
                    server = by_name[next(iter(flow.workers))]
                else:
                    key = id(flow.workers)
                    server = pools.setdefault(key, (Server(), flow.workers))[0]
                    pool_rates[key] = pool_rates.get(key, 0.0) + rate
                queue.activities.append(Activity(rate, queue, server))
        for key, (pool, parts) in pools.items():
            for name, part in parts.items():
                by_name[name].pools.append(PoolShare(pool_rates[key] * part, pool))
