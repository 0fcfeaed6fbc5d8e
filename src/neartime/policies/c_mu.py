"""`c-mu` (Mandelbaum and Stolyar): one queue per type; serve the largest rate × C′(Q)."""

from collections import OrderedDict
from typing import Final

from neartime.core.policy import Policy
from neartime.core.queues import Line, type_of
from neartime.core.scheduler import Core
from neartime.core.state import Task, Worker
from neartime.model.levels import LOCAL
from neartime.policies.nearby import nearest_idle

_WHY: Final = "Its type had the largest rate times marginal cost for this worker."


class Longest:
    """The longest of some queues. A length changes by one, so each change takes constant time."""

    def __init__(self, level: int) -> None:
        self.level = level
        self.length = 0
        self._by_length: dict[int, OrderedDict[Line, None]] = {}

    def queue(self) -> Line:
        """Among equals, the one that has had its length for longest."""
        return next(iter(self._by_length[self.length]))

    def changed(self, queue: Line, before: int) -> None:
        if before:
            equals = self._by_length[before]
            del equals[queue]
            if not equals:
                del self._by_length[before]
        if queue.length:
            if queue.length not in self._by_length:
                self._by_length[queue.length] = OrderedDict()
            self._by_length[queue.length][queue] = None
        if queue.length > self.length or self.length not in self._by_length:
            self.length = queue.length


class TypeQueue(Line):
    def __init__(self, type: tuple[int, ...], seen_from: list[Longest]) -> None:
        super().__init__()
        self.type = type
        self.seen_from = seen_from


class CMu(Policy):
    def __init__(self, core: Core, b: float = 1.0) -> None:
        super().__init__(core)
        # C′(Q) ∝ Q^b, and rate × Q^b orders types as rate^(1/b) × Q does, which can't overflow.
        self.weights = [
            min(1.0, 1.0 / slowdown) ** (1.0 / b) for slowdown in core.estimates.guesses
        ]
        self.at_worker = [Longest(LOCAL) for _ in core.cluster.workers]
        self.in_place = [Longest(place.level) for place in core.cluster.places]
        self.local_everywhere = Longest(LOCAL)
        self.queues: dict[tuple[int, ...], TypeQueue] = {}
        self.queue_of: dict[int, TypeQueue] = {}  # by task, whose type changes if data is copied

    def arrived(self, task: Task) -> None:
        # A worker is idle only while every queue is empty, so this task is the best for all.
        worker = nearest_idle(self.core, task)
        if worker is not None:
            self.core.start(task, worker, "c-mu", _WHY)
            return
        type = type_of(task)
        queue = self.queues.get(type)
        if queue is None:
            queue = self.queues[type] = TypeQueue(type, self._viewpoints(task.homes))
        self.queue_of[task.id] = queue
        queue.join(task)
        for longest in queue.seen_from:
            longest.changed(queue, queue.length - 1)

    def freed(self, worker: Worker) -> None:
        while worker.free > 0 and self.queues:
            best = self._heavier(self.at_worker[worker.index], self.local_everywhere)
            for place in worker.places:
                best = self._heavier(best, self.in_place[place.index])
            task = best.queue().head()
            assert task is not None
            self.core.start(task, worker, "c-mu", _WHY)
            self.withdrawn(task)

    def withdrawn(self, task: Task) -> None:
        queue = self.queue_of.pop(task.id, None)
        if queue is None:
            return
        queue.one_left()
        for longest in queue.seen_from:
            longest.changed(queue, queue.length + 1)
        if queue.length == 0:
            del self.queues[queue.type]

    def _heavier(self, near: Longest, far: Longest) -> Longest:
        weight = self.weights[near.level] * near.length
        return far if not near.length or self.weights[far.level] * far.length > weight else near

    def _viewpoints(self, homes: list[Worker]) -> list[Longest]:
        if not homes:
            return [self.local_everywhere]
        places = dict.fromkeys([place.index for home in homes for place in home.places])
        local = [self.at_worker[index] for index in dict.fromkeys([home.index for home in homes])]
        return local + [self.in_place[index] for index in places]
