"""`fluid` (Harrison and López): workers serve the capacity program's activities, in its shares."""

from collections.abc import Sequence
from typing import Final

from neartime.core.policy import Policy
from neartime.core.queues import type_of
from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Task, Worker
from neartime.model.levels import REMOTE
from neartime.planning.mix import TaskType
from neartime.policies.fluid_plan import Plan, PoolShare

_WHY: Final = "The capacity program gives this worker a share of tasks of its type."
# Rates are measured over windows that double, from this many tasks for each slot.
_FIRST_WINDOW: Final = 4
_MOST_COUNTED: Final = 50_000  # the last tasks of a window, which bounds the program's size
_MOST_UNPLANNED: Final = 0.25  # past this share of a window, given rates yield to measured ones
_LEAST_WORK: Final = 1e-6


class Fluid(Policy):
    def __init__(self, core: Core, mix: Sequence[TaskType] = ()) -> None:
        super().__init__(core)
        self.given = mix
        self.plan = Plan(core, {})
        self.planned = False  # solving waits for a task, since workers may come one by one
        self.queued: dict[int, Task] = {}
        self.window = _FIRST_WINDOW * core.cluster.slots
        self.seen = self.unplanned = 0
        self.counts: dict[tuple[int, ...], list[float]] = {}  # tasks and their seconds, by type

    def arrived(self, task: Task) -> None:
        if self.given and not self.planned:
            self._replan(self._given_counts())
        type = type_of(task)
        self._place(task, type)
        self._measure(task, type)

    def freed(self, worker: Worker) -> None:
        server = self.plan.servers[worker.index]
        while worker.free > 0:
            # The activity that is furthest behind its share: one of its own, or a pool's.
            activity = server.next_activity()
            turn = activity.turn if activity is not None else NEVER
            through: PoolShare | None = None
            for share in server.pools:
                pooled = share.pool.next_activity()
                if pooled is not None and max(share.turn, server.clock) < turn:
                    activity, turn, through = pooled, max(share.turn, server.clock), share
            if activity is None:
                break
            if through is not None:
                server.charge(through)
            task = activity.server.take(activity)
            del self.queued[task.id]
            self.core.start(task, worker, "fluid", _WHY)
        self.plan.note_if_idle(worker)

    def withdrawn(self, task: Task) -> None:
        self.queued.pop(task.id, None)

    def _place(self, task: Task, type: tuple[int, ...]) -> None:
        queue = self.plan.queues.get(type)
        if queue is None:
            self.unplanned += 1
            queue = self.plan.unplanned_queue(task.homes)
        for activity in queue.activities:
            worker = activity.server.idle.first()
            if worker is not None:
                self.core.start(task, worker, "fluid", _WHY)
                return
        self.queued[task.id] = task
        queue.tasks.append(task)
        for activity in queue.activities:
            activity.server.offer(activity)

    def _measure(self, task: Task, type: tuple[int, ...]) -> None:
        self.seen += 1
        if self.window - self.seen < _MOST_COUNTED:
            _count(self.counts, type, 1.0, task.estimate())
        if self.seen < self.window:
            return
        if not self.given or self.unplanned > _MOST_UNPLANNED * self.seen:
            self._replan(self.counts)
        self.window *= 2
        self.seen = self.unplanned = 0
        self.counts = {}

    def _given_counts(self) -> dict[tuple[int, ...], list[float]]:
        indexes = {worker.name: worker.index for worker in self.core.cluster.workers}
        counts: dict[tuple[int, ...], list[float]] = {}
        for kind in self.given:
            type = tuple(sorted([indexes[name] for name in kind.holders if name in indexes]))
            plain = kind.slots == 1 and kind.max_level == REMOTE
            if plain and kind.rate > 0 and (type or not kind.holders):
                _count(counts, type, kind.rate, kind.work)
        return counts

    def _replan(self, counts: dict[tuple[int, ...], list[float]]) -> None:
        workers = self.core.cluster.workers
        mix = {
            type: TaskType(
                tuple([workers[one].name for one in type]), total[0], total[1] / total[0]
            )
            for type, total in counts.items()
        }
        self.plan = Plan(self.core, mix)
        self.planned = True
        queued, self.queued = self.queued, {}
        for task in queued.values():
            self._place(task, type_of(task))


def _count(
    counts: dict[tuple[int, ...], list[float]], type: tuple[int, ...], tasks: float, work: float
) -> None:
    total = counts.setdefault(type, [0.0, 0.0])
    total[0] += tasks
    total[1] += tasks * max(work, _LEAST_WORK)
